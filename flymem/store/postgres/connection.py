"""One connection to PostgreSQL, on which nothing outlasts a transaction.

A pooler may hand the server's end to another client after each one. So statements name their schema and are
never prepared, and each transaction brings its own settings.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import psycopg
from psycopg.adapt import Dumper
from psycopg.pq import Format, TransactionStatus

from flymem.store.postgres.dialect import translated
from flymem.store.postgres.schema import ROW_TYPES, TEXT_AS_BYTES
from flymem.store.postgres.url import Address

LOCK_SECONDS = 120

_COPY_FROM_ROWS = 8
_PLANS = "".join(
    f"SET LOCAL {name} = off;"
    for name in ("jit", "enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin")
)


def settings(mode: str = "READ COMMITTED") -> str:
    """What a transaction starts with, so that the defaults of the role and the database do not matter."""
    limits = f"SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '{LOCK_SECONDS}s';"
    return f"SET TRANSACTION ISOLATION LEVEL {mode}; {limits} {_PLANS}"


class _UntypedString(Dumper):
    """Sends UTF-8 and names no type, so that the server takes it as text or as bytes, as the column needs."""

    format = Format.BINARY

    def dump(self, obj: str) -> bytes:
        return obj.encode()


class PostgresConnection:
    def __init__(self, address: Address) -> None:
        self.has_worked = False
        self._schema = address.schema
        self._driver = psycopg.connect(autocommit=True, prepare_threshold=None, **address.parameters)
        self._driver.adapters.register_dumper(str, _UntypedString)
        self._binding = self._driver.cursor(binary=True)
        self._quoting = psycopg.ClientCursor(self._driver)
        self._columns: dict[str, list[str]] = {}  # by statement, since psycopg is slow to describe a result

    @property
    def lost(self) -> bool:
        return self._driver.closed

    @property
    def idle(self) -> bool:
        return self._driver.pgconn.transaction_status == TransactionStatus.IDLE

    def script(self, sql: str) -> list[tuple[Any, ...]]:
        """Run several statements in one round trip, and return the rows of the last."""
        return self._rows(sql, self._quoting.execute(sql))

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run a query as a transaction of its own, in one round trip.

        It shares a message with its settings, and such a message has no parameters: psycopg quotes them.
        """
        statement = translated(sql, self._schema)
        script = sys.intern(settings() + statement.sql)  # A cursor keeps its adapters for the same object.
        return self._rows(script, self._quoting.execute(script, statement.named(parameters)))

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        """Run a statement in the transaction that has been begun."""
        statement = translated(sql, self._schema)
        return self._rows(statement.sql, self._binding.execute(statement.sql, statement.named(parameters)))

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        statement = translated(sql, self._schema)
        values = list(map(statement.named, rows))
        if len(values) == 1:  # It is quicker without a pipeline.
            self._binding.execute(statement.sql, values[0])
        elif values:
            self._binding.executemany(statement.sql, values)

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        if len(rows) < _COPY_FROM_ROWS:
            self.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({'?,' * columns.count(',')}?)", rows)
            return
        sql = f'COPY "{self._schema}".{table} ({columns}) FROM STDIN (FORMAT binary)'
        with self._driver.cursor().copy(sql) as copy:
            copy.set_types([ROW_TYPES[name] for name in columns.split(", ")])
            for row in rows:
                copy.write_row(row)

    def close(self) -> None:
        self._driver.close()

    def _rows(self, sql: str, cursor: psycopg.Cursor[Any]) -> list[tuple[Any, ...]]:
        """The cursor's last result, with the text that is kept as bytes decoded."""
        while cursor.nextset():
            pass
        self.has_worked = True
        if sql not in self._columns:
            self._columns[sql] = [column.name for column in cursor.description or ()]
        columns = self._columns[sql]
        if TEXT_AS_BYTES not in columns:
            return cursor.fetchall() if columns else []
        at = columns.index(TEXT_AS_BYTES)
        return [(*row[:at], row[at].decode(), *row[at + 1 :]) for row in cursor.fetchall()]
