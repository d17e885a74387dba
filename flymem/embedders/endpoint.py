"""An embedding model behind an OpenAI-compatible endpoint, named as `openai:MODEL[@URL][,option=value]`."""

import re
from typing import Any

import numpy as np

from flymem.arrays import Floats
from flymem.embedders.base import Embedder
from flymem.embedders.loaded import Loaded
from flymem.errors import ModelError
from flymem.llm.client import Client, address_of
from flymem.llm.spec import parse_spec

OPTIONS = {"openai": ("key_env", "batch", "dimensions", "max_chars", "timeout", "retries")}
BATCH_TEXTS = 64
# Local models read a long text's start too. A memory is sent in far shorter pieces, but a query is not.
MAX_CHARS = 2000

_LEAST_CHARS = 64
_TOO_MUCH = re.compile(
    r"too (large|long|many (tokens|inputs))|context (length|size|window)|batch size|maximum.* tokens",
    re.IGNORECASE,
)


class EndpointEmbedder(Embedder):
    """Its name leaves out the address and the options, so that no store holds them."""

    def __init__(self, text: str) -> None:
        spec = parse_spec(text, OPTIONS)
        self.name = f"openai:{spec.model}"
        self._batch = spec.integer("batch") or BATCH_TEXTS
        self._max_chars = spec.integer("max_chars") or MAX_CHARS
        # Not every server can send base64, which the SDK would ask for.
        self._request: dict[str, Any] = {"model": spec.model, "encoding_format": "float"}
        if dimensions := spec.integer("dimensions"):
            self._request["dimensions"] = dimensions
        self.source = f"{address_of(spec)},{dimensions},{self._max_chars}"
        self._client = Loaded(self.name, lambda: Client(spec), forkable=False)

    def _embed(self, texts: list[str], query: bool) -> Floats:
        client = self._client.get()
        sent = [text[: self._max_chars] if text.strip() else "." for text in texts]  # Servers refuse a blank.
        rows = client.attempt(
            lambda: [
                row
                for start in range(0, len(sent), self._batch)
                for row in self._rows(client, sent[start : start + self._batch])
            ]
        )
        if len({len(row) for row in rows}) > 1:
            raise ModelError(f"{client.name} replied with embeddings of different lengths")
        return np.array(rows)

    def _rows(self, client: Client, texts: list[str]) -> list[Floats]:
        """A vector for each text. What the server finds too large is halved: the batch, and then the text."""
        try:
            # `embeddings.create` would spend longer on checking each number than a local server on the text.
            reply = client.sdk.post("/embeddings", cast_to=object, body=self._request | {"input": texts})
        except client.openai.APIStatusError as error:
            too_much = error.status_code == 413 or (error.status_code != 429 and _TOO_MUCH.search(str(error)))
            if not too_much or (len(texts) == 1 and len(texts[0]) <= _LEAST_CHARS):
                raise
        else:
            return _in_order(reply, len(texts), client.name)
        if half := len(texts) // 2:
            return self._rows(client, texts[:half]) + self._rows(client, texts[half:])
        return self._rows(client, [texts[0][: len(texts[0]) // 2]])


def _in_order(reply: Any, count: int, name: str) -> list[Floats]:
    """The reply's vectors by their `index`, which some servers leave out, or give as 0 for all."""
    try:
        items = sorted(reply["data"], key=lambda item: item.get("index") or 0)
        rows = [np.array(item["embedding"], np.float32) for item in items]
    except (AttributeError, LookupError, TypeError, ValueError):
        rows = []
    if len(rows) != count or any(row.ndim != 1 for row in rows):
        raise ModelError(f"{name} did not reply with one embedding for each of {count} texts")
    return rows
