"""Reading a PostgreSQL URL without ever repeating its password."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from flymem.errors import InputError

DEFAULT_SCHEMA = "flymem"
DEFAULT_POOL_SIZE = 10

# Stricter than libpq, which takes the rest of a badly quoted password for a host or a database, and
# then names that in its errors.
_URL = re.compile(r"(?i:postgres(?:ql)?)://((?:[^@/?]*@)?[^@?=]*)(?:\?([^?]*))?")
_OURS = ("schema=", "pool_size=")
_SCHEMA = re.compile(r"[a-z_][a-z0-9_]{0,62}")
_POOL_SIZE = re.compile(r"[1-9][0-9]{0,3}")
_SEARCH_PATH = re.compile(r"search_path=([^,\s]*)")
_DEFAULTS = {
    "fallback_application_name": "flymem",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}


@dataclass(frozen=True)
class Address:
    shown: str
    schema: str
    pool_size: int
    parameters: dict[str, Any] = field(repr=False)


def parse_url(url: str) -> Address:
    """A libpq URL, with two more parameters: `schema` and `pool_size`."""
    parts = _URL.fullmatch(url)
    pairs = parts[2].split("&") if parts and parts[2] else []
    ours = dict(unquote(pair).split("=", 1) for pair in pairs if pair.startswith(_OURS))
    others = "&".join(pair for pair in pairs if not pair.startswith(_OURS))
    # Without a slash before it, libpq would take an @ among the parameters for the end of a user's name.
    slash = "" if parts and "/" in parts[1] else "/"
    given = _parameters(f"postgresql://{parts[1]}{slash}?{others}") if parts and "\0" not in url else None
    if given is None or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise InputError(
            "The PostgreSQL URL is malformed or has an unknown parameter; it is not shown, as it can hold a "
            "password. Write postgresql://user:password@host:5432/database?parameter=value, and "
            "percent-encode spaces and @ / ? & = % in each part (@ is %40)."
        )
    schema = ours.get("schema", [DEFAULT_SCHEMA, *_SEARCH_PATH.findall(given.get("options", ""))][-1])
    if not _SCHEMA.fullmatch(schema):
        raise InputError("the URL's schema must be 1 to 63 of a-z, 0-9 and _, and not start with a digit")
    pool_size = ours.get("pool_size", str(DEFAULT_POOL_SIZE))
    if not _POOL_SIZE.fullmatch(pool_size):
        raise InputError("the URL's pool_size must be a whole number from 1 to 9999")
    # A parameter would override the variable, so the default has to give way to it here.
    patience = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or "10"}
    parameters = _DEFAULTS | patience | given | {"client_encoding": "UTF8"}
    return Address(_shown(given, schema), schema, int(pool_size), parameters)


def _parameters(url: str) -> dict[str, Any] | None:
    """The error is dropped, and not chained, because it quotes the URL."""
    with suppress(psycopg.Error, UnicodeError):
        return conninfo_to_dict(url)
    return None


def _shown(given: dict[str, Any], schema: str) -> str:
    forms = {"user": "{}@", "host": "{}", "port": ":{}", "dbname": "/{}"}
    place = "".join(form.format(given[name]) for name, form in forms.items() if name in given)
    return f"postgresql://{place}" + (f"?schema={schema}" if schema != DEFAULT_SCHEMA else "")
