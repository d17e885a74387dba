"""One measurement in a process of its own, which prints JSON: `python job.py FOLDER JOB ARGUMENT...`.

It uses only what every release has, so PYTHONPATH chooses the checkout of flymem that is measured.
"""

import gc
import json
import pickle
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from flymem import Memory, load_embedder
from flymem.embedders import Embedder

FOLDER = Path(sys.argv[1])
QUERIES: list[str] = json.loads((FOLDER / "queries.json").read_text())
QUESTIONS: list[str] = json.loads((FOLDER / "questions.json").read_text())

Figures = dict[str, float]


class LookedUp(Embedder):
    """Under the default model's name, gives the vectors that it was told and else the model's own, once."""

    def __init__(self) -> None:
        with Memory() as memory:
            memory.remember("A first memory, to load the model and the kernels.", speaker="Ada")
            memory.recall("What did Ada say?", speaker="Ada")
            self.name = memory.stats().embedder
        self._model = load_embedder(self.name)
        self.told: dict[str, np.ndarray] = {}
        self._known = dict(zip(QUERIES, self._model(QUERIES), strict=True))

    def is_word(self, word: str) -> bool | None:
        return getattr(self._model, "is_word", lambda word: None)(word)

    def _embed(self, texts: list[str], query: bool) -> np.ndarray:
        if new := [text for text in texts if text not in self.told and text not in self._known]:
            self._known.update(zip(new, self._model(new), strict=True))
        vectors = np.array([self.told[text] if text in self.told else self._known[text] for text in texts])
        if not new:
            self.told.clear()
        return vectors


def milliseconds(run: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    run(*arguments, **options)
    return 1e3 * (time.perf_counter() - start)


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def fill(location: str, count: str) -> Figures:
    """Past the corpus's end, a sentence gets the last words of another, and half of that one's vector."""
    texts, vectors = (
        pickle.loads((FOLDER / "texts.pickle").read_bytes()),
        np.load(FOLDER / "vectors.npy", "r"),
    )
    embedder, vectors = LookedUp(), np.asarray(vectors)
    gc.freeze()

    def items() -> Iterator[dict[str, Any]]:
        for n in range(int(count)):
            lap, at = divmod(n, len(texts))
            text, vector = texts[at], vectors[at]
            if lap:
                other = (at + 7919 * lap) % len(texts)
                text, vector = " ".join([text, *texts[other].split()[-2:]]), vector + vectors[other] / 2
            embedder.told[text] = vector
            labels = {"speaker": ("Ada", "Grace")[n % 2], "session": f"s{n // 20}"}
            yield {"id": f"m{n}", "text": text, **labels, "metadata": {"group": n % 100}}

    with Memory(location, embedder=embedder) as memory:
        took = milliseconds(memory.ingest, items())
        disk = memory.stats().disk_bytes / int(count)
    return {"ingest": took / 1e3, "disk": disk, "ingest peak": resident_bytes("VmHWM") / 1e6}


def first(location: str, count: str) -> Figures:
    """The first recall of a process that has its model and kernels, and what it leaves in RAM."""
    embedder = LookedUp()
    before = resident_bytes("VmRSS")
    with Memory(location, embedder=embedder) as memory:
        took = milliseconds(memory.recall, QUERIES[0])
        held = (resident_bytes("VmRSS") - before) / int(count)
        return {
            "first": took,
            "held": held,
            "filter": milliseconds(memory.recall, QUERIES[1], where={"group": 1}),
        }


def calls(location: str, count: str) -> Figures:
    """Single calls on a loaded namespace. It is left with 30 fewer memories."""
    with Memory(location) as memory:
        memory.recall(QUERIES[0])
        figures = {"text": statistics.median(milliseconds(memory.recall, text) for text in QUESTIONS)}
    with Memory(location, embedder=LookedUp()) as memory:
        memory.recall_many(QUERIES)
        figures["recall"] = statistics.median(milliseconds(memory.recall, query) for query in QUERIES)

        def rate(threads: int) -> float:
            with ThreadPoolExecutor(threads) as pool:
                work = pool.map(lambda _: [memory.recall(query) for query in QUERIES], range(threads))
                return threads * len(QUERIES) / milliseconds(list, work)

        one, two = np.max([(rate(1), rate(2)) for _ in range(3)], axis=0)
        figures |= {"one thread": 1e3 * one, "two threads": 1e3 * two}
        both = [
            milliseconds(lambda q: (memory.remember(q, session="new"), memory.recall(q)), q) for q in QUERIES
        ]
        added = [milliseconds(memory.remember, query, session="new") for query in QUERIES * 12]
        gone = [milliseconds(memory.forget, f"m{n}") for n in range(7, int(count), int(count) // 30)]
        memory.forget(session="new")
    medians = map(statistics.median, (added, both, gone))
    figures |= dict(zip(("remember", "remember, recall", "forget"), medians, strict=True))
    return figures | {
        "mean": statistics.mean(added),
        "slowest": max(added),
        "peak": resident_bytes("VmHWM") / 1e6,
    }


if __name__ == "__main__":
    print(json.dumps({"fill": fill, "first": first, "calls": calls}[sys.argv[2]](*sys.argv[3:])))
