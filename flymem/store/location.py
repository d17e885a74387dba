"""From what the caller names to a store."""

import os
import re
from enum import Enum
from pathlib import Path

from flymem.errors import InputError
from flymem.extras import require
from flymem.store.sqlite import SQLite
from flymem.store.store import Store

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
# A URL in quotes, after a space or mangled by `Path`, and libpq's keyword form.
_MEANT_FOR_A_SERVER = re.compile(r"postgres(ql)?(\+\w+)?:/|(^|\s)(host|dbname|password)\s*=", re.IGNORECASE)
_URL = "postgresql://user@host/database"
_FOR_RAM = "Leave it out for a store in RAM."


class InRam(Enum):
    IN_RAM = "in RAM"


Location = str | os.PathLike[str] | InRam


def open_store(location: Location, *, create: bool = True) -> Store:
    if isinstance(location, InRam):
        return Store(SQLite(None, create=True))
    name = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(name, str):
        raise InputError(f"location must be a path or a URL, not {type(name).__name__}. {_FOR_RAM}")
    scheme = _SCHEME.match(name)
    if scheme and scheme[1].lower() in ("postgresql", "postgres"):
        require("psycopg", "postgres")
        from flymem.store.postgres import Postgres

        return Store(Postgres(name, create=create))
    # Neither message repeats the location, which can hold a password.
    if scheme:
        raise InputError(f"a location cannot start with {scheme[0]!r}: give a file's path or {_URL}")
    if _MEANT_FOR_A_SERVER.search(name):
        raise InputError(f"the location seems meant for a server: give it as the string {_URL}")
    if name.strip() in ("", ":memory:") or "\0" in name:
        raise InputError(f"location must be a path or a URL, not {name!r}. {_FOR_RAM}")
    return Store(SQLite(as_path(name), create=create))


def as_path(name: str | os.PathLike[str]) -> Path:
    """The absolute path of a store's file."""
    try:
        path = Path(name).expanduser().resolve()
        str(path).encode()  # SQLite takes names in UTF-8.
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"cannot use {name!r} as a path: {error}") from error
    return path
