"""From the names of methods, or a caller's own retrievers, to ways of indexing a conversation."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from flymem.codes import parse_code
from flymem.embedders import Reranker, load_reranker
from flymem.errors import InputError
from flymem.evaluation.baselines import Fusion
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Dataset
from flymem.evaluation.indexes import Index, MemoryIndex, RetrieverIndex, WindowedIndex
from flymem.retrievers import make_retriever

Method = str | Callable[[int], Any]
"""A method's name, or a function from a seed to a new, empty retriever."""
Methods = str | Iterable[str] | Mapping[str, Method]
IndexBuilder = Callable[[Corpus, int], Index]

PAPER_GRID = ("dense", *(f"{family}-{n}" for family in ("flyhash", "simhash") for n in (16, 32, 64, 128)))
PLAIN_BASELINES = ("dense", "bm25", "fusion", "windowed-bm25")
_OPTIONAL_BASELINES = {"hnsw": "hnswlib", "rabitq-1": "faiss", "rabitq-4": "faiss"}


def default_methods(dataset: Dataset) -> list[str]:
    """`Memory` beside the plain baselines for someone's own stores, and every code for a named data set."""
    if dataset.format == "flymem":
        return ["memory", *PLAIN_BASELINES]
    installed = [method for method, module in _OPTIONAL_BASELINES.items() if find_spec(module)]
    return [*PAPER_GRID, "compact-16", "compact-32", "compact-48", "bm25", *installed]


def is_memory(method: Method) -> bool:
    return isinstance(method, str) and method.partition("-")[0] == "memory"


def by_label(methods: Methods) -> dict[str, Method]:
    if isinstance(methods, Mapping):
        labelled: dict[str, Method] = dict(methods)
    elif callable(methods) or not isinstance(methods, Iterable):
        raise InputError("pass your own retriever with a label: {'mine': lambda seed: MyRetriever()}")
    else:
        labelled = {name: name for name in ([methods] if isinstance(methods, str) else methods)}
    if not labelled or not all(isinstance(label, str) for label in labelled):
        raise InputError("methods must be one or more names, or a mapping from labels to methods")
    return labelled


def index_builders(methods: Mapping[str, Method], reranker: str | Reranker | None) -> dict[str, IndexBuilder]:
    """A misspelt name or a missing extra is refused here, before anything is embedded."""
    if reranker is not None and not any(map(is_memory, methods.values())):
        raise InputError("a reranker applies to the methods memory and memory-N only, and neither was chosen")
    loaded = None if reranker is None else load_reranker(reranker)
    return {label: _index_builder(method, loaded) for label, method in methods.items()}


def _index_builder(method: Method, reranker: Reranker | None) -> IndexBuilder:
    if callable(method):
        return lambda corpus, seed: RetrieverIndex(method(seed), corpus, seed)
    if not isinstance(method, str):
        raise InputError(f"a method is a name, or a function from a seed to a new retriever, not {method!r}")
    if is_memory(method):
        code = None if method == "memory" else method.replace("memory", "compact", 1)
        try:
            if code:
                parse_code(code)
        except InputError as error:
            raise InputError(f"the method {method!r} cannot be used: {error}") from error
        return partial(_memory_index, code=code, reranker=reranker)
    if method == "fusion":
        return _index_builder(lambda seed: Fusion(), None)
    if method == "windowed-bm25":
        return lambda corpus, seed: WindowedIndex(make_retriever("bm25", threads=1), corpus, seed)
    try:
        make_retriever(method)
    except InputError as error:
        raise InputError(
            f"{error}. The methods fusion, windowed-bm25, memory and memory-N can be benchmarked too"
        ) from error
    # A conversation is too small for threads to pay, and one thread makes hnsw's graph repeatable.
    return _index_builder(lambda seed: make_retriever(method, seed=seed, threads=1), None)


def _memory_index(corpus: Corpus, seed: int, code: str | None, reranker: Reranker | None) -> Index:
    from flymem.memory import Memory

    return MemoryIndex(Memory(embedder=corpus.memory_embedder, code=code, reranker=reranker), corpus)
