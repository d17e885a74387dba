"""flymem beside other memory systems that need no hosted model: recall, query time and bytes.

    python -m benchmarks.quality.rivals FOLDER_OF_DATA OUT [--plot rivals.png]

Each system's contexts are kept in OUT, for `flymem answer`, and a second run retrieves only those missing.
"""

import argparse
import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.quality.sets import SETS, files_of
from benchmarks.quality.systems import SYSTEMS
from benchmarks.timing import print_table
from flymem.arrays import Floats
from flymem.embedders import TUNED_INT8_MODEL, CachedEmbedder, load_embedder
from flymem.evaluation import Results, export_contexts, load_dataset, score_contexts
from flymem.evaluation.datasets import Dataset
from flymem.evaluation.indexes import remember_turns

MEASURES = {
    "locomo": "LoCoMo recall@10",
    "longmemeval": "LongMemEval session recall_all@5",
    "lived": "Lived recall@10",
}
TIMED_QUESTIONS = 200
TIMED_STORES = 10


class Cost(NamedTuple):
    milliseconds: float
    disk_bytes: float


class Stopwatch(CachedEmbedder):
    """Keeps the time spent on embedding, which is the same for all and is left out."""

    seconds = 0.0

    def _embed(self, texts: list[str], query: bool) -> Floats:
        start = time.perf_counter()
        vectors = super()._embed(texts, query)
        self.seconds += time.perf_counter() - start
        return vectors


def scored(name: str, dataset: Dataset, embedder: Stopwatch, out: Path) -> Results:
    paths = [out / name / f"{system}.jsonl" for system in SYSTEMS]
    for path, system in zip(paths, SYSTEMS.values(), strict=True):
        if not path.exists():
            export_contexts(dataset, partial(system, embedder), SETS[name].depth, path)
    return score_contexts(paths, dataset, SETS[name].k)


def costs(dataset: Dataset, embedder: Stopwatch) -> dict[str, Cost]:
    """The median time of a query, with the systems taking turns, and the disk for a turn."""
    seconds: dict[str, list[float]] = {name: [] for name in SYSTEMS}
    disk, turns = dict.fromkeys(SYSTEMS, 0), 0
    for store in islice(dataset, TIMED_STORES):
        with ExitStack() as stack:
            systems = {name: stack.enter_context(closing(make(embedder))) for name, make in SYSTEMS.items()}
            for system in systems.values():
                remember_turns(system, store.turns)
                system.recall("warm up", 10, now=None)
            for name, system in systems.items():
                for question in store.questions[: TIMED_QUESTIONS // TIMED_STORES]:
                    embedder.seconds, start = 0, time.perf_counter()
                    system.recall(question.text, 10, now=question.asked_at)
                    seconds[name].append(time.perf_counter() - start - embedder.seconds)
        disk, turns = {name: disk[name] + systems[name].disk_bytes for name in disk}, turns + len(store.turns)
    return {name: Cost(1e3 * median(seconds[name]), disk[name] / turns) for name in SYSTEMS}


def plot(results: dict[str, Results], spent: dict[str, dict[str, Cost]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(results), sharex=True), results, strict=True):
        for marker, (system, cost) in zip("osD^v", spent[name].items(), strict=True):
            mean, low, high = results[name].score(system)
            label = f"{system} ({cost.disk_bytes / 1e3:.1f} kB)"
            axes.errorbar(cost.milliseconds, mean, [[mean - low], [high - mean]], fmt=marker, label=label)
        axes.set(xscale="log", xlabel="ms a query, embedding aside", title=MEASURES[name])
        axes.grid(alpha=0.3)
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside right center", frameon=False, title="Disk for a LoCoMo turn")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public sets")
    parser.add_argument("out", type=Path, help="a folder for the contexts")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    embedder, files = (
        Stopwatch(load_embedder(TUNED_INT8_MODEL)),
        {n: files_of(n, options.data)[0] for n in MEASURES},
    )
    datasets = {n: load_dataset(file) if n == "lived" else load_dataset(n, file) for n, file in files.items()}
    results = {name: scored(name, dataset, embedder, options.out) for name, dataset in datasets.items()}
    spent = {name: costs(dataset, embedder) for name, dataset in datasets.items()}
    rows = []
    for name, own in results.items():
        for metric in SETS[name].metrics[: 1 + (name == "longmemeval")]:
            rows.append(
                [name, f"{metric}@{SETS[name].k}", *(f"{own.score(s, metric).mean:.3f}" for s in SYSTEMS)]
            )
        rows.append([name, "query, ms", *(f"{cost.milliseconds:.2f}" for cost in spent[name].values())])
        rows.append(
            [name, "disk, bytes a turn", *(f"{cost.disk_bytes:,.0f}" for cost in spent[name].values())]
        )
    print_table(["Set", "Measure", *SYSTEMS], rows)
    if options.plot:
        plot(results, spent, options.plot)


if __name__ == "__main__":
    main()
