"""Recall, size and speed of compact codes beside their peers, in one run.

python -m benchmarks.search --data longmemeval_s.json.gz --count 100000 --plot search.png
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.corpus import embedded
from benchmarks.timing import best_seconds, print_table
from flymem import make_retriever
from flymem.arrays import Floats, Ids, unit_rows
from flymem.embedders import DEFAULT_MODEL

QUERIES = 1000


class Row(NamedTuple):
    name: str
    size: float
    recall: float
    one_query: float
    in_batch: float
    add: float


def load_vectors(data: Path, model: str, real: int, count: int) -> tuple[Floats, Floats]:
    """Queries are held-out sentences. Past `real` vectors, each further one blends two real ones, 2 to 1."""
    random = np.random.default_rng(0)
    vectors = random.permutation(embedded(data, real + QUERIES, model)[1])
    queries, stored = vectors[:QUERIES], vectors[QUERIES : QUERIES + count]
    parts = [stored]
    for start in range(len(stored), count, 100_000):
        first, second = random.integers(0, len(stored), (2, min(100_000, count - start)))
        parts.append(unit_rows(2 * stored[first] + stored[second]))
    return np.concatenate(parts), queries


def exact_neighbours(vectors: Floats, queries: Floats) -> Ids:
    exact = make_retriever("dense", threads=1)
    exact.add(np.arange(len(vectors)), vectors=vectors)
    return exact.search(vectors=queries).ids


def recall(found: Ids, expected: Ids) -> float:
    return float((found[:, :, None] == expected[:, None, :]).any(axis=1).mean())


def one_by_one(search: Callable[[Floats], Ids], queries: Floats) -> None:
    for row in range(len(queries)):
        search(queries[row : row + 1])


def measure(vectors: Floats, queries: Floats, threads: int, wanted: list[str]) -> list[Row]:
    from benchmarks.peers import contenders  # After the thread counts are set.

    expected, built, adding = exact_neighbours(vectors, queries), {}, {}
    for name, build in contenders(vectors.shape[1]).items():
        if any(word in name for word in wanted):
            build(vectors[:1000], threads).search(queries[:5])  # Compiles and loads whatever needs it.
            start = time.perf_counter()
            built[name] = build(vectors, threads)
            adding[name] = (time.perf_counter() - start) / len(vectors)
    singles = queries[: max(10, min(QUERIES, 10_000_000 // len(vectors)))]
    batch = queries[: max(128, min(QUERIES, 50_000_000 // len(vectors)))]
    alone = best_seconds({name: partial(one_by_one, one.search, singles) for name, one in built.items()}, 4)
    batched = best_seconds({name: partial(one.search, batch) for name, one in built.items()}, 4)
    return [
        Row(
            name,
            one.bytes_per_vector,
            recall(one.search(queries), expected),
            alone[name] / len(singles),
            batched[name] / len(batch),
            adding[name],
        )
        for name, one in built.items()
    ]


def plot(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True, sharex=True)
    for axes, field, label in zip(panels, ("one_query", "in_batch"), ("one query", "a batch"), strict=True):
        for number, row in enumerate(rows):
            ours = row.name.startswith("compact")
            style = {
                "color": "C3" if ours else f"C{(0, 1, 2, 4, 5, 7, 9)[number % 7]}",
                "marker": "DosP^vXph*"[number % 10],
            }
            name = row.name if ours else f"{row.name} ({row.size:,.0f} B)"
            axes.scatter(row.recall, 1 / getattr(row, field), s=70, label=name, **style)
        axes.set(yscale="log", xlabel="recall@10 against exact cosine", title=label)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("queries a second")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a LongMemEval file")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--real", type=int, default=100_000, help="the most sentences to embed")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[""], help="words in the names of the indexes to run")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    vectors, queries = load_vectors(options.data, options.model, options.real, options.count)
    os.environ["RAYON_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(options.threads)
    with threadpool_limits(options.threads):
        rows = measure(vectors, queries, options.threads, options.only)
    print_table(
        ["Index", "Bytes", "Recall", "One query, µs", "In a batch, µs", "Add, µs"],
        [
            [name, f"{size:,.0f}", f"{found:.3f}", *(f"{t * 1e6:,.1f}" for t in times)]
            for name, size, found, *times in rows
        ],
    )
    if options.plot:
        plot(rows, f"{len(vectors):,} {options.model} embeddings, threads: {options.threads}", options.plot)


if __name__ == "__main__":
    main()
