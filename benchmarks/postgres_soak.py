"""Workers write and recall on one PostgreSQL server, while they are killed and the server is restarted.

python -m benchmarks.postgres_soak [--workers 8] [--namespaces 1000] [--writes 20000] [--kills 40]

Three workers in four go through PgBouncer in transaction mode, which has fewer connections than there are
workers and is restarted too. Each also writes to a second store, in another schema, with the same namespaces.
"""

import argparse
import json
import multiprocessing
import random
import tempfile
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from itertools import count
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.postgres_server import Pooler, Server, throwaway_pooler, throwaway_server
from benchmarks.timing import print_table
from flymem import Memory
from flymem.arrays import Floats
from flymem.errors import StoreError
from flymem.memory import Record

BATCH = 10
WORDS = [f"word{n}" for n in range(50)]
QUERY = "word1 word2 word3"
NOW = "2030-01-01"
NEIGHBOUR = "neighbour"  # ends the second schema's name, and starts each of its texts
# By default PgBouncer waits 15 seconds after each restart of the server, in which nothing is tested.
POOLER_SETTINGS = {"default_pool_size": 2, "server_login_retry": 1}


@dataclass
class Outcome:
    acknowledged_writes: int = 0
    calls_that_raised: int = 0
    recalls: int = 0
    top_tens_compared_with_a_file: int = 0
    lost: int = 0
    done_twice: int = 0
    half_written_batches: int = 0
    forgotten_but_back: int = 0
    in_a_wrong_namespace: int = 0
    in_a_wrong_schema: int = 0
    top_tens_that_differ: int = 0


@cache
def direction(word: str) -> Floats:
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(64, np.float32)


def embed(texts: list[str]) -> Floats:
    return np.array([sum(map(direction, text.split())) for text in texts])


def top_ten(memory: Memory, namespace: str) -> list[list[Any]]:
    return [[hit.id, hit.text] for hit in memory.scope(namespace).recall(QUERY, now=NOW)]


class Worker:
    """Reports each write to a file of its own, once the call has returned."""

    def __init__(self, url: str, folder: Path, life: int) -> None:
        self.memory = Memory(url, embedder=embed)
        self.neighbour = Memory(f"{url}_{NEIGHBOUR}", embedder=embed)
        self.log = (folder / f"{life}.log").open("a", buffering=1)
        self.life, self.rng = life, random.Random(life)

    def report(self, *event: object) -> None:
        self.log.write(json.dumps(event) + "\n")

    def step(self, namespace: str, id: str) -> None:
        scope, action = self.memory.scope(namespace), self.rng.choice(["batch", "revise", "forget"])
        # Every text starts with its namespace. Generated ids would show a write that was done twice.
        texts = [" ".join([namespace, *self.rng.sample(WORDS, 4)]) for _ in range(BATCH)]
        note = scope.remember(texts[0], metadata={"call": id})
        self.report("wrote", namespace, note.id, 1)
        if action == "batch":
            parts = scope.remember_many({"text": text, "session": id} for text in texts)
            self.report("wrote", namespace, parts[0].id, 1)
        elif action == "revise":
            self.report("wrote", namespace, note.id, scope.revise(note.id, f"{texts[1]} again").version)
        else:
            self.report("forgetting", namespace, note.id, None)
            scope.forget(note.id)
            self.report("wrote", namespace, note.id, 0)
        aside = self.neighbour.scope(namespace).remember(f"{NEIGHBOUR} {QUERY}")
        self.report("wrote", f"{NEIGHBOUR}/{namespace}", aside.id, 1)
        self.report("recalled", sum(text.split()[0] != namespace for _, text in top_ten(scope, namespace)))


def started(url: str, folder: Path, life: int) -> Worker:
    """Opening fails at once while the server is down, or while the pooler still takes it to be."""
    for _ in range(50):
        with suppress(StoreError):
            return Worker(url, folder, life)
        time.sleep(0.1)
    return Worker(url, folder, life)


def work(url: str, folder: Path, life: int, namespaces: list[str]) -> None:
    worker = started(url, folder, life)
    worker.report("opened")
    for step in count():
        if (folder / "stop").exists():
            break
        try:
            worker.step(worker.rng.choice(namespaces), f"{life}/{step}")
        except StoreError:
            worker.report("raised")
    worker.report("stopped")
    while not (folder / "compare").exists():
        time.sleep(0.05)
    # From indexes that have followed the other workers' changes through the restarts.
    for namespace in namespaces:
        worker.report("top", namespace, top_ten(worker.memory, namespace))


def logged(folder: Path, kind: str) -> int:
    return sum(log.read_text().count(f'["{kind}"') for log in folder.glob("*.log"))


def disturb(
    server: Server, pooler: Pooler, schema: str, folder: Path, namespaces: list[str], size: argparse.Namespace
) -> None:
    lives, rng = count(), random.Random(0)

    def start() -> BaseProcess:
        life = next(lives)
        arguments = f"{(server if life % 4 == 2 else pooler).url}?schema={schema}", folder, life, namespaces
        process = multiprocessing.get_context("fork").Process(target=work, args=arguments, daemon=True)
        process.start()
        return process

    def wait_until(kind: str, times: int) -> None:
        while logged(folder, kind) < times:
            if not all(process.is_alive() for process in workers):
                raise RuntimeError("a worker failed")
            time.sleep(0.1)

    workers = [start() for _ in range(size.workers)]
    troubles = ["restart", "crash", "pooler", *["kill"] * size.kills]
    rng.shuffle(troubles)
    for done, trouble in enumerate(troubles, 1):
        wait_until("wrote", size.writes * done // (len(troubles) + 1))
        wait_until("opened", len(workers) + troubles[: done - 1].count("kill"))
        if trouble == "kill":
            # The first worker is spared, so that one lives through everything.
            victim = workers.pop(rng.randrange(1, len(workers)))
            victim.kill()
            victim.join()
            workers.append(start())
        elif trouble == "pooler":
            pooler.stop()
            pooler.start()
        else:
            server.stop(crash=trouble == "crash")
            server.start()
    wait_until("wrote", max(size.writes, logged(folder, "wrote") + size.workers))
    (folder / "stop").touch()
    wait_until("stopped", len(workers))
    (folder / "compare").touch()
    for process in workers:
        process.join()


def all_records(memory: Memory) -> list[Record]:
    return [record for name in memory.namespaces() for record in memory.scope(name).list()]


def audit(records: list[Record], asides: list[Record], events: list[list[Any]]) -> Outcome:
    """Holds what the two stores contain against what the workers reported."""
    found = {(record.namespace, record.id): record.version for record in records}
    found |= {(f"{NEIGHBOUR}/{aside.namespace}", aside.id): aside.version for aside in asides}
    promised = {(e[1], e[2]): e[3] for e in events if e[0] in ("wrote", "forgetting")}
    kinds = Counter(event[0] for event in events)
    calls = Counter(record.metadata["call"] for record in records if record.metadata)
    batches = Counter(record.session for record in records if record.session)
    outcome = Outcome(kinds["wrote"], kinds["raised"], kinds["recalled"], kinds["top"])
    outcome.lost = sum(found.get(key, 0) < version for key, version in promised.items() if version)
    outcome.done_twice = sum(n > 1 for n in calls.values()) + sum(n > BATCH for n in batches.values())
    outcome.half_written_batches = sum(n < BATCH for n in batches.values())
    outcome.forgotten_but_back = sum(key in found for key, version in promised.items() if version == 0)
    outcome.in_a_wrong_namespace = sum(record.text.split()[0] != record.namespace for record in records)
    outcome.in_a_wrong_namespace += sum(event[1] for event in events if event[0] == "recalled")
    outcome.in_a_wrong_schema = sum(record.text.startswith(NEIGHBOUR) for record in records)
    outcome.in_a_wrong_schema += sum(not aside.text.startswith(NEIGHBOUR) for aside in asides)
    return outcome


def run(server: Server, pooler: Pooler, schema: str, size: argparse.Namespace) -> Outcome:
    url = f"{server.url}?schema={schema}"
    namespaces = [f"user{n}" for n in range(size.namespaces)]
    with tempfile.TemporaryDirectory() as name, Memory(Path(name) / "copy.db", embedder=embed) as file:
        file.warm_up(wait=True)  # once, for all the forked workers
        disturb(server, pooler, schema, Path(name), namespaces, size)
        # A kill can cut the last line short.
        lines = (line for log in Path(name).glob("*.log") for line in log.read_text().split("\n")[:-1])
        events = [json.loads(line) for line in lines]
        with Memory(url, embedder=embed) as memory, Memory(f"{url}_{NEIGHBOUR}", embedder=embed) as neighbour:
            outcome = audit(all_records(memory), all_records(neighbour), events)
            file.ingest(memory.dump())
        expected = {namespace: top_ten(file, namespace) for namespace in namespaces}
    outcome.top_tens_that_differ = sum(e[2] != expected[e[1]] for e in events if e[0] == "top")
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"workers": 8, "namespaces": 1000, "writes": 20_000, "kills": 40}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    with throwaway_server() as server, throwaway_pooler(server, **POOLER_SETTINGS) as pooler:
        outcome = run(server, pooler, "soak", size)
    title = f"{size.workers} workers, {size.namespaces:,} namespaces, {size.kills} kills, 2 restarts, a crash"
    rows = [(name.replace("_", " ").capitalize(), f"{n:,}") for name, n in asdict(outcome).items()]
    print_table([title, "Count"], rows)


if __name__ == "__main__":
    main()
