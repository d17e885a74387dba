"""From the names of methods, or a caller's own factories, to ways of indexing a conversation."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from flymem.codes import parse_code
from flymem.embedders import Reranker, load_reranker
from flymem.errors import InputError
from flymem.evaluation.baselines import Fusion
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Dataset
from flymem.evaluation.indexes import Index, RetrieverIndex, SystemIndex, WindowedIndex
from flymem.retrievers import make_retriever

Method = str | Callable[..., Any]
"""A method's name, `module:factory`, or a factory: it makes a new, empty retriever or memory system."""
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
    return [*PAPER_GRID, "compact-16", "compact-32", "compact-48", "bm25", "windowed-bm25", *installed]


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
        return partial(_index_from, method)
    if not isinstance(method, str):
        raise InputError(f"a method is a name, or a function from a seed to a new retriever, not {method!r}")
    if ":" in method:
        return partial(_index_from, _imported(method))
    if is_memory(method):
        code = method.removeprefix("memory")[1:]
        code = f"compact-{code}" if code.isdigit() else code
        try:
            if method != "memory":
                parse_code(code)
        except InputError as error:
            raise InputError(f"the method {method!r} cannot be used: {error}") from error
        return partial(_memory_index, code=code or None, reranker=reranker)
    if method == "fusion":
        return partial(_index_from, Fusion)
    if method == "windowed-bm25":
        return lambda corpus, seed: WindowedIndex(make_retriever("bm25", threads=1), corpus, seed)
    try:
        make_retriever(method)
    except InputError as error:
        raise InputError(
            f"{error}. The methods fusion, windowed-bm25, memory and memory-N can be benchmarked too, "
            "and your own as module:factory"
        ) from error
    # A conversation is too small for threads to pay, and one thread makes hnsw's graph repeatable.
    return partial(_index_from, lambda seed: make_retriever(method, seed=seed, threads=1))


def _imported(name: str) -> Callable[..., Any]:
    """The factory in `module:factory`, where the module may lie in the current folder."""
    module, _, attribute = name.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # Last, so that a file here cannot stand in for a library.
    try:
        factory = pkgutil.resolve_name(
            f"{module.removesuffix('.py').replace('/', '.').lstrip('.')}:{attribute}"
        )
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"the method {name!r} cannot be imported: {error}") from error
    if not callable(factory):
        raise InputError(f"{name} must be a class or function that makes a new memory system or retriever")
    return factory  # type: ignore[no-any-return]


def _index_from(factory: Callable[..., Any], corpus: Corpus, seed: int) -> Index:
    made = factory(seed) if _takes_a_seed(factory) else factory()
    if hasattr(made, "remember_many") and hasattr(made, "recall"):
        return SystemIndex(made, corpus)
    if hasattr(made, "add") and hasattr(made, "search"):
        return RetrieverIndex(made, corpus, seed)
    raise InputError(
        f"{type(made).__name__} is neither a memory system, with `remember_many` and `recall`, "
        "nor a retriever, with `add` and `search`"
    )


def _takes_a_seed(factory: Callable[..., Any]) -> bool:
    """Whether its first parameter is required, or is called `seed`."""
    first = next(iter(inspect.signature(factory).parameters.values()), None)
    is_positional = first is not None and first.kind not in (first.KEYWORD_ONLY, first.VAR_KEYWORD)
    return first is not None and is_positional and (first.default is first.empty or first.name == "seed")


def _memory_index(corpus: Corpus, seed: int, code: str | None, reranker: Reranker | None) -> Index:
    from flymem.memory import Memory

    return SystemIndex(Memory(embedder=corpus.memory_embedder, code=code, reranker=reranker), corpus, True)
