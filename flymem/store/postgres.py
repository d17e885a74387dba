"""The store in one schema of a PostgreSQL database.

Writers lock their namespace's row in `namespaces`, and share a lock on `profile`, which a change of
embedder or code takes alone. Readers take neither.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import psycopg

from flymem.errors import MismatchError, NotFoundError, StoreError
from flymem.store.database import Connection
from flymem.store.pool import Pool
from flymem.store.postgres_connection import PostgresConnection
from flymem.store.postgres_schema import CREATE, MARKER
from flymem.store.postgres_url import parse_url
from flymem.store.schema import check_format

T = TypeVar("T")

RECONNECT_SECONDS = 15.0

_RETRY_SECONDS = 0.05
_NOT_WRITTEN = ". Nothing was written."
_UNKNOWN = ". It may have been done; with the same ids it is safe to repeat."
_IN_SCHEMA = "FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ?"


class Postgres:
    remote = True

    def __init__(self, url: str, *, create: bool) -> None:
        self._address = parse_url(url)
        self.location = self._address.shown
        self._give_up_at: float | None = 0.0  # None while the server is up; a wrong URL fails at once
        self._pool = Pool(self._connect)
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        connection, rows = self._started(lambda connection: connection.execute(sql, parameters))
        self._pool.give_back(connection)
        return rows

    @contextmanager
    def transaction(self, *, exclusive: bool, wait: bool) -> Iterator[Connection]:
        patience = "" if wait else "SET LOCAL lock_timeout = 1;"
        lock = f"LOCK profile IN {'EXCLUSIVE' if exclusive else 'ROW SHARE'} MODE"
        with self._transaction(patience + lock) as connection:
            yield connection

    def mark_for_erasure(self, connection: Connection) -> None:
        """Deleted rows are the server's to vacuum."""

    def erase(self, *, wait: bool) -> bool:
        return True

    def disk_bytes(self) -> int:
        sql = f"SELECT sum(pg_total_relation_size(pg_class.oid))::int8 {_IN_SCHEMA} AND relkind = 'r'"
        return int(self.query(sql, (self._address.schema,))[0][0])

    def close(self) -> None:
        self._pool.close()

    def _open(self, create: bool) -> None:
        if self._is_blank(self.query):
            if not create:
                raise NotFoundError(f"there is no store at {self.location}")
            self._create()
        check_format(self.query("SELECT format FROM profile")[0][0], self.location)

    def _is_blank(self, query: Callable[[str, Sequence[Any]], list[tuple[Any, ...]]]) -> bool:
        found = query(f"SELECT relname::text {_IN_SCHEMA}", (self._address.schema,))
        if found and (MARKER,) not in found:
            raise MismatchError(
                f"The schema {self._address.schema!r} of {self.location} holds another program's tables, "
                "not a flymem store. Name an empty or new one with ?schema=NAME."
            )
        return not found

    def _create(self) -> None:
        schema = self._address.schema
        with self._transaction(f"SELECT pg_advisory_xact_lock(hashtext('flymem {schema}'))") as connection:
            if not self._is_blank(connection.execute):
                return
            if (encoding := connection.script("SHOW server_encoding")) not in (b"UTF8", b"SQL_ASCII"):
                found = (encoding or b"").decode()
                raise MismatchError(f"{self.location} has the encoding {found}, and a store needs UTF8")
            # IF NOT EXISTS would ask for the right to create schemas even where there is no need to.
            if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (schema,)):
                connection.script(f'CREATE SCHEMA "{schema}"')
            connection.script(CREATE)

    @contextmanager
    def _transaction(self, first: str) -> Iterator[PostgresConnection]:
        """Never tried twice, so that it cannot be done twice."""
        begin = f"BEGIN; {first}; SELECT pg_current_xact_id()"
        connection, id = self._started(lambda connection: connection.script(begin))
        committing = False
        try:
            yield connection
            committing = True
            connection.script("COMMIT")
            return
        except psycopg.Error as error:
            if not (committing and connection.lost):
                raise self._explained(error, _NOT_WRITTEN) from None
        except Exception:
            with suppress(psycopg.Error):
                connection.script("ROLLBACK")
            raise
        finally:
            self._release(connection)
        committed = self._committed(int(id or 0), connection.server_run)
        if not committed:
            outcome = _UNKNOWN if committed is None else _NOT_WRITTEN
            raise StoreError(f"{self.location}: the connection was lost during a write{outcome}")

    def _committed(self, id: int, server_run: bytes | None) -> bool | None:
        """What became of a transaction whose COMMIT got no answer. None if that cannot be learned."""
        sql = f"SELECT pg_xact_status('{id}')"
        deadline = time.monotonic() + RECONNECT_SECONDS
        with suppress(StoreError):
            while time.monotonic() < deadline:
                connection, status = self._started(lambda connection: connection.script(sql))
                self._release(connection)
                if status == b"aborted":
                    return False
                if status == b"committed":
                    # After a crash, the id of a transaction that never reached the disk can go to another.
                    return True if connection.server_run == server_run else None
                time.sleep(_RETRY_SECONDS)
        return None

    def _started(self, step: Callable[[PostgresConnection], T]) -> tuple[PostgresConnection, T]:
        """A connection on which `step` has run. A step is repeated if its connection turns out to be dead."""
        deadline = None
        while True:
            connection = self._pool.take()
            try:
                return connection, step(connection)
            except BaseException as error:
                lost = connection.lost
                self._release(connection)
                if not isinstance(error, psycopg.Error):
                    raise
                deadline = deadline or time.monotonic() + RECONNECT_SECONDS
                if not lost or time.monotonic() > deadline:
                    raise self._explained(error) from None

    def _release(self, connection: PostgresConnection) -> None:
        """Closing a connection rolls back what it has begun."""
        self._pool.give_back(connection, broken=not connection.idle)

    def _connect(self) -> PostgresConnection:
        """Waits out a restart. Once an outage is longer than that, calls fail at once until it ends."""
        while True:
            try:
                connection = PostgresConnection(self._address)
            except psycopg.Error as error:
                failure = self._explained(error)
            else:
                self._give_up_at = None
                return connection
            if self._give_up_at is None:
                self._give_up_at = time.monotonic() + RECONNECT_SECONDS
            if time.monotonic() >= (self._give_up_at or 0):
                # Outside the handler, because the driver's error carries the password in an attribute.
                raise failure
            time.sleep(_RETRY_SECONDS)

    def _explained(self, error: psycopg.Error, outcome: str = "") -> StoreError:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return StoreError(f"{self.location} is locked by another writer{outcome}")
        cause = " ".join((error.diag.message_primary or str(error)).split())
        return StoreError(f"{self.location}: {cause.removesuffix('.')}{outcome}")
