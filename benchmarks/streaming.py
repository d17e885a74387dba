"""Recall against exact cosine of an index filled one vector at a time, beside one filled in bulk.

    python -m benchmarks.streaming --data longmemeval_s.json.gz

Vectors arrive in the order of the conversations, so the first ones are all about one topic.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.corpus import embedded
from benchmarks.search import exact_neighbours, recall
from benchmarks.timing import print_table
from flymem import make_retriever
from flymem.arrays import Floats, Ids
from flymem.embedders import DEFAULT_MODEL

SEEDS = range(5)


def found(method: str, vectors: Floats, queries: Floats, step: int, seed: int) -> Ids:
    index = make_retriever(method, seed)
    for start in range(0, len(vectors), step):
        index.add(np.arange(start, start + step), vectors=vectors[start : start + step])
    return index.search(vectors=queries).ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a LongMemEval file")
    parser.add_argument("--count", type=int, default=6000, help="a sixth of them are the queries")
    options = parser.parse_args()
    rows = []
    for model in (DEFAULT_MODEL, "intfloat/e5-small-v2"):
        everything = embedded(options.data, options.count, model)[1]
        vectors, queries = np.delete(everything, np.s_[5::6], axis=0), everything[5::6]
        expected = exact_neighbours(vectors, queries)
        for method in ("compact-16", "compact-48", "compact-196"):
            recalls = (
                np.mean([recall(found(method, vectors, queries, step, seed), expected) for seed in SEEDS])
                for step in (len(vectors), 1)
            )
            rows.append([model, f"`{method}`", *(f"{value:.3f}" for value in recalls)])
    print_table(["Model", "Code", "In bulk", "One at a time"], rows)


if __name__ == "__main__":
    main()
