"""A cross-encoder reads the query and a text together, which ranks better and costs far more."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from flymem.arrays import Floats
from flymem.embedders.loaded import Loaded
from flymem.errors import InputError
from flymem.extras import require

Reranker = Callable[[str, Sequence[str]], Floats]


def load_reranker(model: str | os.PathLike[str] | Reranker) -> Reranker:
    """A cross-encoder's name or folder, or a function from a query and texts to one score a text."""
    if isinstance(model, str | os.PathLike) and os.fspath(model).strip():
        return _cross_encoder(os.fspath(model))
    if callable(model):
        return model
    raise InputError(f"a reranker is a model name, a folder or a function, not {model!r}")


@lru_cache(maxsize=2)
def _cross_encoder(name: str) -> Reranker:
    model = Loaded(name, lambda: require("sentence_transformers", "models").CrossEncoder(name))

    def logits(query: str, texts: Sequence[str]) -> Floats:
        pairs = [(query, text) for text in texts]
        with model.alone() as encoder:
            scores = encoder.predict(pairs, batch_size=8, activation_fn=lambda x: x, show_progress_bar=False)
        return np.asarray(scores, np.float32)

    return logits
