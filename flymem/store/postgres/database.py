"""The store in one schema of a PostgreSQL database.

Writers lock their namespace's row in `namespaces`, and share a lock on `profile`, which a change of
embedder or code takes alone. Readers take neither.
"""

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg import errors

from flymem.errors import InputError, MismatchError, NotFoundError, StoreError
from flymem.notices import announce
from flymem.store.database import Connection
from flymem.store.pool import WAIT_SECONDS, BoundedPool
from flymem.store.postgres.connection import PostgresConnection, settings
from flymem.store.postgres.schema import MARKER, TABLES, sharing, steps
from flymem.store.postgres.url import parse_url
from flymem.store.reader import Query
from flymem.store.schema import FORMAT, RESTORED, check_format, migrate

T = TypeVar("T")

RECONNECT_SECONDS = 30.0  # PgBouncer by default leaves a server alone for 15 after it failed to reach it.
UPGRADE_WAIT_SECONDS = 10

_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 1.0
_NOT_WRITTEN = ". Nothing was written."
_UNKNOWN = ". It may have been done; with the same ids it is safe to repeat."
# libpq gives no code for a refused connection, only the words of the server or of PgBouncer.
_FULL = re.compile("too many (clients|connections)|connection slots are reserved|no more connections allowed")
_IN_SCHEMA = "FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ?"

# A transaction that spans calls may pause, as for an embedder, but must let go if its client has vanished or
# frozen. PostgreSQL 17 added transaction_timeout.
_PAUSES = """
    SET LOCAL idle_in_transaction_session_timeout = '10min'; SET LOCAL tcp_keepalives_idle = 30;
    SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3;
    SELECT set_config('transaction_timeout', '0', true)
        WHERE current_setting('transaction_timeout', true) <> '0';
"""
_DURABLE = """
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
"""
_SERVER_START = "extract(epoch FROM pg_postmaster_start_time())::numeric"
_IDENTITY = f"SELECT pg_current_xact_id()::text, {_SERVER_START}, extract(epoch FROM now())::numeric"
# A restart or a failover changes the server's start, and recovery from a crash resets its statistics.
_FATE = f"""SELECT pg_xact_status(?::xid8), {_SERVER_START} = ?
            AND coalesce(extract(epoch FROM stats_reset) < ?, true) FROM pg_stat_bgwriter"""


class Postgres:
    remote = True

    def __init__(self, url: str, *, create: bool) -> None:
        address = parse_url(url)
        self.location, self._schema = address.shown, address.schema
        self._down_since = -math.inf  # Infinite while the server is up. A wrong URL fails at once.
        self._pool = BoundedPool(partial(PostgresConnection, address), address.pool_size)
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        connection, rows = self._started(lambda connection: connection.read(sql, parameters))
        self._pool.give_back(connection)
        return rows

    @contextmanager
    def transaction(self, *, exclusive: bool, wait: bool) -> Iterator[Connection]:
        patience = "" if wait else "SET LOCAL lock_timeout = 1;"
        lock = f'LOCK "{self._schema}".profile IN {"EXCLUSIVE" if exclusive else "ROW SHARE"} MODE'
        with self._transaction(patience + lock) as connection:
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[Query]:
        begin = f"BEGIN; {settings('REPEATABLE READ, READ ONLY')} {_PAUSES}"
        connection, _ = self._started(lambda connection: connection.script(begin))
        try:
            yield connection.execute
        except psycopg.Error as error:
            raise self._explained(error) from None
        finally:
            with suppress(psycopg.Error):
                connection.script("ROLLBACK")
            self._release(connection)

    def backup(self, path: Path) -> None:
        raise InputError(
            f"backup copies a store that is a file, and {self.location} is on a server. Run "
            f"`pg_dump --schema={self._schema}` for a copy with its codes, or `flymem dump` for the memories."
        )

    def mark_for_erasure(self, connection: Connection) -> None:
        """Deleted rows are the server's to vacuum."""

    def erase(self, *, wait: bool) -> bool:
        return True

    def release_room(self) -> None:
        """The server sees to its own log."""

    def disk_bytes(self) -> int:
        sql = f"SELECT sum(pg_total_relation_size(pg_class.oid))::int8 {_IN_SCHEMA} AND relkind = 'r'"
        return int(self.query(sql, (self._schema,))[0][0] or 0)

    stored_bytes = disk_bytes

    def close(self) -> None:
        self._pool.close()

    def _open(self, create: bool) -> None:
        found = self._format(self.query)
        if not found and not create:
            raise NotFoundError(f"there is no store at {self.location}")
        if found == FORMAT:
            return
        if found:
            announce(f"upgrading the store to format {FORMAT}", on_a_store=True)
        try:
            self._migrate()
        except StoreError as error:
            if not found or isinstance(error, MismatchError):
                raise
            raise StoreError(
                f"{error} The store is of format {found}, and this release needs format {FORMAT}. "
                "Open it once on the primary server, as the role that owns it, which upgrades it."
            ) from None

    def _format(self, query: Query) -> int:
        """The store's format, which is 0 for an empty or missing schema."""
        tables = query(f"SELECT relname::text {_IN_SCHEMA}", (self._schema,))
        if tables and (MARKER,) not in tables:
            raise MismatchError(
                f"The schema {self._schema!r} of {self.location} holds another program's tables, "
                "not a flymem store. Name an empty or new one with ?schema=NAME."
            )
        found: int = query("SELECT format FROM profile", ())[0][0] if tables else 0
        check_format(found, self.location)
        return found

    def _migrate(self) -> None:
        schema = self._schema
        with self._transaction(f"SELECT pg_advisory_xact_lock(hashtext('flymem {schema}'))") as connection:
            [(encoding,)] = connection.script("SHOW server_encoding")
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise MismatchError(f"{self.location} has the encoding {encoding}, and a store needs UTF8")
            # IF NOT EXISTS would ask for the right to create schemas even where there is no need to.
            if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (schema,)):
                connection.script(f'CREATE SCHEMA "{schema}"')
            if 0 < (found := self._format(connection.execute)) < FORMAT:
                self._upgrade(connection, found)
            else:
                migrate(found, steps(schema), connection.script, f'"{schema}".')

    def _upgrade(self, connection: PostgresConnection, found: int) -> None:
        """Migrate a store that others may be using, and leave it open to the same roles."""
        schema = self._schema
        # While this waits, as behind pg_dump, all others wait behind it. Writers lock in the same order.
        connection.script(f"""SET LOCAL lock_timeout = '{UPGRADE_WAIT_SECONDS}s';
            LOCK "{schema}".profile IN EXCLUSIVE MODE; LOCK "{schema}".memories""")
        before = {name for (name,) in connection.execute(f"SELECT relname::text {_IN_SCHEMA}", (schema,))}
        migrate(found, steps(schema), connection.script, f'"{schema}".')
        if new := set(TABLES) - before:
            connection.script(";".join(step for (step,) in connection.script(sharing(schema, new))))

    @contextmanager
    def _transaction(self, first: str) -> Iterator[PostgresConnection]:
        """A write that starts with the statement `first`. It is never tried twice, so never done twice."""
        begin = f"BEGIN; {settings()} {_PAUSES} {_DURABLE} {first}; {_IDENTITY}"
        connection, [identity] = self._started(lambda connection: connection.script(begin))
        committing = False
        try:
            yield connection
            committing = True
            connection.script("COMMIT")
            return
        except psycopg.Error as error:
            failure, in_doubt = self._explained(error, _NOT_WRITTEN), committing and connection.lost
        except Exception:
            with suppress(psycopg.Error):
                connection.script("ROLLBACK")
            raise
        finally:
            self._release(connection)
        if not in_doubt:
            raise failure
        committed = self._committed(identity)
        if not committed:
            outcome = _UNKNOWN if committed is None else _NOT_WRITTEN
            raise StoreError(f"{self.location}: the connection was lost during a write{outcome}")

    def _committed(self, identity: tuple[Any, ...]) -> bool | None:
        """What became of a transaction whose COMMIT got no answer. None if that cannot be learned."""
        deadline = time.monotonic() + RECONNECT_SECONDS
        with suppress(StoreError):
            while time.monotonic() < deadline:
                [(status, same_run)] = self.query(_FATE, identity)
                if status == "aborted":
                    return False
                if status == "committed":
                    # After a crash, the id of a transaction that never reached the disk can go to another.
                    return True if same_run else None
                time.sleep(_RETRY_SECONDS)
        return None

    def _started(self, step: Callable[[PostgresConnection], T]) -> tuple[PostgresConnection, T]:
        """A connection on which `step` has run. The step is repeated while the server is full or restarts.

        Once an outage is longer than a restart, calls fail at once until it ends.
        """
        failing_since, pause = math.inf, _RETRY_SECONDS
        while True:
            connection = None
            try:
                connection = self._pool.take()
                result = step(connection)
            except psycopg.Error as error:
                failure, lost = self._explained(error), connection is None or connection.lost
            except BaseException:
                self._release(connection)
                raise
            else:
                self._down_since = math.inf
                return connection, result
            # Failures are raised outside the handler: the driver's error has the password in an attribute.
            self._release(connection)
            if not lost:
                raise failure
            now = time.monotonic()
            failing_since = min(failing_since, now)
            if connection and connection.has_worked and now < failing_since + RECONNECT_SECONDS:
                continue  # It may have died long ago, which says nothing about the server now.
            if _FULL.search(str(failure)):
                self._pool.make_do()
                deadline = failing_since + WAIT_SECONDS
            else:
                self._down_since = min(self._down_since, now)
                deadline = min(self._down_since, failing_since) + RECONNECT_SECONDS
            if now >= deadline:
                raise failure
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _release(self, connection: PostgresConnection | None) -> None:
        """Give a connection back. One in a transaction is closed, which rolls that back."""
        if connection:
            self._pool.give_back(connection, broken=not connection.idle)

    def _explained(self, error: psycopg.Error, outcome: str = "") -> StoreError:
        if isinstance(error, errors.LockNotAvailable):
            return StoreError(f"{self.location} is locked by another writer{outcome}")
        cause = " ".join((error.diag.message_primary or str(error)).split()).removesuffix(".")
        if isinstance(error, errors.UndefinedTable | errors.InvalidSchemaName):
            cause = f"the store has been dropped, or is being restored ({cause})"
        elif isinstance(error, errors.UndefinedColumn):
            cause = f"{RESTORED} ({cause})"
        elif isinstance(error, errors.ReadOnlySqlTransaction):
            cause = f"the server is a standby, or read-only for this role ({cause})"
        return StoreError(f"{self.location}: {cause}{outcome}")
