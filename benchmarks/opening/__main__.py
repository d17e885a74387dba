"""A large store from a cold start: beside another checkout of flymem, LanceDB and usearch.

    python -m benchmarks.opening FOLDER_OF_DATA [--beside CHECKOUT] [--only file postgres peers huge]

The memories are real sentences with a speaker, a session and one metadata key. Their vectors are those of the
int8 model, looked up, so only the rows about text and new processes run a model. Files are in the page cache.
Each job has a process of its own, the checkouts take turns, and a repeated job gives its median.
"""

import argparse
import compileall
import json
import multiprocessing
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.corpus import embedded
from benchmarks.opening import peers
from benchmarks.postgres_server import throwaway_server
from benchmarks.quality import load_set
from benchmarks.timing import best_seconds, print_table
from flymem.embedders import INT8_MODEL

HERE = Path(__file__).parents[2]
SPARE, TINY, MIDDLE = 1000, 100, 100_000
NEW_PROCESS = "import sys; from flymem import Memory; assert Memory(sys.argv[1]).recall('a quiet holiday')"
ROWS = {
    "ingest": "Ingest, s",
    "disk": "Disk, bytes a memory",
    "first": "First recall in a running process, ms",
    "process": "New process to first hits, ms",
    "held": "RAM after a recall, bytes a memory",
    "filter": "First filter on a key, ms",
    "text": "Question to hits with the default model, ms",
    "recall": "Recall of a sentence, embedding aside, ms",
    "one thread": "The same, recalls a second from one thread",
    "two threads": "The same, from two threads",
    "remember": "`remember`, ms",
    "mean": "`remember`, mean with sealing, ms",
    "slowest": "`remember`, slowest of 2,400, ms",
    "remember, recall": "`remember` and then `recall`, ms",
    "forget": "`forget` of one, ms",
    "ingest peak": "Peak RAM in ingest, with the corpus, MB",
    "peak": "Peak RAM in the calls, MB",
}

Figures = dict[str, float]


def python(checkout: Path, *arguments: object) -> str:
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"PYTHONPATH": str(checkout)}
    return subprocess.run(
        command, env=environment, cwd=checkout, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def measured(folder: Path, stores: dict[Path, str], count: int, *, all_calls: bool = True) -> list[Figures]:
    """For each checkout, the figures of a store that it fills at its location."""

    def job(name: str, rounds: int) -> list[Figures]:
        script = Path(__file__).with_name("job.py")
        runs = [
            [json.loads(python(at, "-P", script, folder, name, stores[at], count)) for at in stores]
            for _ in range(rounds)
        ]
        return [
            {key: statistics.median(one[key] for one in own) for key in own[0]}
            for own in zip(*runs, strict=True)
        ]

    found = [job("fill", 1), job("first", 3)]
    if all_calls:
        starts = {str(at): partial(python, at, "-c", NEW_PROCESS, stores[at]) for at in stores}
        found.append([{"process": 1e3 * best} for best in best_seconds(starts).values()])
        found.append(job("calls", 1))
    return [
        {key: value for part in parts for key, value in part.items()} for parts in zip(*found, strict=True)
    ]


def print_figures(title: str, names: list[str], figures: list[Figures]) -> None:
    def shown(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    print_table(
        [title, *names],
        ([ROWS[key], *(shown(own[key]) for own in figures)] for key in ROWS if key in figures[0]),
    )


def beside_peers(folder: Path, texts: list[str], vectors: np.ndarray, query: np.ndarray) -> None:
    rows = []
    for name in peers.PEERS:
        small, large = (
            peers.built(name, folder, texts[:size], vectors[:size]) for size in (10_000, len(texts))
        )
        times = []
        for _ in range(3):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                times.append(fresh.submit(peers.first_search, name, small, large, query).result())
        disk = sum(file.stat().st_size for file in large.rglob("*") if file.is_file()) / len(texts)
        rows.append((name, f"{statistics.median(times):.1f}", f"{disk:,.0f}"))
    print_table([f"{len(texts):,} vectors", ROWS["first"], ROWS["disk"]], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public sets")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="another version of flymem")
    parser.add_argument("--size", type=int, default=1_000_000, help="`huge` is ten times this")
    parser.add_argument("--only", nargs="+", choices=["file", "postgres", "peers", "huge"])
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="for the peers' indexes, which take long to build"
    )
    options = parser.parse_args()
    sections, size = options.only or ["file", "postgres", "peers", "huge"], options.size
    checkouts = {"flymem": HERE} | ({options.beside.name: options.beside.resolve()} if options.beside else {})
    texts, vectors = embedded(options.data, size + SPARE, INT8_MODEL)
    questions = [question.text for store in load_set("locomo", options.data) for question in store.questions]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "texts.pickle").write_bytes(pickle.dumps(texts[:size]))
        (folder / "queries.json").write_text(json.dumps(texts[size : size + 200]))
        (folder / "questions.json").write_text(json.dumps(questions[::5]))
        np.save(folder / "vectors.npy", vectors[:size])
        for checkout in checkouts.values():
            compileall.compile_dir(checkout / "flymem", quiet=1)  # As pip does.
        for count in dict.fromkeys((TINY, min(MIDDLE, size), size)) if "file" in sections else ():
            stores = {at: str(folder / f"{n}-{count}.db") for n, at in enumerate(checkouts.values())}
            print_figures(f"{count:,} memories", list(checkouts), measured(folder, stores, count))
        if "postgres" in sections:
            with throwaway_server() as server:
                stores = {at: f"{server.url}?schema=store_{n}" for n, at in enumerate(checkouts.values())}
                figures = measured(folder, stores, min(MIDDLE, size), all_calls=False)
            print_figures(f"{min(MIDDLE, size):,} memories on PostgreSQL", list(checkouts), figures)
        if "peers" in sections:
            beside_peers(options.keep or folder, texts[:size], vectors[:size], vectors[size])
        if "huge" in sections:
            print_figures(
                f"{10 * size:,} memories",
                ["flymem"],
                measured(folder, {HERE: str(folder / "huge.db")}, 10 * size),
            )


if __name__ == "__main__":
    main()
