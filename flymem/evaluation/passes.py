"""One pass over a data set, as benchmarks and exports both make it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from flymem.arrays import positive_int
from flymem.embedders import DEFAULT_MODEL, TUNED_INT8_MODEL, CachedEmbedder, EmbedFunction, load_embedder
from flymem.errors import InputError
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Dataset

Model = str | os.PathLike[str] | EmbedFunction
Progress = Callable[[str, int, int | None], None]
"""Is told the stage, how much of it is done, and of how much if that is known."""


def cutoffs(k: int | Iterable[int]) -> tuple[int, ...]:
    values = sorted({positive_int(value, "k") for value in (k if isinstance(k, Iterable) else [k])})
    if not values:
        raise InputError("at least one k is needed")
    return tuple(values)


def corpora(
    dataset: Dataset, embedders: Sequence[Any], center: bool, progress: Progress | None
) -> Iterator[list[Corpus]]:
    """Each conversation that has questions, once for each embedder, where None stands for the defaults.

    The file is checked to its end first, as embedding is slow.
    """
    report = progress or (lambda stage, done, total: None)
    total = sum(1 for _ in dataset)
    embedded = 0

    def count_embedded(more: int) -> None:
        nonlocal embedded
        embedded += more
        if more:
            report("embeddings ready", embedded, None)

    def cached(embedder: Model | None, default: str) -> CachedEmbedder:
        model = load_embedder(default if embedder is None else embedder)
        return model if isinstance(model, CachedEmbedder) else CachedEmbedder(model, count_embedded)

    pairs = [(cached(embedder, DEFAULT_MODEL), cached(embedder, TUNED_INT8_MODEL)) for embedder in embedders]
    for done, conversation in enumerate(dataset):
        report("conversations", done, total)
        if conversation.questions:
            yield [Corpus(conversation, for_vectors, center, for_memory) for for_vectors, for_memory in pairs]
    report("conversations", total, total)
