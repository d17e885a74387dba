"""`Memory` beside Chroma, and beside sentence-transformers with faiss; and its freshness.

python -m benchmarks.store LONGMEMEVAL.json [--size 100000] [--only chroma ...]

Both stores keep their default durability. The memories are distinct sentences from LongMemEval, each with a
speaker, a session, a time and one metadata key. Only `text` includes the time to embed.
"""

import argparse
import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import embedded
from benchmarks.timing import best_seconds, print_table
from flymem import Memory, load_embedder
from flymem.arrays import Floats
from flymem.embedders import DEFAULT_MODEL, INT8_MODEL, TUNED_INT8_MODEL, Embedder
from flymem.extras import require

SPARE = 1000  # sentences that are not stored in bulk: queries, and single writes
GROUPS = 100
K = 10
MODEL = load_embedder(TUNED_INT8_MODEL)


class Precomputed(Embedder):
    """Stands in for a new store's model, with the corpus looked up among the plain int8 model's vectors."""

    name = TUNED_INT8_MODEL

    def __init__(self, texts: Sequence[str], vectors: Floats) -> None:
        self._vectors = dict(zip(texts, vectors, strict=True))

    def is_word(self, word: str) -> bool | None:
        return MODEL.is_word(word)

    def _embed(self, texts: list[str], query: bool) -> Floats:
        if new := [text for text in texts if text not in self._vectors]:
            self._vectors.update(zip(new, MODEL(new), strict=True))
        return np.array([self._vectors[text] for text in texts])


class Setting:
    def __init__(self, data: Path, size: int, folder: Path) -> None:
        texts, vectors = embedded(data, size + SPARE, INT8_MODEL)
        self.size, self.folder = size, folder
        self.texts, self.vectors = texts[:size], vectors[:size]
        self.queries, self.extra = texts[size : size + 200], texts[size + 200 :]
        self.embedder = Precomputed(texts, vectors)

    def items(self, count: int) -> Iterator[dict[str, Any]]:
        """Past the end of the corpus its sentences repeat."""
        return (item(n, self.texts[n % self.size]) for n in range(count))

    def open(self, name: str) -> Memory:
        return Memory(self.folder / name / "agent.db", embedder=self.embedder)

    def filled(self, name: str, count: int) -> Path:
        with self.open(name) as memory:
            memory.ingest(self.items(count))
        return self.folder / name / "agent.db"

    @cached_property
    def path(self) -> Path:
        return self.filled("shared", self.size)


def item(n: int, text: str) -> dict[str, Any]:
    labels = {"speaker": ("Ada", "Grace")[n % 2], "session": f"s{n // 20}"}
    return {"id": f"m{n}", "text": text, **labels, "metadata": {"group": n % GROUPS}}


def seconds(run: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start


def medians(contenders: Mapping[str, Callable[[Any], object]], cases: Iterable[Any]) -> dict[str, float]:
    """For work that cannot be repeated. The contenders take turns, ten cases at a time."""
    cases = list(cases)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for start in range(0, len(cases), 10):
        for name, run in contenders.items():
            times[name] += [seconds(run, case) for case in cases[start : start + 10]]
    return {name: statistics.median(values) for name, values in times.items()}


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def read(hits: Iterable[Any]) -> list[tuple[Any, ...]]:
    return [(hit.id, hit.text, hit.metadata) for hit in hits]


def beside_chroma(setting: Setting) -> None:
    chromadb = require("chromadb", "peers")
    client = chromadb.PersistentClient(
        setting.folder / "chroma", chromadb.Settings(anonymized_telemetry=False)
    )
    peer = client.create_collection(
        "peer", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
    )
    memory, embed, queries = setting.open("flymem"), setting.embedder, setting.queries
    memory.warm_up(wait=True)

    def peer_add(items: list[dict[str, Any]]) -> None:
        step = client.get_max_batch_size()
        for part in (items[start : start + step] for start in range(0, len(items), step)):
            texts = [one["text"] for one in part]
            fields = [{"speaker": o["speaker"], "session": o["session"], **o["metadata"]} for o in part]
            peer.add([one["id"] for one in part], embed(texts), fields, texts)

    def ours(query: str, **filters: Any) -> object:
        return read(memory.recall(query, K, **filters))

    def theirs(query: str, **filters: Any) -> object:
        return peer.query(embed([query]), n_results=K, **filters)

    def compare(name: str, our: Callable[[Any], object], their: Callable[[Any], object], cases: Any) -> None:
        rows.append((f"{name}, ms", *(1e3 * s for s in medians({"a": our, "b": their}, cases).values())))

    items, per = list(setting.items(setting.size)), 1e6 / setting.size
    bulk = seconds(memory.remember_many, items), seconds(peer_add, items)
    first = seconds(ours, queries[0]), seconds(theirs, queries[0])
    rows = [
        ("Bulk add, µs a memory", *(per * s for s in bulk)),
        ("Bulk add and the first recall, µs a memory", *(per * s for s in np.add(bulk, first))),
        (
            "Disk, bytes a memory",
            *(folder_bytes(setting.folder / n) / setting.size for n in ("flymem", "chroma")),
        ),
    ]
    compare("Recall", ours, theirs, queries)
    for name, groups in (("First filter on a key", [0]), ("Recall filtered to 1%", range(1, GROUPS))):
        compare(
            name,
            lambda group: ours(queries[group], where={"group": group}),
            lambda group: theirs(queries[group], where={"group": group}),
            groups,
        )
    singles = [item(setting.size + n, text) for n, text in enumerate(setting.extra[:200])]
    compare("One add", lambda one: memory.remember(**one), lambda one: peer_add([one]), singles)
    memory.close()
    header = [f"{setting.size:,} memories", "flymem", f"Chroma {chromadb.__version__}", "Chroma / flymem"]
    print_table(header, [(name, f"{a:,.2f}", f"{b:,.2f}", f"{b / a:.1f}x") for name, a, b in rows])


def text_to_hits(setting: Setting) -> None:
    model = require("sentence_transformers", "peers").SentenceTransformer(DEFAULT_MODEL, device="cpu")
    queries = setting.queries[:50]

    def row(count: int, path: Path) -> tuple[str, ...]:
        flat = require("faiss", "peers").IndexFlatIP(setting.vectors.shape[1])
        flat.add(setting.vectors[:count])

        def peer(query: str) -> list[str]:
            vector = model.encode([query], normalize_embeddings=True, show_progress_bar=False)
            return [setting.texts[found] for found in flat.search(vector, K)[1][0]]

        with Memory(path) as memory:
            runs = {
                "ours": lambda: [read(memory.recall(query, K)) for query in queries],
                "peer": lambda: [peer(query) for query in queries],
            }
            ours, theirs = (1e3 * best / len(queries) for best in best_seconds(runs).values())
        return f"{count:,}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"

    few = min(1000, setting.size)
    rows = [row(few, setting.filled("few", few)), row(setting.size, setting.path)]
    print_table(
        ["Text to hits, memories", "flymem, ms", "sentence-transformers + faiss Flat, ms", "Ratio"], rows
    )


def remember_elsewhere(path: Path, text: str, vector: Floats) -> None:
    with Memory(path, embedder=Precomputed([text], vector)) as memory:
        memory.remember(text, session="elsewhere")


def after_a_write(setting: Setting) -> None:
    spawn = multiprocessing.get_context("spawn")
    with (
        Memory(setting.path, embedder=setting.embedder) as memory,
        ProcessPoolExecutor(1, spawn) as elsewhere,
    ):

        def write_elsewhere(path: Path) -> Callable[[str], object]:
            return lambda t: elsewhere.submit(remember_elsewhere, path, t, setting.embedder([t])).result()

        # The writes to another store show what the pause alone costs, in caches gone cold.
        before: dict[str, Callable[[str], object]] = {
            "another recall": memory.recall,
            "a remember": lambda text: memory.remember(text, session="here"),
            "another process's remember": write_elsewhere(setting.path),
            "another process's remember in another store": write_elsewhere(setting.filled("unrelated", 1)),
        }
        times: dict[str, list[float]] = {name: [] for name in before}
        for n, (name, prepare) in enumerate([*before.items()] * 40):
            prepare(setting.extra[n])
            times[name].append(seconds(memory.recall, setting.queries[n]))
    rows = [(name, f"{1e3 * statistics.median(values):.2f}") for name, values in times.items()]
    print_table([f"A recall among {setting.size:,} memories, straight after", "ms"], rows)


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def one_at_a_time(setting: Setting) -> None:
    """Two stores with the same hits have the same recall, on any measure of it."""
    count = min(2000, setting.size)
    with setting.open("slow") as slow, setting.open("bulk") as bulk:
        bulk.remember_many(setting.items(count))
        for one in setting.items(count):
            slow.remember(**one)
            slow.recall(one["text"])
        pairs = zip(slow.recall_many(setting.queries, K), bulk.recall_many(setting.queries, K), strict=True)
    shared = np.mean([len({hit.id for hit in a} & {hit.id for hit in b}) / K for a, b in pairs])
    header = ["Memories, stored one at a time", "Share of the hits of a store filled in bulk"]
    print_table(header, [(f"{count:,}", f"{shared:.3f}")])


SECTIONS = {
    "chroma": beside_chroma,
    "text": text_to_hits,
    "fresh": after_a_write,
    "order": one_at_a_time,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a LongMemEval file")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--folder", type=Path, help="where to write, if the temporary folder is not on a disk"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        setting = Setting(options.data, options.size, Path(folder))
        for name in options.only:
            SECTIONS[name](setting)


if __name__ == "__main__":
    main()
