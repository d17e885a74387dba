"""Retrievers by name."""

import re

from flymem.arrays import positive_int
from flymem.codes.base import checked_seed
from flymem.errors import InputError
from flymem.retrievers.base import Retriever
from flymem.retrievers.bm25 import BM25Retriever
from flymem.retrievers.dense import DenseRetriever
from flymem.retrievers.generations import GenerationalRetriever
from flymem.retrievers.hnsw import HnswRetriever
from flymem.retrievers.rabitq import RabitqRetriever
from flymem.threads import available_cores

_METHODS = "compact-N, flyhash-N, simhash-N, dense, hnsw, rabitq-N and bm25"


def make_retriever(method: str, seed: int = 0, threads: int | None = None) -> Retriever:
    """An empty index. `threads` defaults to the cores available."""
    seed = checked_seed(seed)
    threads = available_cores() if threads is None else positive_int(threads, "threads")
    name = str(method).strip().lower()
    if name == "dense":
        return DenseRetriever(threads)
    if name == "bm25":
        return BM25Retriever(threads)
    if name == "hnsw":
        return HnswRetriever(seed, threads)
    if match := re.fullmatch(r"rabitq-([0-9]{1,9})", name):
        return RabitqRetriever(int(match[1]), seed, threads)
    if re.fullmatch(r"(compact|flyhash|simhash)-[0-9]+", name):
        return GenerationalRetriever(name, seed, threads)
    raise InputError(f"unknown method {method!r}: the methods are {_METHODS}, with a whole number for N")
