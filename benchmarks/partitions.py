"""`partitioned-N` beside other indexes that read only a part, each swept over its own setting, on one thread.

    python -m benchmarks.partitions FOLDER_OF_DATA [--count 1000000] [--model NAME] [--plot partitions.png]

The queries are 1,000 sentences that were held out, and then 1,000 of the data sets' questions.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.corpus import embedded, questions
from benchmarks.search import QUERIES, exact_neighbours, one_by_one, recall
from benchmarks.timing import best_seconds, print_table
from flymem import load_embedder, load_retriever, make_retriever
from flymem.arrays import Floats, Ids
from flymem.embedders import INT8_MODEL
from flymem.extras import require

K = 10
REFERENCE = "hnswlib", 32


class Swept(NamedTuple):
    tuned: Callable[[Any], Callable[[Floats], Ids]]
    """From a setting to a search with it."""
    settings: Sequence[float]
    save: Callable[[str], object]
    load_and_search: Callable[[str, Floats], object] | None = None


class Point(NamedTuple):
    setting: float
    recall: float
    one_query: float
    in_batch: float


def flymem_index(method: str, vectors: Floats) -> Swept:
    index = make_retriever(method, threads=1)
    index.add(np.arange(len(vectors)), vectors=vectors)
    return Swept(
        lambda effort: lambda queries: index.search(vectors=queries, k=K, effort=effort)[0],
        (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 2) if method.startswith("partitioned") else (1,),
        index.save,
        lambda path, query: load_retriever(path, threads=1).search(vectors=query),
    )


def hnswlib_index(vectors: Floats) -> Swept:
    new = partial(require("hnswlib", "peers").Index, "ip", vectors.shape[1])
    index = new()
    index.init_index(len(vectors), M=16, ef_construction=100)
    index.add_items(vectors, num_threads=1)

    def tuned(breadth: int) -> Callable[[Floats], Ids]:
        index.set_ef(breadth)
        return lambda queries: index.knn_query(queries, K, num_threads=1)[0]

    def load_and_search(path: str, query: Floats) -> object:
        (loaded := new()).load_index(path)
        return loaded.knn_query(query, K, num_threads=1)

    return Swept(tuned, (12, 16, 24, 32, 48, 64, 128), index.save_index, load_and_search)


def symphonyqg_index(vectors: Floats) -> Swept:
    index = require("rabitqlib", "peers").SymqgIndex(vectors.shape[1], metric="ip", seed=0)
    index.add(vectors, num_threads=1)
    return Swept(
        lambda breadth: lambda queries: index.search(queries, K, breadth, num_threads=1)[0],
        (15, 20, 30, 40, 50, 80, 150),
        index.save,
    )


def rabitqlib_index(vectors: Floats) -> Swept:
    index = require("rabitqlib", "peers").IvfIndex(
        vectors.shape[1], _lists(vectors), nbits=4, metric="ip", seed=0
    )
    index.add(vectors, num_threads=1)
    return Swept(
        lambda probed: lambda queries: index.search(queries, K, probed, num_threads=1)[0], _PROBED, index.save
    )


def faiss_index(vectors: Floats) -> Swept:
    faiss, dim, lists = require("faiss", "peers"), vectors.shape[1], _lists(vectors)
    index = faiss.index_factory(dim, f"IVF{lists},PQ{dim // 2}x4fs,Refine(SQ8)", faiss.METRIC_INNER_PRODUCT)
    index.train(np.random.default_rng(0).permutation(vectors)[: 64 * lists])
    index.add(vectors)
    index.k_factor = 4

    def tuned(probed: int) -> Callable[[Floats], Ids]:
        faiss.extract_index_ivf(index).nprobe = probed
        return lambda queries: index.search(queries, K)[1]

    return Swept(tuned, _PROBED, partial(faiss.write_index, index))


def _lists(vectors: Floats) -> int:
    return 1 << round(np.log2(4 * len(vectors) ** 0.5))


_PROBED = (8, 16, 32, 64, 128, 256)
BUILDERS: dict[str, Callable[[Floats], Swept]] = {
    **{name: partial(flymem_index, name) for name in ("partitioned-240", "partitioned-196", "compact-196")},
    "hnswlib": hnswlib_index,
    "SymphonyQG": symphonyqg_index,
    "rabitqlib IVF": rabitqlib_index,
    "faiss IVF fast scan": faiss_index,
}


def swept(indexes: dict[str, Swept], queries: Floats, expected: Ids) -> dict[str, list[Point]]:
    runs = {f"{name} {value}": (name, value) for name, index in indexes.items() for value in index.settings}
    found: dict[str, Ids] = {}

    def in_batch(run: str) -> None:
        found[run] = indexes[runs[run][0]].tuned(runs[run][1])(queries)

    def alone(run: str) -> None:
        one_by_one(indexes[runs[run][0]].tuned(runs[run][1]), queries)

    seconds = [best_seconds({run: partial(way, run) for run in runs}, 3) for way in (alone, in_batch)]
    curves: dict[str, list[Point]] = {name: [] for name in indexes}
    for run, (name, value) in runs.items():
        curves[name].append(
            Point(value, recall(found[run], expected), *(s[run] / len(queries) for s in seconds))
        )
    return curves


def time_at(curve: list[Point], wanted: float) -> str:
    """The microseconds for one query and in a batch, between the two settings around this recall."""
    recalls = np.maximum.accumulate([point.recall for point in curve])
    if wanted > recalls[-1]:
        return "not reached"
    times = np.log([(point.one_query, point.in_batch) for point in curve]).T
    return ", ".join(f"{1e6 * np.exp(np.interp(wanted, recalls, column)):,.0f}" for column in times)


def report(title: str, curves: dict[str, list[Point]]) -> None:
    print_table(
        [title, "Setting", "Recall", "One query, µs", "In a batch, µs"],
        (
            [name, setting, f"{found:.3f}", *(f"{1e6 * seconds:,.1f}" for seconds in times)]
            for name, curve in curves.items()
            for setting, found, *times in curve
        ),
    )
    for point in curves.get(REFERENCE[0], ()):
        if point.setting == REFERENCE[1]:
            levels = point.recall - 0.01, point.recall
            print_table(
                [
                    f"{title}: µs for one query, and in a batch",
                    *(f"At recall {level:.3f}" for level in levels),
                ],
                ([name, *(time_at(curve, level) for level in levels)] for name, curve in curves.items()),
            )


def plot(panels: dict[str, dict[str, list[Point]]], sizes: dict[str, float], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, (kind, curves) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for marker, (name, curve) in zip("oosD^vP", curves.items(), strict=False):
            recalls, rates = [point.recall for point in curve], [1 / point.one_query for point in curve]
            axes.plot(recalls, rates, marker=marker, markersize=4, label=f"{name} ({sizes[name]:,.0f} B)")
        axes.set(yscale="log", xlim=(0.85, 1), xlabel="recall@10 against exact cosine", title=kind)
        axes.grid(alpha=0.3, which="both")
    figure.axes[0].set_ylabel("queries a second, one a call")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title)
    figure.savefig(path, dpi=100)


def built(names: list[str], vectors: Floats, query: Floats) -> tuple[dict[str, Swept], dict[str, float]]:
    """The indexes, and their files' bytes a vector. Prints those, and the times to build and load."""
    indexes, seconds, sizes, rows = {}, {}, {}, []
    with tempfile.TemporaryDirectory() as folder:
        make_retriever("partitioned-196").add(
            np.arange(40_000), vectors=vectors[:40_000]
        )  # Loads the kernels.
        path = str(Path(folder, "index"))
        for name in names:
            start = time.process_time()
            indexes[name] = BUILDERS[name](vectors)
            seconds[name] = time.process_time() - start
        for name, index in indexes.items():
            index.save(path)
            sizes[name], loading = Path(path).stat().st_size / len(vectors), ""
            if index.load_and_search:
                best = best_seconds({name: partial(index.load_and_search, path, query)}, 3)[name]
                loading = f"{1e3 * best:,.1f}"
            rows.append([name, f"{sizes[name]:,.0f}", f"{seconds[name]:.1f}", loading])
    print_table(["Index", "Bytes a vector", "Build, CPU s", "Load and one query, ms"], rows)
    return indexes, sizes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of public sets, or one file in it")
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--model", default=INT8_MODEL)
    parser.add_argument("--only", nargs="+", choices=BUILDERS, default=list(BUILDERS))
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    random, everything = (
        np.random.default_rng(0),
        embedded(options.data, options.count + QUERIES, options.model)[1],
    )
    held_out = random.permutation(len(everything))[:QUERIES]
    vectors, asked = np.delete(everything, held_out, axis=0), questions(options.data)
    asked = [asked[at] for at in random.permutation(len(asked))[:QUERIES]]
    kinds = {"Sentences": everything[held_out], "Questions": load_embedder(options.model).queries(asked)}
    os.environ["OMP_NUM_THREADS"] = "1"
    with threadpool_limits(1):
        indexes, sizes = built(options.only, vectors, vectors[:1])
        panels = {kind: swept(indexes, some, exact_neighbours(vectors, some)) for kind, some in kinds.items()}
    for kind, curves in panels.items():
        report(kind, curves)
    if options.plot:
        plot(panels, sizes, f"{len(vectors):,} {options.model} embeddings, one thread", options.plot)


if __name__ == "__main__":
    main()
