"""One connection to SQLite, and its hold on the store's three files."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import apsw

from flymem.errors import StoreError
from flymem.store import locks

BUSY_SECONDS = 120.0

_SLICE_SECONDS = 0.1
_RETRY_SECONDS = 0.002
_CACHE = "PRAGMA cache_size = -8192"
_SETTINGS = f"""
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
    {_CACHE}; PRAGMA journal_size_limit = 4194304; PRAGMA cell_size_check = ON;
"""
# Bytes of the database file. Any SQLite must lock the first 510 alone before it deletes the log.
_IN_USE = range(0x40000002, 0x40000201)
_IN_USE_BY_FLYMEM = _IN_USE[-1:]
_DOOR = range(0x40000202, 0x40000203)  # held while a connection opens or closes
_ANYWHERE = range(2**62)
_WAL_MODE_BYTE = 18


class SQLiteConnection:
    """To a database in RAM."""

    def __init__(self, name: str = ":memory:") -> None:
        self.driver = apsw.Connection(name, flags=apsw.SQLITE_OPEN_READWRITE)
        try:
            self._wait_for(BUSY_SECONDS)
            self.execute(_SETTINGS)
        except BaseException:
            self.driver.close()
            raise

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.driver.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.driver.executemany(sql, rows)

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        self.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({'?,' * columns.count(',')}?)", rows)

    def begin(self, *, wait: bool) -> None:
        self.insist(partial(self.execute, "BEGIN IMMEDIATE"), BUSY_SECONDS if wait else 0)

    def start_log(self) -> None:
        self.insist(partial(self.execute, "PRAGMA journal_mode = WAL"), BUSY_SECONDS)

    def empty_log(self, seconds: float) -> bool:
        """Move the log's pages into the database and truncate it. False if someone was in the way."""
        with suppress(apsw.BusyError):
            self.insist(partial(self.driver.wal_checkpoint, "main", apsw.SQLITE_CHECKPOINT_TRUNCATE), seconds)
            return True
        return False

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

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """For reading much once, which would only fill the cache."""
        self.execute("PRAGMA cache_size = -256")
        try:
            yield
        finally:
            self.execute(_CACHE)

    def check_exists(self) -> None:
        """Raise if the database has been deleted or replaced. It is cheap enough for every query."""

    def check_files(self) -> None:
        """Raise if the database or a file beside it is no longer the one that is open."""

    def close(self) -> None:
        self.driver.close()

    def _wait_for(self, seconds: float) -> None:
        self.driver.set_busy_timeout(int(seconds * 1000))


class FileConnection(SQLiteConnection):
    """To a file. While it is open, nobody's SQLite deletes the log, and none pairs it with another file.

    It locks the log at the database's inode number, which tells whose log that is.
    """

    def __init__(self, path: Path) -> None:
        self._names = [f"{path}{suffix}" for suffix in ("", "-wal", "-shm")]
        self._writable = os.access(path, os.W_OK)
        with ExitStack() as files:
            self._file = files.enter_context(path.open("r+b" if self._writable else "rb", buffering=0))
            self._inodes = [os.fstat(self._file.fileno()).st_ino]
            self._has_locks = locks.available(self._file.fileno())
            if self._has_locks:
                self._connect_under_locks(files)
            else:
                super().__init__(str(path))
                self.has_log = self.execute("PRAGMA journal_mode") == [("wal",)]
            self._files = files.pop_all()

    def check_exists(self) -> None:
        if not os.fstat(self._file.fileno()).st_nlink:
            self.check_files()

    def check_files(self) -> None:
        if lost := self._lost_file():
            self._save_log()
            raise StoreError(f"{lost} was deleted, moved or replaced while in use. Open the store again.")

    def close(self) -> None:
        with self._files, closing(self.driver):
            if self._lost_file():
                self._save_log()
            if self._has_locks:
                # If the door stays shut, the lock stays too, and the log is left for the next user.
                with suppress(apsw.BusyError):
                    self._take_door()
                    locks.unlock(self._file.fileno(), _IN_USE)

    def __del__(self) -> None:
        """A program that never closes its store must still leave one whole file, and no log beside it."""
        if hasattr(self, "_files") and not self._file.closed:
            self.close()

    def _connect_under_locks(self, files: ExitStack) -> None:
        descriptor, tag = self._file.fileno(), self._inodes[0] % len(_ANYWHERE)
        self._take_door()
        locks.convert_log_locks()
        self._check_log_is_ours(tag)
        # Outside WAL mode there is no log, and the lock would stop every write.
        self.has_log = os.pread(descriptor, 1, _WAL_MODE_BYTE) == b"\2"
        if self.has_log:
            locks.lock(descriptor, _IN_USE, seconds=BUSY_SECONDS)
        super().__init__(self._names[0])
        if self.has_log:
            self._inodes += [Path(name).stat().st_ino for name in self._names[1:]]
            log = files.enter_context(Path(self._names[1]).open("rb", buffering=0))  # noqa: SIM115
            locks.lock(log.fileno(), range(tag, tag + 1))
        locks.unlock(descriptor, _DOOR)

    def _lost_file(self) -> str | None:
        for name, inode in zip(self._names, self._inodes, strict=False):
            try:
                if os.stat(name).st_ino != inode:  # noqa: PTH116
                    return name
            except (FileNotFoundError, NotADirectoryError):
                return name
        return None

    def _save_log(self) -> None:
        """Put what the log holds into its own database, or it would be lost, or be applied to another."""
        with suppress(apsw.Error):
            self.empty_log(_SLICE_SECONDS)

    def _check_log_is_ours(self, tag: int) -> None:
        _, log, index = map(Path, self._names)
        owner = None
        with suppress(FileNotFoundError), log.open("rb") as file:
            owner = locks.locked_byte(file.fileno(), _ANYWHERE)
        if owner not in (None, tag):
            # It serves the file that this one has replaced, whose users keep it open.
            log.unlink()
            index.unlink(missing_ok=True)
        elif locks.locked_byte(self._file.fileno(), _IN_USE_BY_FLYMEM) and not (owner and index.exists()):
            raise StoreError(
                f"{log} or {index.name} was deleted, or the store was moved, while a program has it open. "
                "Close that program first: it holds the latest writes."
            )

    def _take_door(self) -> None:
        locks.lock(self._file.fileno(), _DOOR, exclusive=self._writable, seconds=BUSY_SECONDS)
