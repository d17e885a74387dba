"""The `embed` of LangGraph's index configuration as an `Embedder`."""

from typing import Any

from langgraph.store.base import ensure_embeddings
from langgraph.store.base.embed import EmbeddingsLambda
from numpy.typing import ArrayLike

from flymem.embedders.base import Embedder
from flymem.errors import InputError


class IndexEmbedder(Embedder):
    def __init__(self, embed: Any) -> None:
        self._model = ensure_embeddings(embed)
        if isinstance(self._model, EmbeddingsLambda) and hasattr(self._model, "afunc"):
            raise InputError("the index's embed cannot be an async function: give a plain one or Embeddings")

    def _embed(self, texts: list[str], query: bool) -> ArrayLike:
        if query:
            return [self._model.embed_query(text) for text in texts]
        return self._model.embed_documents(texts)
