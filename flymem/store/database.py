"""All that differs between databases. The SQL above it is shared, and marks parameters with `?`."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from flymem.store.reader import Query


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        """Add rows by the fastest way that the database has."""


class Database(Protocol):
    """Safe across threads and forks. Every failure of the driver is raised as a `StoreError`."""

    location: str  # fit to show: it holds no password
    remote: bool  # whether a query costs a round trip, so that it pays to guess that nothing has changed

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run one statement that only reads."""

    def transaction(self, *, exclusive: bool, wait: bool) -> AbstractContextManager[Connection]:
        """Commit durably, or roll back on an exception.

        An exclusive transaction overlaps no other. Without `wait`, a busy database is an error.
        """

    def snapshot(self) -> AbstractContextManager[Query]:
        """Queries that all see the same commits. It holds up no writer."""

    def backup(self, path: Path) -> None:
        """Write a copy of one moment to a file that only its owner can read."""

    def mark_for_erasure(self, connection: Connection) -> None:
        """Record, in the transaction that deletes text, that `erase` has work to do."""

    def erase(self, *, wait: bool) -> bool:
        """Remove the copies of deleted text that the database still has. False if that was blocked."""

    def release_room(self) -> None:
        """After bulk work, give back the room that it took only for a while, if that can be done at once."""

    def disk_bytes(self) -> int: ...

    def stored_bytes(self) -> int:
        """The size of the data, on disk or in RAM, without any log."""

    def close(self) -> None: ...
