"""Any OpenAI-compatible chat endpoint."""

import json
import re
from typing import Any

from flymem.errors import ModelError
from flymem.llm.client import OPENAI_URL, Client
from flymem.llm.model import LanguageModel, out_of_tokens, without_reasoning
from flymem.llm.spec import Spec

# Servers have many words for a reply that ended well, so it is the bad endings that are listed.
BROKEN_OFF = ("abort", "error", "content_filter", "model_length", "insufficient_system_resource")
# OpenAI's newer models say this of `max_tokens` wherever they are hosted, as on Azure.
ASKS_FOR_NEW_NAME = re.compile(r"use \W*max_completion_tokens", re.IGNORECASE)


def endpoint_model(spec: Spec) -> LanguageModel:
    endpoint = Endpoint(spec)
    identity = json.dumps(["openai", endpoint.client.url, endpoint.request], sort_keys=True)
    return LanguageModel(endpoint.name, identity, endpoint.complete)


class Endpoint:
    def __init__(self, spec: Spec) -> None:
        self.client = Client(spec)
        self.name = self.client.name
        self.request = _request(spec, self.client.url)
        self._max_tokens = spec.integer("max_tokens")

    def complete(self, prompt: str) -> str:
        response = self.client.attempt(lambda: self._send([{"role": "user", "content": prompt}]))
        return self.client.without_secret(self._reply(response))

    def _send(self, messages: list[dict[str, str]]) -> Any:
        request = dict(self.request)
        try:
            return self.client.sdk.chat.completions.create(messages=messages, **request)
        except self.client.openai.BadRequestError as error:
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
