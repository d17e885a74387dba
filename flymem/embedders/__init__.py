"""Text to unit vectors, and the optional cross-encoder."""

from flymem.embedders.base import Embedder, EmbedFunction
from flymem.embedders.cache import CachedEmbedder
from flymem.embedders.loading import is_endpoint, load_embedder
from flymem.embedders.minilm import DEFAULT_MODEL, INT8_MODEL, ONNX_MODELS, TUNED_INT8_MODEL, TUNED_MODEL
from flymem.embedders.reranker import Reranker, load_reranker

__all__ = [
    "DEFAULT_MODEL",
    "INT8_MODEL",
    "ONNX_MODELS",
    "TUNED_INT8_MODEL",
    "TUNED_MODEL",
    "CachedEmbedder",
    "EmbedFunction",
    "Embedder",
    "Reranker",
    "is_endpoint",
    "load_embedder",
    "load_reranker",
]
