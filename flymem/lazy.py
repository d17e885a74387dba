"""Exports that are imported on first use, so that `flymem --help` does not wait for numba."""

import gc
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazy_exports(names_by_module: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """A module-level `__getattr__`."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"flymem has no export named {name!r}")
        # Importing numba makes many objects and no garbage, and looking for some adds a sixth to its time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return getattr(importlib.import_module(homes[name]), name)
        finally:
            if collecting:
                gc.enable()

    return load
