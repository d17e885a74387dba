"""One connection to PostgreSQL: prepared statements, binary results, and COPY.

Statements go through psycopg's libpq layer. Its cursors choose adapters afresh on every call, and cannot
be told to read a column of bytes as text.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import psycopg
from psycopg import generators, pq
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq.abc import PGresult

from flymem.store.postgres_schema import ROW_TYPES, TEXT_AS_BYTES, translated
from flymem.store.postgres_url import Address

LOCK_SECONDS = 120

_PIPELINED = 256
_COPY_FROM_ROWS = 8
_TEXT_OID = psycopg.postgres.types["text"].oid
_BINARY, _FAILED = pq.Format.BINARY, pq.ExecStatus.FATAL_ERROR
_SETTINGS = f"""
    SET default_transaction_isolation = 'read committed'; SET lock_timeout = '{LOCK_SECONDS}s';
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET enable_seqscan = off;
    SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""
# The first changes with a restart or a failover, and the second when the server recovers from a crash.
_SERVER_RUN = "SELECT concat(pg_postmaster_start_time(), stats_reset) FROM pg_stat_bgwriter"


class _Statement:
    def __init__(self, name: bytes, description: PGresult, driver: psycopg.Connection[Any]) -> None:
        self.name = name
        self._loader = Transformer(driver)
        types = [
            _TEXT_OID if description.fname(n) == TEXT_AS_BYTES.encode() else description.ftype(n)
            for n in range(description.nfields)
        ]
        self._loader.set_loader_types(types, _BINARY)

    def rows(self, result: PGresult) -> list[tuple[Any, ...]]:
        self._loader.set_pgresult(result, set_loaders=False)
        rows: list[tuple[Any, ...]] = self._loader.load_rows(0, result.ntuples, tuple)
        self._loader.set_pgresult(None, set_loaders=False)
        return rows


class PostgresConnection:
    def __init__(self, address: Address) -> None:
        self._driver = psycopg.connect(autocommit=True, prepare_threshold=None, **address.parameters)
        self._libpq = self._driver.pgconn
        self._statements: dict[str, _Statement] = {}
        try:
            self.server_run = self.script(f'SET search_path = "{address.schema}"; {_SETTINGS} {_SERVER_RUN}')
        except BaseException:
            self.close()
            raise

    @property
    def lost(self) -> bool:
        return self._libpq.status != pq.ConnStatus.OK

    @property
    def idle(self) -> bool:
        return self._libpq.transaction_status == pq.TransactionStatus.IDLE

    def script(self, sql: str) -> bytes | None:
        """Several statements in one round trip. Returns the value that the last selects, if it does."""
        self._libpq.send_query(sql.encode())
        result = self._result()
        return result.get_value(0, 0) if result.ntuples else None

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        text, before_list = translated(sql)
        statement = self._statements.get(text) or self._prepare(text)
        self._send(statement, parameters, before_list)
        return statement.rows(self._result())

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        text, before_list = translated(sql)
        statement = self._statements.get(text) or self._prepare(text)
        remaining = iter(rows)
        while part := list(islice(remaining, _PIPELINED)):
            self._libpq.enter_pipeline_mode()
            for row in part:
                self._send(statement, row, before_list)
            self._libpq.pipeline_sync()
            self._driver.wait(generators.send(self._libpq))
            # One answer for each row, and one for the end of the pipeline.
            answers = [self._driver.wait(generators.fetch_many(self._libpq)) for _ in range(len(part) + 1)]
            self._check([result for answer in answers for result in answer])
            self._libpq.exit_pipeline_mode()

    def insert(self, table: str, columns: str, rows: Iterable[Sequence[Any]]) -> None:
        rows = list(rows)
        if len(rows) < _COPY_FROM_ROWS:
            self.execute_many(f"INSERT INTO {table} ({columns}) VALUES ({'?,' * columns.count(',')}?)", rows)
            return
        with self._driver.cursor().copy(f"COPY {table} ({columns}) FROM STDIN (FORMAT binary)") as copy:
            copy.set_types([ROW_TYPES[name] for name in columns.split(", ")])
            for row in rows:
                copy.write_row(row)

    def close(self) -> None:
        self._driver.close()

    def _prepare(self, text: str) -> _Statement:
        name = b"flymem_%d" % len(self._statements)
        self._libpq.send_prepare(name, text.encode())
        self._result()
        self._libpq.send_describe_prepared(name)
        self._statements[text] = _Statement(name, self._result(), self._driver)
        return self._statements[text]

    def _send(self, statement: _Statement, parameters: Sequence[Any], before_list: int | None) -> None:
        """Strings and bytes go as they are. Numbers go as digits, which suit a column of any width."""
        single = parameters[:before_list]
        formats = [isinstance(value, (str, bytes)) for value in single]
        values = [v if v is None or isinstance(v, bytes) else _encoded(v) for v in single]
        if before_list is not None:
            formats.append(False)
            values.append(_array(parameters[before_list:]))
        self._libpq.send_query_prepared(statement.name, values, formats, _BINARY)

    def _result(self) -> PGresult:
        return self._check(self._driver.wait(generators.execute(self._libpq)))

    @staticmethod
    def _check(results: list[PGresult]) -> PGresult:
        for result in results:
            if result.status == _FAILED:
                raise error_from_result(result)
        return results[-1]


def _encoded(value: str | int) -> bytes:
    return value.encode() if isinstance(value, str) else b"%d" % value


def _array(values: Sequence[Any]) -> bytes:
    if isinstance(values[0], str):
        values = ['"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"' for value in values]
    return f"{{{','.join(map(str, values))}}}".encode()
