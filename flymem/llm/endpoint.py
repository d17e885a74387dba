"""Any OpenAI-compatible chat endpoint, through the `openai` SDK and with its time-outs and retries."""

import json
import os
import re
from typing import Any

from flymem.errors import InputError, ModelError
from flymem.extras import require
from flymem.llm.model import LanguageModel
from flymem.llm.spec import Spec, checked_url

OPENAI_URL = "https://api.openai.com/v1"
# The SDK insists on a key, and would otherwise send OPENAI_API_KEY to whichever address it is given.
NO_KEY = "no-key"
MESSAGE_CHARACTERS = 300
# Local servers take dummy keys such as "x" or "ollama". Blanking those in replies would garble answers.
SECRET_CHARACTERS = 8


def endpoint_model(spec: Spec) -> LanguageModel:
    endpoint = Endpoint(spec)
    identity = json.dumps(["openai", endpoint.url, endpoint.request], sort_keys=True)
    return LanguageModel(endpoint.name, identity, endpoint.complete)


class Endpoint:
    def __init__(self, spec: Spec) -> None:
        self._openai = require("openai", "openai")
        self.url = spec.url or checked_url(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
        self.name = spec.model if self.url == OPENAI_URL else f"{spec.model}@{self.url}"
        self.request = _request(spec, self.url)
        self._key = _key(spec)
        patience = {"timeout": spec.number("timeout"), "max_retries": spec.integer("retries", minimum=0)}
        self._client = self._openai.OpenAI(
            base_url=self.url,
            api_key=self._key,
            default_headers=self._headers(spec),
            **{name: value for name, value in patience.items() if value is not None},
        )

    def complete(self, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        try:
            response = self._client.chat.completions.create(messages=messages, **self.request)
        except (self._openai.OpenAIError, ValueError) as error:
            failure = self._redacted(f"{type(error).__name__}: {error}")[:MESSAGE_CHARACTERS]
        else:
            reply = self._reply(response)
            return self._redacted(reply) if len(self._key) >= SECRET_CHARACTERS else reply
        # Raised out here so that it is not chained to the SDK's error, in which a server can echo the key.
        raise ModelError(f"{self.name} failed: {failure}")

    def _reply(self, response: Any) -> str:
        try:
            choice = response.choices[0]
            content = choice.message.content or ""
        except (AttributeError, LookupError, TypeError):
            content = None
        if not isinstance(content, str):
            raise ModelError(f"{self.name} did not reply with a chat completion")
        limited = self.request.keys() & {"max_tokens", "max_completion_tokens"}
        if choice.finish_reason == "content_filter" or (choice.finish_reason == "length" and not limited):
            raise ModelError(f"{self.name} cut its reply short ({choice.finish_reason})")
        return content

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
        omitted = {name: self._openai.Omit() for name in ambient if name and name.lower() != "authorization"}
        return omitted | own


def _request(spec: Spec, url: str) -> dict[str, Any]:
    request: dict[str, Any] = {"model": spec.model}
    if spec.options.get("temperature") != "default":
        request["temperature"] = spec.number("temperature") or 0.0
    if limit := spec.integer("max_tokens"):
        # OpenAI's newer models refuse the old name, which is the only one that all other servers know.
        request["max_completion_tokens" if url == OPENAI_URL else "max_tokens"] = limit
    return request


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
