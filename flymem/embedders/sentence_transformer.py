"""Any other model, by name or folder, through sentence-transformers."""

import re
import threading
from typing import Any

from numpy.typing import ArrayLike

from flymem.embedders.base import Embedder
from flymem.embedders.loaded import Loaded
from flymem.extras import require

# These models need their prompts, but state them only in their model cards.
_E5 = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}


class SentenceTransformerEmbedder(Embedder):
    def __init__(self, name: str) -> None:
        self.name = name
        self._model = Loaded(name, lambda: _load(name))
        self._lock = threading.Lock()  # Its tokenizer is reconfigured by each call.

    def _embed(self, texts: list[str], query: bool) -> ArrayLike:
        model = self._model.get()
        encode = model.encode_query if query else model.encode_document
        with self._lock:
            vectors: ArrayLike = encode(texts, show_progress_bar=False)
        return vectors


def _load(name: str) -> Any:
    library = require("sentence_transformers", "models")
    return library.SentenceTransformer(name, prompts=_E5_PROMPTS if _E5.fullmatch(name) else None)
