"""From what a user passes as `embedder` to an `Embedder`."""

import os
from functools import lru_cache
from pathlib import Path

from flymem.embedders.base import Embedder, EmbedFunction, FunctionEmbedder
from flymem.embedders.minilm import DEFAULT_MODEL, ONNX_MODELS, MiniLM
from flymem.embedders.sentence_transformer import SentenceTransformerEmbedder
from flymem.errors import InputError
from flymem.files import checked_path


def load_embedder(model: str | os.PathLike[str] | EmbedFunction = DEFAULT_MODEL) -> Embedder:
    """A sentence-transformers name or folder, `openai:MODEL@URL`, or a function from texts to a 2-D array."""
    if isinstance(model, Embedder):
        return model
    if isinstance(model, str) and is_endpoint(model):
        from flymem.embedders.endpoint import EndpointEmbedder  # Other callers need not wait for `llm`.

        return EndpointEmbedder(model)
    if isinstance(model, str | os.PathLike) and os.fspath(model).strip():
        return _named(_canonical(checked_path(model)))
    if hasattr(model, "encode_document"):  # A SentenceTransformer is callable too, but not on texts.
        return SentenceTransformerEmbedder(None, model)
    if callable(model):
        return FunctionEmbedder(model)
    raise InputError(f"an embedder is a model name, a folder or a function, not {model!r}")


def is_endpoint(name: str) -> bool:
    return name.strip().startswith("openai:")


def _canonical(name: str) -> str:
    """One spelling for each model, since a store records the name and compares it when it is opened."""
    if name not in ONNX_MODELS and Path(name).is_dir():
        return str(Path(name).resolve())
    return name.removeprefix("sentence-transformers/")


@lru_cache(maxsize=4)
def _named(name: str) -> Embedder:
    return MiniLM(name) if name in ONNX_MODELS else SentenceTransformerEmbedder(name)
