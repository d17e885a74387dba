"""Input at each of `Memory`'s limits, in awkward forms, under a 2 GB cap and beside a tenth of it.

python -m benchmarks.limits [--embedder all-MiniLM-L6-v2] [--only WORD]
"""

import argparse
import multiprocessing
import random
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial, reduce
from typing import Any

from benchmarks.kills import embed
from benchmarks.timing import print_table
from flymem import Memory
from flymem.memory import limits

CAP_BYTES = 2 * 10**9

Case = Callable[[Memory, int], object]


def chinese(size: int, seed: int = 0) -> str:
    return "".join(map(chr, random.Random(seed).choices(range(0x4E00, 0x9FA0), k=size)))


def repeated(unit: str) -> Callable[[int], str]:
    return lambda size: "a" + (unit * size)[: size - 2] + "a"


TEXTS: dict[str, Callable[[int], str]] = {
    "one word": repeated("y"),
    "distinct words": lambda size: " ".join(f"w{n:x}" for n in range(size // 4))[:size],
    "accents out of order": lambda size: "a" + "\u0301" * (size // 2 - 1) + "\u0316" * (size // 2),
    "other marks out of order": lambda size: "a" + "\u05a0" * (size // 2 - 1) + "\u0591" * (size // 2),
    "marks between joiners": lambda size: (
        "a" + "\u05a0\u200d" * (size // 4 - 1) + "\u0591\u200d" * (size // 4)
    ),
    "no-break spaces": repeated("\u00a0"),
    "spaces": repeated(" "),
    "line breaks": repeated("a\n"),
    "full stops": repeated("。"),
    "a dotted and joined name": repeated("aB.1_c-"),
    "ligatures that unfold 18-fold": repeated("\ufdfa"),
    "Chinese": chinese,
    "dates": repeated("3 May 2020, "),
    "a speaker's name": repeated("Ada's "),
}


def store_and_recall(make: Callable[[int], str], memory: Memory, size: int) -> None:
    memory.remember(make(size), speaker="Ada", session="one")
    memory.context("a w1 word")


def ask(make: Callable[[int], str], memory: Memory, size: int) -> None:
    memory.context(make(size), k=500)


def metadata(make: Callable[[int], Any], memory: Memory, size: int) -> None:
    value = make(size - 100)
    memory.remember("note", metadata={"v": value})
    memory.recall("note", where={"v": value})


def nested(memory: Memory, depth: int) -> None:
    where: dict[str, Any] = reduce(lambda inner, _: {"$or": [inner, {"n": 1}]}, range(depth - 1), {"n": 0})
    memory.remember("note", metadata=reduce(lambda inner, _: {"a": inner}, range(depth - 1), {"n": 0}))
    memory.recall("note", where=where)


def sources(memory: Memory, size: int) -> None:
    cited = [record.id for record in memory.list(size)]
    memory.remember("note", sources=cited, derived=True)
    memory.forget(cited)


CASES: dict[str, tuple[Case, int]] = {
    **{f"Text: {n}": (partial(store_and_recall, f), limits.MAX_TEXT_CHARS) for n, f in TEXTS.items()},
    **{f"Query: {n}": (partial(ask, f), limits.MAX_QUERY_CHARS) for n, f in TEXTS.items()},
    "Metadata: one string": (partial(metadata, repeated("x")), limits.MAX_METADATA_BYTES),
    "Metadata: empty lists": (partial(metadata, lambda size: [[]] * (size // 3)), limits.MAX_METADATA_BYTES),
    "Nesting": (nested, limits.MAX_DEPTH),
    "Conditions, each on its own key": (
        lambda memory, size: memory.list(where={"$or": [{f"k{n}": n} for n in range(size - 1)]}),
        limits.MAX_CONDITIONS,
    ),
    "Sources": (sources, limits.MAX_SOURCES),
    "k": (lambda memory, size: memory.context("note w1", k=size, max_tokens=None), limits.MAX_K),
}


def measured(name: str, share: int, embedder: str | None) -> tuple[float, int]:
    """Processor seconds, and the peak of the process's RAM in MB. The store holds 10,000 short memories."""
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    case, limit = CASES[name]
    with Memory(embedder=embedder or embed) as memory:
        count = 10_000 if embedder is None else 1_000
        memory.remember_many(
            {"text": f"note w{n:x} {chinese(20, n)}", "speaker": "Ada", "session": str(n // 20)}
            for n in range(count)
        )
        memory.warm_up(wait=True)
        started = time.process_time()
        case(memory, limit // share)
        return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000


def run(name: str, embedder: str | None = None) -> tuple[float, float, int]:
    """The seconds for a tenth of the limit and for all of it, and the peak MB. Each has its own process."""
    results = []
    for share in (10, 1):
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("fork" if embedder is None else "spawn")
        ) as process:
            results.append(process.submit(measured, name, share, embedder).result())
    return results[0][0], *results[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", help="A real model, in place of one that costs nothing.")
    parser.add_argument("--only", default="", help="Run the cases whose names hold this.")
    options = parser.parse_args()
    Memory(embedder=embed).warm_up(wait=True)
    rows = []
    for name in filter(lambda name: options.only in name, CASES):
        tenth, whole, peak = run(name, options.embedder)
        rows.append([name, f"{tenth:.3f}", f"{whole:.3f}", f"{whole / tenth:.1f}", peak])
    print_table(["Input", "A tenth, s", "At the limit, s", "Ratio", "Peak RAM, MB"], rows)


if __name__ == "__main__":
    main()
