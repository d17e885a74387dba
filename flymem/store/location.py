"""From what the caller names to a store."""

import os
import re
from enum import Enum
from pathlib import Path

from flymem.errors import InputError
from flymem.store.sqlite import SQLite
from flymem.store.store import Store

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


class InRam(Enum):
    IN_RAM = "in RAM"


Location = str | os.PathLike[str] | InRam


def open_store(location: Location, *, create: bool = True) -> Store:
    if isinstance(location, InRam):
        return Store(SQLite(None, create=True))
    name = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(name, str) or name.strip() in ("", ":memory:") or "\0" in name:
        raise InputError(f"location must be a path, not {location!r}. Leave it out for a store in RAM.")
    if scheme := _SCHEME.match(name):
        # The rest of a URL can hold a password.
        raise InputError(f"a location cannot start with {scheme[0]!r}: give the path of a file")
    return Store(SQLite(Path(name).expanduser().absolute(), create=create))
