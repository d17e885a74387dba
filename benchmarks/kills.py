"""Kill two writers with SIGKILL at random moments, and count what the store has lost.

Another thread of each writer's own process keeps reading the store through `sqlite3` and copying its folder.

python -m benchmarks.kills [--kills 200]
"""

import argparse
import multiprocessing
import random
import shutil
import sqlite3
import tempfile
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from flymem import Memory
from flymem.arrays import Floats

BATCH = 20
LONGEST_DELAY = 0.02


@dataclass
class Outcome:
    kills: int = 0
    acknowledged: int = 0
    lost: int = 0
    torn: int = 0
    resurrected: int = 0
    integrity: str = ""


def embed(texts: list[str]) -> Floats:
    """Next to free, so that the writer spends its life inside the store."""
    seeds = np.array([zlib.crc32(text.encode()) % 9973 for text in texts], np.float32)
    return np.cos(np.outer(seeds, np.arange(64, dtype=np.float32)))


def meddle(path: Path, rng: random.Random) -> None:
    """What a program's own dashboard or backup job does."""
    while True:
        time.sleep(rng.uniform(0, 0.003))
        with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as connection:
            connection.execute("SELECT count(*) FROM memories").fetchall()
            if rng.random() < 0.2:
                with closing(sqlite3.connect(":memory:")) as copy:
                    connection.backup(copy)
        with suppress(shutil.Error):
            shutil.copytree(path.parent, path.parent.with_name("copy"), dirs_exist_ok=True)


def write_until_killed(location: Path, life: int, pipe: Connection) -> None:
    """Reports each step once its call has returned. A forget is announced first, as it may not land."""
    rng = random.Random(life)
    memory = Memory(location, namespace=f"life-{life}", embedder=embed)
    threading.Thread(target=meddle, args=(location, random.Random(life)), daemon=True).start()
    for step in count():
        id = str(step)
        memory.remember(f"note {step} " * rng.randint(1, 50), id=id)
        pipe.send((id, 1))
        action = rng.choice(["batch", "revise", "forget"])
        if action == "batch":
            memory.remember_many(
                {"id": f"{id}/{n}", "text": f"part {n}", "session": id} for n in range(BATCH)
            )
            pipe.send((f"{id}/0", 1))
        elif action == "revise":
            pipe.send((id, memory.revise(id, "revised").version))
        else:
            pipe.send((id, None))
            memory.forget(id)
            pipe.send((id, 0))


def acknowledged_before_kill(location: Path, life: int) -> dict[str, int | None]:
    """The least version that each id must have: 0 if it is forgotten, and None if that is unknown."""
    context, rng = multiprocessing.get_context("fork"), random.Random(life)
    reports, pipe = context.Pipe(duplex=False)
    writer = context.Process(target=write_until_killed, args=(location, life, pipe))
    writer.start()
    pipe.close()
    # One kill in ten comes while the store is being created, or is recovering from the last one.
    versions = dict(reports.recv() for _ in range(rng.randint(1, 40) if life % 10 else 0))
    time.sleep(rng.uniform(0, LONGEST_DELAY))
    writer.kill()
    writer.join()
    if writer.exitcode != -9:
        raise RuntimeError("the writer failed before it was killed")
    while True:
        try:
            id, versions[id] = reports.recv()
        except EOFError:
            return versions


def audit(memory: Memory, promised: dict[str, int | None], outcome: Outcome) -> None:
    records = {record.id: record for record in memory.list()}
    found = {id: len(memory.history(id)) for id in promised}
    sizes = Counter(record.session for record in records.values() if record.session)
    outcome.acknowledged += sum(version is not None for version in promised.values())
    outcome.lost += sum(found[id] < version for id, version in promised.items() if version)
    outcome.resurrected += sum(id in records for id, version in promised.items() if version == 0)
    outcome.torn += sum(size != BATCH for size in sizes.values())
    outcome.lost += len(records.keys() - {hit.id for hit in memory.recall("note", k=len(records) + 1)})


def run(folder: Path, kills: int, seed: int) -> Outcome:
    location, lives = folder / "store" / "agent.db", range(seed * kills, (seed + 1) * kills)
    with Memory(embedder=embed) as rehearsal:
        rehearsal.warm_up(wait=True)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as killers:
        promises = list(killers.map(partial(acknowledged_before_kill, location), lives))
    outcome = Outcome(kills)
    # Each writer had to recover from another's death, and none may have harmed an earlier one's work.
    with Memory(location, embedder=embed) as memory:
        for life, promised in zip(lives, promises, strict=True):
            audit(memory.scope(f"life-{life}"), promised, outcome)
    with closing(sqlite3.connect(location)) as connection:
        [(outcome.integrity,)] = connection.execute("PRAGMA integrity_check(1)")
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        outcome = run(Path(folder), options.kills, options.seed)
    header = [
        "Kills",
        "Acknowledged writes",
        "Lost",
        "Half-written batches",
        "Forgotten but back",
        "`integrity_check`",
    ]
    print_table(header, [astuple(outcome)])


if __name__ == "__main__":
    main()
