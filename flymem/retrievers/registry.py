"""Retrievers by name, and from a file."""

import re

from flymem.codes.base import checked_seed
from flymem.codes.registry import codec_from
from flymem.errors import DataError, InputError
from flymem.files import StrPath
from flymem.retrievers.base import Retriever
from flymem.retrievers.bm25 import BM25Retriever
from flymem.retrievers.coded import CodeRetriever
from flymem.retrievers.dense import DenseRetriever
from flymem.retrievers.file import read_state
from flymem.retrievers.generations import GenerationalRetriever
from flymem.retrievers.hnsw import HnswRetriever
from flymem.retrievers.rabitq import RabitqRetriever
from flymem.retrievers.row_retriever import RowRetriever, checked_threads

_Savable = RowRetriever | GenerationalRetriever
_METHODS = (
    "compact-N, partitioned-N, flyhash-N, flyhash-N-of-UNITS, simhash-N, dense, hnsw, rabitq-N and bm25"
)


def make_retriever(method: str, seed: int = 0, threads: int | None = None) -> Retriever:
    """An empty index. `threads` defaults to the cores available."""
    return _by_name(method, checked_seed(seed), checked_threads(threads))


def load_retriever(path: StrPath, threads: int | None = None) -> Retriever:
    """The index that `save` wrote. Changing it leaves the file as it is."""
    threads = checked_threads(threads)
    try:
        state = read_state(path)
        if state["method"] == "one code":
            index: _Savable = CodeRetriever(codec_from(state["codec"]["name"], state["codec"]), threads)
        else:
            index = _by_name(state["method"], checked_seed(state.get("seed", 0)), threads)
        index.restore(state)
    except DataError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise DataError(f"{path} is a damaged index: {error}") from error
    return index


def _by_name(method: str, seed: int, threads: int) -> _Savable:
    name = str(method).strip().lower()
    if name == "dense":
        return DenseRetriever(threads)
    if name == "bm25":
        return BM25Retriever(threads)
    if name == "hnsw":
        return HnswRetriever(seed, threads)
    if match := re.fullmatch(r"rabitq-([0-9]{1,9})", name):
        return RabitqRetriever(int(match[1]), seed, threads)
    if re.fullmatch(r"(compact|partitioned|flyhash|simhash)-[0-9]+|flyhash-[0-9]+-of-[0-9]+", name):
        return GenerationalRetriever(name, seed, threads)
    raise InputError(f"unknown method {method!r}: the methods are {_METHODS}, with a whole number for N")
