"""The store in one SQLite file, or in RAM."""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import apsw

from flymem.errors import DamageError, InputError, MismatchError, NotFoundError, StoreError
from flymem.files import write_whole
from flymem.notices import announce
from flymem.store.database import Connection
from flymem.store.pool import Pool, SoleConnection
from flymem.store.reader import Query
from flymem.store.schema import FORMAT, RESTORED, STEPS, check_format, migrate
from flymem.store.sqlite_connection import FileConnection, SQLiteConnection

APPLICATION_ID = int.from_bytes(b"FlyM")
ERASE_SECONDS = 5.0

_PRIVATE = 0o600  # SQLite gives the log and its index the mode of the database.
_LARGE_WAL_BYTES = 8 * 2**20
_IDENTITY = "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id"
_OTHER_TABLES = re.compile(r"no such (column|table)|has no column|has \d+ columns")
_FAILURES = (apsw.Error, UnicodeDecodeError)
_NO_ROOM = (apsw.SQLITE_IOERR_SHMSIZE, apsw.SQLITE_IOERR_WRITE, apsw.SQLITE_FULL)


class SQLite:
    remote = False

    def __init__(self, path: Path | None, *, create: bool) -> None:
        self.location = str(path or "RAM")
        self._path = path
        if path:
            _prepare(path, create)
        self._pool: Pool[SQLiteConnection] = (
            Pool(partial(self._connect, path)) if path else SoleConnection(SQLiteConnection)
        )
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
                connection.check_exists()
                return connection.execute(sql, parameters)
            finally:
                self._pool.give_back(connection)
        except _FAILURES as error:
            raise self._explained(error) from error

    @contextmanager
    def transaction(self, *, exclusive: bool = True, wait: bool = True) -> Iterator[Connection]:
        with self._connection() as connection:
            try:
                connection.check_files()
                connection.begin(wait=wait)
                yield connection
                connection.execute("COMMIT")
                connection.check_files()
            finally:
                if connection.driver.in_transaction:
                    connection.execute("ROLLBACK")
        self._shrink_wal()

    @contextmanager
    def snapshot(self) -> Iterator[Query]:
        with self._connection() as connection, connection.driver:
            connection.check_exists()
            with connection.streaming():
                yield connection.execute

    def backup(self, path: Path) -> None:
        if Path(f"{path.with_name(path.name.removesuffix('-shm').removesuffix('-wal'))}-wal").exists():
            raise InputError(
                f"{path} belongs to a store that is in use, or was not closed: name another file"
            )
        if path == self._path or (path.exists() and not path.is_file()):
            raise InputError(f"cannot back up to {path}: name a new file, or an earlier backup")
        try:
            with write_whole(path, binary=True) as draft, closing(apsw.Connection(draft.name)) as copy:
                os.chmod(draft.name, _PRIVATE)  # noqa: PTH101
                copy.pragma("journal_mode", "off")
                with self._connection() as source:
                    source.check_exists()
                    with copy.backup("main", source.driver, "main") as pages:
                        pages.step()
        except (OSError, apsw.Error, StoreError) as error:
            raise StoreError(f"cannot back up to {path}: {error}") from error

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

    def release_room(self) -> None:
        if self._path:
            self._truncate_wal(0)

    def stored_bytes(self) -> int:
        return int(self.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0])

    def disk_bytes(self) -> int:
        if not self._path:
            return 0
        files = (Path(f"{self._path}{suffix}") for suffix in ("", "-wal", "-shm"))
        return sum(file.stat().st_size for file in files if file.exists())

    def close(self) -> None:
        self._pool.close()

    def _open(self, create: bool) -> None:
        with self.snapshot() as query:
            found = self._format(query)
        if not found and not create:
            raise NotFoundError(f"{self.location} is empty, and not yet a flymem store")
        self._start_log()
        if found and self._path and found < FORMAT and not os.access(self._path, os.W_OK):
            self._read_a_copy()
        elif found < FORMAT:
            self._migrate()

    def _migrate(self) -> None:
        with self.transaction() as connection:
            found = self._format(connection.execute)
            if 0 < found < FORMAT:
                announce(f"upgrading the store to format {FORMAT}", on_a_store=True)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            migrate(found, STEPS, connection.execute)

    def _read_a_copy(self) -> None:
        """Migrate a copy in a nameless temporary file, since the store itself cannot be written."""
        copy = SoleConnection(partial(SQLiteConnection, ""))
        with closing(self._pool), self._connection() as source:
            self._pool = copy
            with self._connection() as own, own.driver.backup("main", source.driver, "main") as pages:
                pages.step()
        self._migrate()
        self.query("PRAGMA query_only = ON")

    def _connect(self, path: Path) -> FileConnection:
        try:
            return FileConnection(path)
        except FileNotFoundError as error:
            raise StoreError(f"{path} was deleted or moved while in use. Open the store again.") from error
        except OSError as error:
            raise StoreError(f"cannot open {path}: {error.strerror}") from error

    def _format(self, query: Query) -> int:
        """The store's format, which is 0 for an empty file."""
        [(application, tables)] = query(_IDENTITY, ())
        if application != APPLICATION_ID and (application or tables):
            raise MismatchError(f"{self.location} is another program's database, not a flymem store")
        formats = query("SELECT format FROM profile", ()) if tables else [(0,)]
        if len(formats) != 1 or not isinstance(found := formats[0][0], int):
            raise DamageError("its profile is missing")
        check_format(found, self.location)
        return found

    def _start_log(self) -> None:
        """A new file is not in WAL mode, and nor is a copy that `VACUUM INTO` made."""
        with self._connection() as connection:
            if not isinstance(connection, FileConnection) or connection.has_log:
                return
            with suppress(apsw.ReadOnlyError):
                connection.start_log()
        self._pool.give_back(self._pool.take(), broken=True)  # The next connection will hold the log.

    def _leave_untouched(self) -> None:
        """Closing would otherwise fold the file's pending log into it."""
        if Path(f"{self._path}-wal").exists() and Path(f"{self._path}-wal").stat().st_size:
            with suppress(StoreError), self._connection() as connection:
                connection.driver.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)

    def _shrink_wal(self) -> None:
        """Or a bulk write would take its room twice. It is committed even if this fails."""
        with suppress(StoreError, OSError):
            if self._path and Path(f"{self._path}-wal").stat().st_size > _LARGE_WAL_BYTES:
                self._truncate_wal(0)

    def _truncate_wal(self, seconds: float) -> bool:
        with self._connection() as connection:
            return connection.empty_log(seconds)

    @contextmanager
    def _connection(self) -> Iterator[SQLiteConnection]:
        pool = self._pool
        try:
            connection = pool.take()
            try:
                yield connection
            finally:
                pool.give_back(connection)
        except _FAILURES as error:
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> StoreError:
        if isinstance(error, apsw.NotADBError):
            return MismatchError(f"{self.location} is not a flymem store, nor any SQLite database")
        if isinstance(error, apsw.BusyError):
            return StoreError(f"{self.location} is locked by another writer")
        if isinstance(error, apsw.CorruptError | UnicodeDecodeError):
            return DamageError(f"{self.location}: {error}")
        if isinstance(error, apsw.SQLError) and _OTHER_TABLES.search(str(error)):
            return StoreError(f"{self.location}: {RESTORED} ({error})")
        if getattr(error, "extendedresult", None) in _NO_ROOM:
            return StoreError(
                f"{self.location}: {error}. Nothing was changed. If the disk is full, even `forget` needs "
                "room for its log: free some, or move the store with its -wal file to another disk."
            )
        return StoreError(f"{self.location}: {error}")


def _prepare(path: Path, create: bool) -> None:
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder; a store is a file, such as {path / 'agent.db'}")
        if not path.exists():
            if not create:
                raise NotFoundError(f"there is no store at {path}")
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                path.touch(_PRIVATE, exist_ok=False)
        elif path.stat().st_size == 1:  # SQLite takes one byte for an empty database.
            raise MismatchError(f"{path} is not a flymem store, nor any SQLite database")
    except OSError as error:
        raise StoreError(f"cannot open {path}: {error.strerror}") from error
