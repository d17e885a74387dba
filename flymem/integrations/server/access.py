"""Tokens, the browsers that have signed in with them, and which namespaces each reaches."""

import hashlib
import re
import secrets
import tomllib
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flymem.errors import DataError, FlymemError, InputError
from flymem.memory.validation import checked_name, checked_names

LEAST_TOKEN_CHARS = 16
_BROWSERS_A_TOKEN = 32


class RefusedError(FlymemError):
    """A request that its sender may not make, with the HTTP status that says so."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Grant:
    """What a token may do: change its `namespace`, or any if that is None, and read those in `also_read`."""

    namespace: str | None = None
    also_read: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        checked_name(self.home, "namespace")
        object.__setattr__(self, "also_read", tuple(checked_names(self.also_read, "also_read")))

    @property
    def home(self) -> str:
        """The namespace of a request that names none."""
        return "default" if self.namespace is None else self.namespace

    def may_change(self, namespace: str) -> bool:
        return self.namespace in (None, namespace)

    def checked(self, namespace: str | None, *, change: bool) -> str:
        """The namespace that a request is for, if the token reaches it."""
        name = checked_name(namespace, "namespace") if namespace else self.home
        if self.may_change(name) or (name in self.also_read and not change):
            return name
        raise RefusedError(403, f"This token cannot {'change' if change else 'read'} that namespace.")


class Keys:
    """Finds the grant of a token or of a browser's cookie. A cookie is no token, and ends with the process.

    Secrets are looked up by digest, so that the time taken says nothing about how near a guess was.
    """

    def __init__(self, grants: Mapping[str, Grant]) -> None:
        self.grants = {_digest(_checked_token(token)): grant for token, grant in grants.items()}
        self._browsers: dict[bytes, Grant] = {}
        self._by_token: dict[bytes, deque[bytes]] = defaultdict(deque)

    def of_token(self, token: str) -> Grant | None:
        return self.grants.get(_digest(token))

    def of_cookie(self, cookie: str) -> Grant | None:
        return self._browsers.get(_digest(cookie))

    def sign_in(self, token: str) -> str | None:
        """A new cookie, if the token is right. Past a number of browsers, its oldest is signed out."""
        if (grant := self.of_token(token)) is None:
            return None
        cookie, own = new_token(), self._by_token[_digest(token)]
        own.append(_digest(cookie))
        self._browsers[own[-1]] = grant
        if len(own) > _BROWSERS_A_TOKEN:
            self._browsers.pop(own.popleft(), None)
        return cookie

    def sign_out(self, cookie: str) -> None:
        self._browsers.pop(_digest(cookie), None)


def new_token() -> str:
    return secrets.token_hex(20)


def read_tokens(path: str | Path) -> dict[str, Grant]:
    """The grants in a TOML file of `[[tokens]]`, each with `token`, `namespace` and perhaps `also_read`."""
    try:
        content = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not TOML in UTF-8: {error}") from None
    if set(content) != {"tokens"} or not isinstance(content["tokens"], list) or not content["tokens"]:
        raise DataError(
            f"{path} must hold [[tokens]] tables and nothing else, each with a token and a namespace"
        )
    grants: dict[str, Grant] = {}
    for number, entry in enumerate(content["tokens"], 1):
        try:
            # A missing or misspelt namespace must not leave a token that reaches them all.
            if not isinstance(entry, dict) or set(entry) - {"also_read"} != {"token", "namespace"}:
                raise InputError("it takes `token`, `namespace` and perhaps `also_read`")
            if _checked_token(token := entry.pop("token")) in grants:
                raise InputError("an earlier entry has the same token")
            grants[token] = Grant(**entry)
        except InputError as error:
            raise DataError(f"{path}, entry {number}: {error}") from error
    return grants


def _checked_token(token: Any) -> str:
    if not isinstance(token, str) or len(token) < LEAST_TOKEN_CHARS or not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"a token needs at least {LEAST_TOKEN_CHARS} ASCII characters and no spaces; "
            "`openssl rand -hex 20` makes one"
        )
    return token


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
