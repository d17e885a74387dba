"""Each index behind the same two calls, set up as its own documentation advises."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import faiss
import hnswlib
import numpy as np
import rabitqlib
import turbovec

from flymem import make_retriever
from flymem.arrays import Floats, Ids

K = 10


class Built(NamedTuple):
    search: Callable[[Floats], Ids]
    bytes_per_vector: float


Builder = Callable[[Floats, int], Built]


def flymem_index(method: str, vectors: Floats, threads: int) -> Built:
    index = make_retriever(method, threads=threads)
    index.add(np.arange(len(vectors)), vectors=vectors)
    return Built(lambda queries: index.search(vectors=queries, k=K)[0], index.bytes_per_vector)


def turbovec_index(bits: int, vectors: Floats, threads: int) -> Built:
    index = turbovec.TurboQuantIndex(vectors.shape[1], bits)
    index.calibrate(vectors[np.random.default_rng(0).choice(len(vectors), min(len(vectors), 1024), False)])
    index.add(vectors)
    index.prepare()
    return Built(lambda queries: index.search(queries, K)[1], vectors.shape[1] * bits / 8 + 4)


def rabitqlib_index(lists: int, probed: int, vectors: Floats, threads: int) -> Built:
    index = rabitqlib.IvfIndex(vectors.shape[1], lists, nbits=1, metric="ip", seed=0)
    index.add(vectors, num_threads=threads)
    return Built(
        lambda queries: index.search(queries, K, probed, num_threads=threads)[0], vectors.shape[1] / 8 + 12
    )


def rabitqlib_clustered(vectors: Floats, threads: int) -> Built:
    lists = int(len(vectors) ** 0.5)
    return rabitqlib_index(lists, max(1, lists // 8), vectors, threads)


def faiss_index(factory: str, vectors: Floats, threads: int) -> Built:
    index = faiss.index_factory(vectors.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    index.train(vectors)
    index.add(vectors)
    inner = faiss.downcast_index(index.index) if hasattr(index, "chain") else index
    return Built(lambda queries: index.search(queries, K)[1], inner.code_size)


def hnswlib_index(vectors: Floats, threads: int) -> Built:
    index = hnswlib.Index("ip", vectors.shape[1])
    index.init_index(len(vectors), M=16, ef_construction=100)
    index.add_items(vectors, num_threads=threads)
    index.set_ef(32)
    return Built(
        lambda queries: index.knn_query(queries, K, num_threads=threads)[0],
        index.index_file_size() / len(vectors),
    )


def contenders(dim: int) -> dict[str, Builder]:
    """Each peer follows the compact code of its own size."""
    four_bits, two_bits, one_bit = (f"compact-{size}" for size in (dim // 2 + 4, dim // 4 + 4, dim // 8 + 12))
    return {
        four_bits: partial(flymem_index, four_bits),
        "turbovec 4-bit": partial(turbovec_index, 4),
        two_bits: partial(flymem_index, two_bits),
        "turbovec 2-bit": partial(turbovec_index, 2),
        one_bit: partial(flymem_index, one_bit),
        "rabitqlib 1-bit": partial(rabitqlib_index, 1, 1),
        "rabitqlib 1-bit, IVF": rabitqlib_clustered,
        "faiss RaBitQfs": partial(faiss_index, "RR,RaBitQfs"),
        "faiss Flat": partial(faiss_index, "Flat"),
        "hnswlib, ef 32": hnswlib_index,
    }
