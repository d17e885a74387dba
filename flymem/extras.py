"""Optional packages, imported when first needed."""

import importlib
from typing import Any

from flymem.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which of flymem's extras brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} could not be imported ({error}). It comes with the '{extra}' extra: "
            f'run `pip install ".[{extra}]"` in a clone of flymem.'
        ) from error
