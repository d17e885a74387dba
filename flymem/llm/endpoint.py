"""Any OpenAI-compatible chat endpoint, through the `openai` SDK and with its time-outs and retries."""

import json
import os
import re
from typing import Any

from flymem.errors import InputError, ModelError
from flymem.extras import require
from flymem.llm.model import LanguageModel, out_of_tokens, without_reasoning
from flymem.llm.spec import Spec, checked_url

OPENAI_URL = "https://api.openai.com/v1"
# The SDK insists on a key, and would otherwise send OPENAI_API_KEY to whichever address it is given.
NO_KEY = "no-key"
MESSAGE_CHARACTERS = 300
# Local servers take dummy keys such as "x" or "ollama". Blanking those in replies would garble answers.
SECRET_CHARACTERS = 8
# Servers have many words for a reply that ended well, so it is the bad endings that are listed.
BROKEN_OFF = ("abort", "error", "content_filter", "model_length", "insufficient_system_resource")
# OpenAI's newer models say this of `max_tokens` wherever they are hosted, as on Azure.
ASKS_FOR_NEW_NAME = re.compile(r"use \W*max_completion_tokens", re.IGNORECASE)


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
        self._max_tokens = spec.integer("max_tokens")
        self._key = _key(spec)
        patience = {"timeout": spec.number("timeout"), "max_retries": spec.integer("retries", minimum=0)}
        self._client = self._openai.OpenAI(
            base_url=self.url,
            api_key=self._key,
            default_headers=self._headers(spec),
            **{name: value for name, value in patience.items() if value is not None},
        )

    def complete(self, prompt: str) -> str:
        try:
            response = self._send([{"role": "user", "content": prompt}])
        except (self._openai.OpenAIError, ValueError) as error:
            failure = self._redacted(f"{type(error).__name__}: {error}")[:MESSAGE_CHARACTERS]
        else:
            reply = self._reply(response)
            return self._redacted(reply) if len(self._key) >= SECRET_CHARACTERS else reply
        # Raised out here so that it is not chained to the SDK's error, in which a server can echo the key.
        raise ModelError(f"{self.name} failed: {failure}")

    def _send(self, messages: list[dict[str, str]]) -> Any:
        request = dict(self.request)
        try:
            return self._client.chat.completions.create(messages=messages, **request)
        except self._openai.BadRequestError as error:
            if "max_tokens" not in request or not ASKS_FOR_NEW_NAME.search(str(error)):
                raise
        request["max_completion_tokens"] = request.pop("max_tokens")
        self.request = request
        return self._send(messages)

    def _reply(self, response: Any) -> str:
        try:
            choice = response.choices[0]
            ending = str(choice.finish_reason).lower()
            content = "" if ending in BROKEN_OFF else _text_of(choice.message.content)
        except (AttributeError, LookupError, TypeError):
            raise ModelError(f"{self.name} did not reply with a chat completion") from None
        if ending in BROKEN_OFF or (ending == "length" and not self._max_tokens):
            raise ModelError(f"{self.name} cut its reply short ({ending})")
        if ending == "length" and self._max_tokens and not without_reasoning(content):
            raise out_of_tokens(self.name, self._max_tokens)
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


def _text_of(content: Any) -> str:
    """A message's content is text, or a list of parts among which reasoning has its own type."""
    parts = content if isinstance(content, list) else [content or ""]
    return "".join(
        part if isinstance(part, str) else part["text"]
        for part in parts
        if isinstance(part, str) or part.get("type", "text") in ("text", "output_text")
    )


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
