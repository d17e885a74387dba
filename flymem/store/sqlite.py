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

_SLICE_SECONDS = 0.1
_RETRY_SECONDS = 0.002
_LARGE_WAL_BYTES = 8 * 2**20
_SETTINGS = """
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8192; PRAGMA journal_size_limit = 4194304;
"""
_IDENTITY = "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id"


class _Connection:
    def __init__(self, path: Path | None) -> None:
        self.driver = apsw.Connection(str(path or ":memory:"))
        self._wait_for(BUSY_SECONDS)
        self.execute(_SETTINGS)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.driver.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.driver.executemany(sql, rows)

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        self.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({'?,' * columns.count(',')}?)", rows)

    def insist(self, step: Callable[[], object], seconds: float) -> None:
        """Try while the database is busy. Some steps ignore SQLite's own timeout, and none heeds Ctrl-C."""
        deadline = time.monotonic() + seconds
        self._wait_for(min(seconds, _SLICE_SECONDS))
        try:
            while True:
                try:
                    step()
                    return
                except apsw.BusyError:
                    if time.monotonic() >= deadline:
                        raise
                    time.sleep(_RETRY_SECONDS)
        finally:
            self._wait_for(BUSY_SECONDS)

    def close(self) -> None:
        self.driver.close()

    def _wait_for(self, seconds: float) -> None:
        self.driver.set_busy_timeout(int(seconds * 1000))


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
        except BaseException as error:
            if isinstance(error, MismatchError):
                self._leave_untouched()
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
        with self._connection() as connection:
            try:
                connection.insist(partial(connection.execute, "BEGIN IMMEDIATE"), BUSY_SECONDS if wait else 0)
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.driver.in_transaction:
                    connection.execute("ROLLBACK")
        self._shrink_wal()

    def mark_for_erasure(self, connection: Connection) -> None:
        """A token in the file's header, so that any process can finish what this one could not."""
        connection.execute(f"PRAGMA user_version = {1 + secrets.randbits(30)}")

    def erase(self, *, wait: bool) -> bool:
        """Deleted rows are zeroed in their pages, but older images of those pages stay in the WAL."""
        [(pending,)] = self.query("PRAGMA user_version")
        if not pending or not self._path:
            return True
        if not self._truncate_wal(ERASE_SECONDS if wait else 0):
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

    def _leave_untouched(self) -> None:
        """Closing would otherwise fold the file's pending log into it."""
        if Path(f"{self._path}-wal").exists() and Path(f"{self._path}-wal").stat().st_size:
            with suppress(StoreError), self._connection() as connection:
                connection.driver.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)

    def _is_blank(self, identity: list[tuple[Any, ...]]) -> bool:
        [(application, tables)] = identity
        if application != APPLICATION_ID and (application or tables):
            raise MismatchError(f"{self.location} is another program's database, not a flymem store")
        return not tables

    def _create(self) -> None:
        with self._connection() as first:
            first.insist(partial(first.execute, "PRAGMA journal_mode = WAL"), BUSY_SECONDS)
        with self.transaction() as connection:
            if self._is_blank(connection.execute(_IDENTITY)):
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                for statement in create_statements():
                    connection.execute(statement)

    def _shrink_wal(self) -> None:
        """Or a bulk write would take its room twice. It is committed even if this fails."""
        with suppress(StoreError, OSError):
            if self._path and Path(f"{self._path}-wal").stat().st_size > _LARGE_WAL_BYTES:
                self._truncate_wal(0)

    def _truncate_wal(self, seconds: float) -> bool:
        with self._connection() as connection, suppress(apsw.BusyError):
            checkpoint = partial(connection.driver.wal_checkpoint, "main", apsw.SQLITE_CHECKPOINT_TRUNCATE)
            connection.insist(checkpoint, seconds)
            return True
        return False

    @contextmanager
    def _connection(self) -> Iterator[_Connection]:
        try:
            connection = self._pool.take()
            try:
                yield connection
            finally:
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
        elif path.stat().st_size == 1:  # SQLite takes one byte for an empty database.
            raise MismatchError(f"{path} is not a flymem store, nor any SQLite database")
    except OSError as error:
        raise StoreError(f"cannot open {path}: {error.strerror}") from error
