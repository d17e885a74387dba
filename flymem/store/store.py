"""The store as `Memory` sees it, over any `Database`."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flymem.store.database import Database
from flymem.store.reader import Query, Reader
from flymem.store.rows import Profile
from flymem.store.schema import LIVE, MAX_NAME_CHARS
from flymem.store.writer import Transaction


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    def reader(self, namespace: str) -> Reader:
        return Reader(self.database.query, namespace)

    @contextmanager
    def snapshot(self, now: int, namespaces: Sequence[str] | None) -> Iterator[list[Reader]]:
        """Readers of these namespaces, or of all, that see the store as it was at one moment."""
        with self.database.snapshot() as query:
            yield [Reader(query, name) for name in (_live(query, now) if namespaces is None else namespaces)]

    @contextmanager
    def write(self, *, exclusive: bool = False, wait: bool = True) -> Iterator[Transaction]:
        """All or nothing, and durable once the block has ended."""
        with self.database.transaction(exclusive=exclusive, wait=wait) as connection:
            transaction = Transaction(connection, self.database.location)
            yield transaction
            if transaction.finish():
                self.database.mark_for_erasure(connection)

    def epoch(self) -> int:
        return self.reader("").epoch()

    def profile(self) -> Profile:
        return self.reader("").profile()

    def namespaces(self, now: int, prefix: str = "") -> list[str]:
        """Those with a live memory, sorted."""
        # No name holds a NUL, and PostgreSQL would refuse to look.
        return [] if "\0" in prefix else _live(self.database.query, now, prefix)

    def code_bytes(self) -> int:
        return int(self.database.query("SELECT sum(length(codes)) FROM memories")[0][0] or 0)

    def expired(self, now: int) -> dict[str, list[int]]:
        """The keys of expired memories, by namespace."""
        keys = defaultdict(list)
        for name, key in self.database.query(
            "SELECT namespace, key FROM memories WHERE expires <= ?", (now,)
        ):
            keys[name].append(key)
        return keys


def _live(query: Query, now: int, prefix: str = "") -> list[str]:
    found = query(
        f"""SELECT namespace FROM namespaces AS n WHERE namespace BETWEEN ? AND ?
            AND EXISTS (SELECT 1 FROM memories WHERE namespace = n.namespace AND {LIVE})""",
        (prefix, prefix.ljust(MAX_NAME_CHARS, chr(sys.maxunicode)), now),
    )
    return sorted(name for (name,) in found)
