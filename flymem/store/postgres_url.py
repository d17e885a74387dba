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

# Stricter than libpq, which takes the rest of a badly quoted password for a host or a database, and
# then names that in its errors.
_URL = re.compile(r"(?i:postgres(?:ql)?)://((?:[^@/?]*@)?[^@?=]*)(?:\?([^?]*))?")
_SCHEMA = re.compile(r"[a-z_][a-z0-9_]{0,62}")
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
    parameters: dict[str, Any] = field(repr=False)


def parse_url(url: str) -> Address:
    """A libpq URL, with one more parameter: `schema`."""
    parts = _URL.fullmatch(url)
    pairs = parts[2].split("&") if parts and parts[2] else []
    schemas = [unquote(pair.removeprefix("schema=")) for pair in pairs if pair.startswith("schema=")]
    others = "&".join(pair for pair in pairs if not pair.startswith("schema="))
    # Without a slash before it, libpq would take an @ among the parameters for the end of a user's name.
    slash = "" if parts and "/" in parts[1] else "/"
    given = _parameters(f"postgresql://{parts[1]}{slash}?{others}") if parts and "\0" not in url else None
    if given is None or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise InputError(
            "The PostgreSQL URL is malformed or has an unknown parameter; it is not shown, as it can hold a "
            "password. Write postgresql://user:password@host:5432/database?parameter=value, and "
            "percent-encode spaces and @ / ? & = % in each part (@ is %40)."
        )
    schema = (schemas or _SEARCH_PATH.findall(given.get("options", "")) or [DEFAULT_SCHEMA])[-1]
    if not _SCHEMA.fullmatch(schema):
        raise InputError("the URL's schema must be 1 to 63 of a-z, 0-9 and _, and not start with a digit")
    # A parameter would override the variable, so the default has to give way to it here.
    patience = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or "10"}
    return Address(_shown(given, schema), schema, _DEFAULTS | patience | given | {"client_encoding": "UTF8"})


def _parameters(url: str) -> dict[str, Any] | None:
    """The error is dropped, and not chained, because it quotes the URL."""
    with suppress(psycopg.Error, UnicodeError):
        return conninfo_to_dict(url)
    return None


def _shown(given: dict[str, Any], schema: str) -> str:
    forms = {"user": "{}@", "host": "{}", "port": ":{}", "dbname": "/{}"}
    place = "".join(form.format(given[name]) for name, form in forms.items() if name in given)
    return f"postgresql://{place}" + (f"?schema={schema}" if schema != DEFAULT_SCHEMA else "")
