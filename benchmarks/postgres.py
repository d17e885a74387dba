"""`Memory` on PostgreSQL beside pgvector's HNSW on the same server; through a pooler; its disk and RAM.

python -m benchmarks.postgres LONGMEMEVAL.json [--programs FOLDER_OF_PG_CTL] [--size 100000]
                              [--only pgvector pooler sizing] [--beside FOLDER_OF_ANOTHER_FLYMEM]

The server is thrown away afterwards, and embedding is left out.

`pgvector` needs that extension in the server. Both sides store an id, a text, a speaker, a session, a time
and metadata, commit durably, and return the texts. pgvector is loaded by binary COPY and indexed afterwards,
in RAM and on every core, with its default HNSW parameters. Its queries are prepared and binary, and use the
inner product, its fastest distance.

`pooler` times the same calls straight to the server and through PgBouncer in transaction mode, and those of
another checkout of flymem, if one is given. Each runs in a process of its own, and they take turns.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from psycopg.types.json import Jsonb

from benchmarks.postgres_caller import CALLS, Caller
from benchmarks.postgres_server import Server, throwaway_pooler, throwaway_server
from benchmarks.store import K, Setting, item, medians, resident_bytes, seconds
from benchmarks.timing import best_seconds, print_table
from flymem import Memory
from flymem.extras import require

SETTINGS = {
    "shared_buffers": "1GB",
    "maintenance_work_mem": "1GB",
    "max_wal_size": "4GB",
    "max_parallel_maintenance_workers": os.cpu_count(),
}
SECTIONS = ["pgvector", "pooler", "sizing"]
COLUMN_TYPES = {"vector": "Vector", "halfvec": "HalfVector"}


class Ours:
    def __init__(self, url: str, setting: Setting) -> None:
        self.memory = Memory(url, embedder=setting.embedder)
        self.memory.scope("empty").warm_up(wait=True)

    def add_all(self, items: list[dict[str, Any]]) -> None:
        self.memory.remember_many(items)

    def add(self, one: dict[str, Any]) -> None:
        self.memory.remember(**one)

    def recall(self, query: str) -> list[tuple[Any, ...]]:
        return [(hit.id, hit.text, hit.metadata) for hit in self.memory.recall(query, K)]

    def disk_bytes(self) -> int:
        return self.memory.stats().disk_bytes


class Pgvector:
    def __init__(self, url: str, setting: Setting, kind: str) -> None:
        self.embed, self.kind, self.table = setting.embedder, kind, f"peer_{kind}"
        self.as_vector = getattr(require("pgvector", "peers"), COLUMN_TYPES[kind])
        self.connection = psycopg.connect(url, autocommit=True, prepare_threshold=0)
        self.connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        require("pgvector.psycopg", "peers").register_vector(self.connection)
        self.cursor = self.connection.cursor(binary=True)
        self.cursor.execute(
            f"""CREATE TABLE {self.table} (id text, text text, speaker text, session text, at timestamptz,
                metadata jsonb, embedding {kind}({setting.vectors.shape[1]}))"""
        )
        self.nearest = f"SELECT id, text, metadata FROM {self.table} ORDER BY embedding <#> %b LIMIT {K}"

    def rows(self, items: list[dict[str, Any]]) -> list[tuple[Any, ...]]:
        now, vectors = datetime.now(UTC), map(self.as_vector, self.embed([o["text"] for o in items]))
        return [
            (o["id"], o["text"], o["speaker"], o["session"], now, Jsonb(o["metadata"]), vector)
            for o, vector in zip(items, vectors, strict=True)
        ]

    def add_all(self, items: list[dict[str, Any]]) -> None:
        with self.cursor.copy(f"COPY {self.table} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types([*["text"] * 4, "timestamptz", "jsonb", self.kind])
            for row in self.rows(items):
                copy.write_row(row)
        self.cursor.execute(f"ALTER TABLE {self.table} ADD PRIMARY KEY (id)")
        self.cursor.execute(f"ALTER TABLE {self.table} SET (parallel_workers = {os.cpu_count()})")
        self.cursor.execute(f"CREATE INDEX ON {self.table} USING hnsw (embedding {self.kind}_ip_ops)")

    def add(self, one: dict[str, Any]) -> None:
        self.cursor.execute(f"INSERT INTO {self.table} VALUES ({', '.join(['%b'] * 7)})", *self.rows([one]))

    def recall(self, query: str) -> list[tuple[Any, ...]]:
        vector = self.as_vector(self.embed.queries([query])[0])
        return self.cursor.execute(self.nearest, (vector,)).fetchall()

    def disk_bytes(self) -> int:
        return self.cursor.execute(f"SELECT pg_total_relation_size('{self.table}')").fetchall()[0][0]


def share_of_exact(store: Ours | Pgvector, setting: Setting) -> float:
    cosines = setting.embedder(setting.queries) @ setting.vectors.T
    exact = [{f"m{n}" for n in np.argpartition(-row, K)[:K]} for row in cosines]
    found = [{row[0] for row in store.recall(query)} for query in setting.queries]
    return float(np.mean([len(a & b) / K for a, b in zip(exact, found, strict=True)]))


def beside_pgvector(url: str, setting: Setting) -> None:
    stores: dict[str, Ours | Pgvector] = {"flymem": Ours(url, setting)}
    stores |= {f"pgvector, {kind}": Pgvector(url, setting, kind) for kind in COLUMN_TYPES}
    items, queries, size = list(setting.items(setting.size)), setting.queries, setting.size
    bulk = np.array([seconds(store.add_all, items) for store in stores.values()])
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
    first = np.array([seconds(store.recall, queries[0]) for store in stores.values()])
    recalls = {name: lambda store=store: list(map(store.recall, queries)) for name, store in stores.items()}
    costs = {
        "Bulk add, µs a memory": 1e6 * bulk / size,
        "Bulk add and the first recall, µs a memory": 1e6 * (bulk + first) / size,
        "A new worker's first recall, ms": 1e3 * first,
        "Recall, ms": [1e3 * best / len(queries) for best in best_seconds(recalls, 10).values()],
        "Disk, bytes a memory": [store.disk_bytes() / size for store in stores.values()],
    }
    shares = [f"{share_of_exact(store, setting):.3f}" for store in stores.values()]
    singles = [item(size + n, text) for n, text in enumerate(setting.extra[:200])]
    adds = medians({name: store.add for name, store in stores.items()}, singles)
    costs["One add, ms"] = [1e3 * median for median in adds.values()]
    rows = [
        (name, f"{ours:,.2f}", *(f"{peer:,.2f} ({peer / ours:.2f}x)" for peer in peers))
        for name, (ours, *peers) in costs.items()
    ]
    rows.append(("Share of the exact top 10 by cosine (flymem also ranks by other signals)", *shares))
    print_table([f"{size:,} memories", *stores], rows)


def through_a_pooler(server: Server, setting: Setting, other: Path | None) -> None:
    with throwaway_pooler(server) as pooler, ExitStack() as stack:
        routes = {"Direct": (server.url, None), "Through PgBouncer": (pooler.url, None)}
        routes |= {f"{other.name}, direct": (server.url, other)} if other else {}
        callers = {
            name: stack.enter_context(Caller(f"{url}?schema=route_{n}", setting, checkout))
            for n, (name, (url, checkout)) in enumerate(routes.items())
        }
        rows = []
        for label, (call, rounds) in CALLS.items():
            times = [[caller.seconds(call) for caller in callers.values()] for _ in range(rounds)]
            direct, *others = 1e3 * np.min(times, axis=0)
            rows.append((label, f"{direct:,.2f}", *(f"{ms:,.2f} ({ms / direct:.2f}x)" for ms in others)))
    print_table([f"{setting.size:,} memories", *callers], rows)


def sizing(url: str, setting: Setting) -> None:
    rows = []
    for each in (setting.size, 1000):
        place = f"{url}?schema=sizing_{len(rows)}"
        with Memory(place, embedder=setting.embedder) as memory:
            items = enumerate(setting.items(setting.size))
            memory.ingest(one | {"namespace": f"users/{n // each}"} for n, one in items)
            disk = memory.stats().disk_bytes
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            ram = fresh.submit(ram_to_serve_all, place).result()
        rows.append((f"{each:,}", f"{disk / setting.size:.0f}", f"{ram / setting.size:.0f}"))
    text = np.mean([len(text.encode()) for text in setting.texts])
    header = [f"Memories in a namespace (texts of {text:.0f} bytes)", "Disk, bytes each", "RAM, bytes each"]
    print_table(header, rows)


def ram_to_serve_all(url: str) -> int:
    with Memory(url) as memory:
        memory.scope("empty").warm_up(wait=True)
        start = resident_bytes("VmRSS")
        memory.recall("a quiet holiday", namespaces=memory.namespaces())
        return resident_bytes("VmRSS") - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a LongMemEval file")
    parser.add_argument("--programs", type=Path, help="the folder of pg_ctl, if it is not the usual one")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--beside", type=Path, help="another checkout of flymem, for `pooler`")
    options = parser.parse_args()
    setting = Setting(options.data, options.size, folder=Path())
    with throwaway_server(options.programs, **SETTINGS) as server:
        if "pgvector" in options.only:
            beside_pgvector(server.url, setting)
        if "pooler" in options.only:
            through_a_pooler(server, setting, options.beside)
        if "sizing" in options.only:
            sizing(server.url, setting)


if __name__ == "__main__":
    main()
