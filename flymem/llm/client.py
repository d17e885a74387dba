"""The `openai` SDK's client for one endpoint, holding only the key that was meant for that address."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from flymem.errors import InputError, ModelError
from flymem.extras import require
from flymem.llm.spec import Spec, checked_url

T = TypeVar("T")

OPENAI_URL = "https://api.openai.com/v1"
# The SDK insists on a key, and would otherwise send OPENAI_API_KEY to whichever address it is given.
NO_KEY = "no-key"
MESSAGE_CHARACTERS = 300
# Local servers take dummy keys such as "x" or "ollama". Blanking those in replies would garble answers.
SECRET_CHARACTERS = 8


def address_of(spec: Spec) -> str:
    return spec.url or checked_url(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)


class Client:
    """`sdk` makes the requests, with its own time-outs and retries."""

    def __init__(self, spec: Spec) -> None:
        self.openai = require("openai", "openai")
        self.url = address_of(spec)
        self.name = spec.model if self.url == OPENAI_URL else f"{spec.model}@{self.url}"
        self._key = _key(spec)
        patience = {"timeout": spec.number("timeout"), "max_retries": spec.integer("retries", minimum=0)}
        self.sdk = self.openai.OpenAI(
            base_url=self.url,
            api_key=self._key,
            default_headers=self._headers(spec),
            **{name: value for name, value in patience.items() if value is not None},
        )

    def attempt(self, request: Callable[[], T]) -> T:
        """What `request` returns, or a `ModelError` that names the endpoint and the cause."""
        try:
            return request()
        except (self.openai.OpenAIError, ValueError) as error:
            cause = f" ({error.__cause__})" if isinstance(error, self.openai.APIConnectionError) else ""
            failure = self._redacted(f"{type(error).__name__}: {error}{cause}")[:MESSAGE_CHARACTERS]
        # Raised out here so that it is not chained to the SDK's error, in which a server can echo the key.
        raise ModelError(f"{self.name} failed: {failure}")

    def without_secret(self, reply: str) -> str:
        return self._redacted(reply) if len(self._key) >= SECRET_CHARACTERS else reply

    def _redacted(self, text: str) -> str:
        edge = "" if len(self._key) >= SECRET_CHARACTERS else r"\b"
        return re.sub(edge + re.escape(self._key) + edge, "[key]", text)

    def _headers(self, spec: Spec) -> dict[str, Any]:
        """What the spec names overrides the headers that the SDK takes from OPENAI_* variables."""
        own = {"Authorization": f"Bearer {self._key}"}
        if not spec.url:
            return own if "key_env" in spec.options else {}
        custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        ambient = ["OpenAI-Organization", "OpenAI-Project", *(line.split(":")[0].strip() for line in custom)]
        omitted = {name: self.openai.Omit() for name in ambient if name and name.lower() != "authorization"}
        return omitted | own


def _key(spec: Spec) -> str:
    variable = spec.options.get("key_env")
    if variable is None and spec.url:
        return NO_KEY
    key = os.environ.get(variable or "OPENAI_API_KEY", "").strip()
    # What follows key_env= is not repeated: it may be the key itself.
    source = f"the variable that key_env names for {spec.model}" if variable else "OPENAI_API_KEY"
    if not key:
        raise InputError(f"{source} is not set; it must be an environment variable that holds the key")
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError(f"{source} holds spaces or other characters that no key has")
    return key
