"""Any other model, by name or folder, through sentence-transformers."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from flymem.embedders.base import Embedder
from flymem.embedders.loaded import Loaded
from flymem.extras import require
from flymem.hub import load_cached_first

# These models need their prompts, but state them only in their model cards.
_E5 = re.compile(r"intfloat/(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?")
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}


class SentenceTransformerEmbedder(Embedder):
    """Of a name or folder, or of a model that the caller has loaded, which has no name."""

    def __init__(self, name: str | None, model: Any = None) -> None:
        self.name = name
        self._model = Loaded(str(name), lambda: _load(name) if name else model)

    def _embed(self, texts: list[str], query: bool) -> ArrayLike:
        with self._model.alone() as model:  # Each call reconfigures its tokenizer.
            # The library would settle for its own empty "document" prompt before a model's "passage".
            names = ("query",) if query else ("document", "passage", "corpus")
            prompt = next((name for name in names if model.prompts.get(name)), model.default_prompt_name)
            encode = model.encode_query if query else model.encode_document
            vectors: ArrayLike = encode(texts, prompt_name=prompt, show_progress_bar=False)
        return vectors


def _load(name: str) -> Any:
    library = require("sentence_transformers", "models")
    load = partial(library.SentenceTransformer, name, prompts=_E5_PROMPTS if _E5.fullmatch(name) else None)
    # Without modules.json, the library would pool by the mean, whatever the model was trained for.
    return load_cached_first(load, repository_of(name, "sentence-transformers"), "modules.json")


def repository_of(name: str, organisation: str) -> str:
    """Where the library looks for a model: a bare name that is no folder belongs to its own organisation."""
    return name if "/" in name or Path(name).is_dir() else f"{organisation}/{name}"
