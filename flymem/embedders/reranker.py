"""A cross-encoder reads the query and a text together, which ranks better and costs far more."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from flymem.arrays import Floats
from flymem.embedders.loaded import Loaded
from flymem.embedders.sentence_transformer import repository_of
from flymem.errors import InputError
from flymem.extras import require
from flymem.files import checked_path
from flymem.hub import load_cached_first

Reranker = Callable[[str, Sequence[str]], Floats]


def load_reranker(model: str | os.PathLike[str] | Reranker) -> Reranker:
    """A cross-encoder's name or folder, or a function from a query and texts to one score a text."""
    if isinstance(model, str | os.PathLike) and os.fspath(model).strip():
        return _cross_encoder(checked_path(model))
    if callable(model):
        return model
    raise InputError(f"a reranker is a model name, a folder or a function, not {model!r}")


@lru_cache(maxsize=2)
def _cross_encoder(name: str) -> Reranker:
    model = Loaded(name, partial(_load, name))

    def logits(query: str, texts: Sequence[str]) -> Floats:
        pairs = [(query, text) for text in texts]
        with model.alone() as encoder:
            scores = encoder.predict(pairs, batch_size=8, activation_fn=lambda x: x, show_progress_bar=False)
        return np.asarray(scores, np.float32)

    return logits


def _load(name: str) -> Any:
    load = partial(require("sentence_transformers", "models").CrossEncoder, name)
    return load_cached_first(load, repository_of(name, "cross-encoder"), "tokenizer.json")
