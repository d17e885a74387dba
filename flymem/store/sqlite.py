"""The store in one SQLite file, or in RAM."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import apsw

from flymem.errors import MismatchError, NotFoundError, StoreError
from flymem.store.database import Connection
from flymem.store.pool import Pool, SoleConnection
from flymem.store.schema import check_format, create_statements

APPLICATION_ID = int.from_bytes(b"FlyM")
BUSY_SECONDS = 120.0
ERASE_SECONDS = 5.0

_RETRY_SECONDS = 0.01
_SETTINGS = """
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8192; PRAGMA journal_size_limit = 4194304;
"""
_IDENTITY = "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id"


class _Connection:
    def __init__(self, path: Path | None) -> None:
        self.driver = apsw.Connection(str(path or ":memory:"))
        self.wait_for(BUSY_SECONDS)
        self.execute(_SETTINGS)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.driver.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.driver.executemany(sql, rows)

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        self.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({'?,' * columns.count(',')}?)", rows)

    def wait_for(self, seconds: float) -> None:
        self.driver.set_busy_timeout(int(seconds * 1000))

    def close(self) -> None:
        self.driver.close()


class SQLite:
    remote = False

    def __init__(self, path: Path | None, *, create: bool) -> None:
        self.location = str(path or "RAM")
        self._path = path
        if path:
            _prepare(path, create)
        connect = partial(_Connection, path)
        self._pool: Pool[_Connection] = Pool(connect) if path else SoleConnection(connect)
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        # Spelled out, because `_connection` would add microseconds to every recall.
        try:
            connection = self._pool.take()
            try:
                return connection.execute(sql, parameters)
            finally:
                self._pool.give_back(connection)
        except apsw.Error as error:
            raise self._explained(error) from error

    @contextmanager
    def transaction(self, *, exclusive: bool = True, wait: bool = True) -> Iterator[Connection]:
        with self._connection(BUSY_SECONDS if wait else 0) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.driver.in_transaction:
                    connection.execute("ROLLBACK")

    def mark_for_erasure(self, connection: Connection) -> None:
        """A token in the file's header, so that any process can finish what this one could not."""
        connection.execute(f"PRAGMA user_version = {1 + secrets.randbits(30)}")

    def erase(self, *, wait: bool) -> bool:
        """Deleted rows are zeroed in their pages, but older images of those pages stay in the WAL."""
        [(pending,)] = self.query("PRAGMA user_version")
        if not pending or not self._path:
            return True
        if not self._retried(self._truncate_wal, ERASE_SECONDS if wait else 0):
            return False
        with suppress(StoreError), self.transaction(wait=False) as connection:
            # Left set, the mark only costs another checkpoint.
            if connection.execute("PRAGMA user_version") == [(pending,)]:
                connection.execute("PRAGMA user_version = 0")
        return True

    def disk_bytes(self) -> int:
        if not self._path:
            return 0
        files = (Path(f"{self._path}{suffix}") for suffix in ("", "-wal", "-shm"))
        return sum(file.stat().st_size for file in files if file.exists())

    def close(self) -> None:
        self._pool.close()

    def _open(self, create: bool) -> None:
        if self._is_blank(self.query(_IDENTITY)):
            if not create:
                raise NotFoundError(f"{self.location} is empty, and not yet a flymem store")
            self._create()
        check_format(self.query("SELECT format FROM profile")[0][0], self.location)

    def _is_blank(self, identity: list[tuple[Any, ...]]) -> bool:
        [(application, tables)] = identity
        if application != APPLICATION_ID and (application or tables):
            raise MismatchError(f"{self.location} is another program's database, not a flymem store")
        return not tables

    def _create(self) -> None:
        if not self._retried(self._switch_to_wal, BUSY_SECONDS):
            raise self._explained(apsw.BusyError())
        with self.transaction() as connection:
            if self._is_blank(connection.execute(_IDENTITY)):
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                for statement in create_statements("BLOB", "WITHOUT ROWID"):
                    connection.execute(statement)

    @staticmethod
    def _switch_to_wal(connection: _Connection) -> None:
        connection.execute("PRAGMA journal_mode = WAL")

    @staticmethod
    def _truncate_wal(connection: _Connection) -> None:
        connection.driver.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def _retried(self, step: Callable[[_Connection], None], seconds: float) -> bool:
        """For the steps that can report "busy" at once, whatever the timeout."""
        deadline = time.monotonic() + seconds
        while True:
            with self._connection(min(seconds, 0.5)) as connection, suppress(apsw.BusyError):
                step(connection)
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_RETRY_SECONDS)

    @contextmanager
    def _connection(self, patience: float) -> Iterator[_Connection]:
        try:
            connection = self._pool.take()
            try:
                connection.wait_for(patience)
                yield connection
            finally:
                connection.wait_for(BUSY_SECONDS)
                self._pool.give_back(connection)
        except apsw.Error as error:
            raise self._explained(error) from error

    def _explained(self, error: apsw.Error) -> StoreError:
        if isinstance(error, apsw.NotADBError):
            return MismatchError(f"{self.location} is not a flymem store, nor any SQLite database")
        if isinstance(error, apsw.BusyError):
            return StoreError(f"{self.location} is locked by another writer")
        return StoreError(f"{self.location}: {error}")


def _prepare(path: Path, create: bool) -> None:
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder; a store is a file, such as {path / 'agent.db'}")
        if not path.exists():
            if not create:
                raise NotFoundError(f"there is no store at {path}")
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"cannot open {path}: {error.strerror}") from error
