"""The paper's two codes beside faiss and numpy, on one thread, hashing included.

python -m benchmarks.hashes --data longmemeval_s.json.gz
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.search import load_vectors, one_by_one
from benchmarks.timing import best_seconds, print_table
from flymem import FlyHash, Retriever, SimHash, make_retriever
from flymem.arrays import Bytes, Floats
from flymem.embedders import DEFAULT_MODEL


def filled(method: str, vectors: Floats) -> Retriever:
    index = make_retriever(method, threads=1)
    index.add(np.arange(len(vectors)), vectors=vectors)
    return index


def compared(
    job: str, peer: str, ours: Callable[[], object], theirs: Callable[[], object], count: int
) -> list[str]:
    mine, other = best_seconds({"ours": ours, "theirs": theirs}).values()
    return [job, f"{mine / count * 1e6:,.1f}", peer, f"{other / count * 1e6:,.1f}", f"{other / mine:.1f}x"]


def search_rows(
    method: str, index: Retriever, peer: str, theirs: Callable, queries: Floats
) -> list[list[str]]:
    def ours(some: Floats) -> object:
        return index.search(vectors=some, k=10)

    few = queries[:200]
    singles = partial(one_by_one, ours, few), partial(one_by_one, theirs, few)
    return [
        compared(f"`{method}`, one query", peer, *singles, len(few)),
        compared(
            f"`{method}`, in a batch", peer, partial(ours, queries), partial(theirs, queries), len(queries)
        ),
    ]


def checked_against_faiss(
    index: Retriever, bitmaps: Callable[[Floats], Bytes], vectors: Floats, queries: Floats
) -> faiss.IndexBinaryFlat:
    """faiss over the same codes, once the Hamming distances of our results are seen to equal its own."""
    stored, asked = bitmaps(vectors), bitmaps(queries)
    flat = faiss.IndexBinaryFlat(8 * stored.shape[1])
    flat.add(stored)
    distances = np.bitwise_count(stored[index.search(vectors=queries).ids] ^ asked[:, None]).sum(axis=2)
    np.testing.assert_array_equal(distances, flat.search(asked, 10)[0])
    return flat


def simhash_rows(vectors: Floats, queries: Floats) -> list[list[str]]:
    index, lsh = filled("simhash-384", vectors), faiss.IndexLSH(vectors.shape[1], 384)
    checked_against_faiss(index, SimHash(vectors.shape[1], 384).encode, vectors, queries)
    lsh.add(vectors)
    return search_rows("simhash-384", index, "faiss `IndexLSH`", partial(lsh.search, k=10), queries)


def flyhash_rows(vectors: Floats, queries: Floats) -> list[list[str]]:
    index, fly = filled("flyhash-32", vectors), FlyHash(vectors.shape[1], 32)
    projection = np.ascontiguousarray(fly.projection.T)

    def bitmaps(some: Floats) -> Bytes:
        active = np.zeros((len(some), fly.units), np.bool_)
        np.put_along_axis(active, fly.encode(some), True, axis=1)
        return np.packbits(active, axis=1)

    def plain_numpy(some: Floats) -> object:
        return np.argpartition(some @ projection, -32, axis=1)[:, -32:]

    flat, some = checked_against_faiss(index, bitmaps, vectors, queries), vectors[:10_000]
    return [
        *search_rows(
            "flyhash-32", index, "faiss `IndexBinaryFlat`", lambda q: flat.search(bitmaps(q), 10), queries
        ),
        compared(
            "FlyHash encoding", "numpy", partial(fly.encode, some), partial(plain_numpy, some), len(some)
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a LongMemEval file")
    parser.add_argument("--count", type=int, default=100_000)
    options = parser.parse_args()
    vectors, queries = load_vectors(options.data, DEFAULT_MODEL, options.count, options.count)
    with threadpool_limits(1):
        rows = simhash_rows(vectors, queries) + flyhash_rows(vectors, queries)
    print_table(["Job", "flymem, µs", "Peer", "Peer, µs", "Ratio"], rows)
    print("Hamming distances equal faiss's.")


if __name__ == "__main__":
    main()
