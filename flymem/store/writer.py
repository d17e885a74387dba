"""Writing: a transaction, and its hold on each namespace that it changes."""

from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from flymem.store.changelog import KEPT_COMMITS, TRIM_EVERY, VERSION_STEP, encode_runs, random_version
from flymem.store.database import Connection
from flymem.store.reader import Reader, listed
from flymem.store.rows import Profile, Row, Span, weight_of, whole
from flymem.store.schema import COLUMNS, UNKNOWN_BYTES, check_format

_ASSIGNMENTS = ", ".join(f"{field} = ?" for field in Row._fields[2:])
_ONE_ROW = "WHERE namespace = ? AND key = ?"
_NEXT_COUNT = f"(namespaces.version / {VERSION_STEP} + 1) * {VERSION_STEP}"
_ROW_TABLES = ("memories", "history", "citations")


class Writer(Reader):
    """One namespace, locked against other writers until the transaction ends."""

    def __init__(self, connection: Connection, namespace: str, location: str) -> None:
        super().__init__(connection.execute, namespace)
        self._connection = connection
        self._touched = array("q")
        self.deleted = False
        self.added_bytes = 0
        # The keys of rows that a segment may now have wrong, and of those that it must not keep at all.
        self.revised: set[int] = set()
        self.erased: set[int] = set()
        [found] = connection.execute(
            f"""INSERT INTO namespaces VALUES (?, ?, 0, 0) ON CONFLICT (namespace) DO UPDATE SET version =
                {_NEXT_COUNT} + excluded.version - excluded.version / {VERSION_STEP} * {VERSION_STEP}
                RETURNING version, next_key, loose_bytes, (SELECT format FROM profile)""",
            (namespace, random_version()),
        )
        self._version, self.next_key, self.loose_bytes, stored_format = map(whole, found)
        check_format(stored_format, location)  # A later release may have migrated it since it was opened.
        self.first_new_key, self._loose_before = self.next_key, self.loose_bytes

    def new_key(self) -> int:
        self.next_key += 1
        return self.next_key - 1

    def insert(self, rows: Sequence[Row]) -> None:
        self._append("memories", rows)
        self._touched.extend(row.key for row in rows)
        self._add_weight(sum(map(weight_of, rows)))

    def update(self, rows: Sequence[Row]) -> None:
        sql = f"UPDATE memories SET {_ASSIGNMENTS} {_ONE_ROW}"
        self._connection.execute_many(sql, ((*row[2:], self.namespace, row.key) for row in rows))
        self._touched.extend(row.key for row in rows)
        self.revised.update(row.key for row in rows)
        self._add_weight(sum(map(weight_of, rows)))

    def annotate(self, rows: Sequence[Row]) -> None:
        """Write expiry, pin and replacement. They have no history and are in no segment or log."""
        self._connection.execute_many(
            f"UPDATE memories SET expires = ?, pinned = ?, replaced_by = ?, replaced = ? {_ONE_ROW}",
            (
                (row.expires, row.pinned, row.replaced_by, row.replaced, self.namespace, row.key)
                for row in rows
            ),
        )

    def archive(self, rows: Sequence[Row]) -> None:
        self._append(
            "history",
            [row._replace(codes=row.codes and b"", replaced_by=None, replaced=None) for row in rows],
        )

    def empty_versions(self, versions: Collection[Row]) -> None:
        """Erase what these earlier versions said. Their rows stay, so that the others keep their numbers."""
        self._connection.execute_many(
            f"""UPDATE history SET text = ?, speaker = NULL, session = NULL, metadata = NULL, sources = NULL,
                derived = 0, codes = NULL {_ONE_ROW} AND version = ?""",
            (("", self.namespace, row.key, row.version) for row in versions),
        )
        self.erased.update(row.key for row in versions)
        self.deleted = True

    def cite(self, key: int, sources: Iterable[str]) -> None:
        sql = "INSERT INTO citations VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self._connection.execute_many(sql, ((self.namespace, key, source) for source in sources))

    def record_use(self, usage: Iterable[tuple[str, int, int | None, int | None]]) -> None:
        """Takes (id, uses to add, last use, last check). Nothing indexed changes, so nothing is logged."""
        self._connection.execute_many(
            """UPDATE memories SET uses = uses + ?, last_used = coalesce(?, last_used),
               last_checked = coalesce(?, last_checked) WHERE namespace = ? AND id = ?""",
            ((*values, self.namespace, id) for id, *values in usage),
        )

    def recode(self, codes: Iterable[tuple[int, bytes]]) -> None:
        """Takes (key, codes). Goes with `Transaction.set_profile`, which has every reader load again."""
        sql = f"UPDATE memories SET codes = ? {_ONE_ROW}"
        self._connection.execute_many(sql, ((code, self.namespace, key) for key, code in codes))

    def delete(self, keys: Sequence[int]) -> None:
        for marks, part in listed(keys):
            for table in _ROW_TABLES:
                sql = f"DELETE FROM {table} WHERE namespace = ? AND key IN {marks}"
                self._connection.execute(sql, (self.namespace, *part))
            self.deleted = True
        self._touched.extend(keys)
        self.erased.update(keys)

    def put_segments(self, segments: Sequence[tuple[Span, Mapping[str, bytes]]]) -> None:
        """Store segments that follow each other, in place of those that cover their keys."""
        self._drop_between("segments", "first_key", segments[0][0].first_key, segments[-1][0].end_key)
        for span, layers in segments:
            columns = ", ".join(("namespace", *Span._fields, *layers))
            self._connection.insert("segments", columns, [(self.namespace, *span, *layers.values())])

    def drop_segments(self, first_key: int) -> None:
        """Make all from this key on part of the tail again."""
        sql = "DELETE FROM segments WHERE namespace = ? AND (first_key >= ? OR end_key > ?)"
        self._connection.execute(sql, (self.namespace, first_key, first_key))
        self.clear_outdated(first_key, self.next_key)
        self.loose_bytes = UNKNOWN_BYTES

    def mark_outdated(self, keys: Iterable[int]) -> None:
        sql = "INSERT INTO outdated (namespace, key) VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._connection.execute_many(sql, ((self.namespace, key) for key in keys))

    def clear_outdated(self, first_key: int, end_key: int) -> None:
        self._drop_between("outdated", "key", first_key, end_key)

    def clear(self) -> None:
        self._drop_from(*_ROW_TABLES)
        self.deleted = True

    def finish(self) -> None:
        if (self.deleted or self.next_key == 0) and self._is_empty():
            # The name of a namespace can itself say who it was about.
            self._drop_from("segments", "outdated", "changes", "namespaces")
        else:
            self._log()

    def _log(self) -> None:
        execute, namespace = self._connection.execute, self.namespace
        if (counters := (self.next_key, self.loose_bytes)) != (self.first_new_key, self._loose_before):
            execute(
                "UPDATE namespaces SET next_key = ?, loose_bytes = ? WHERE namespace = ?",
                (*counters, namespace),
            )
        runs = encode_runs(np.sort(np.frombuffer(self._touched, np.int64)))
        execute("INSERT INTO changes VALUES (?, ?, ?)", (namespace, self._version, runs))
        if self._version // VERSION_STEP % TRIM_EVERY == 0:
            oldest = self._version - KEPT_COMMITS * VERSION_STEP
            execute("DELETE FROM changes WHERE namespace = ? AND version <= ?", (namespace, oldest))

    def _add_weight(self, weight: int) -> None:
        self.added_bytes += weight
        self.loose_bytes += weight

    def _drop_between(self, table: str, column: str, first: int, end: int) -> None:
        sql = f"DELETE FROM {table} WHERE namespace = ? AND {column} >= ? AND {column} < ?"
        self._connection.execute(sql, (self.namespace, first, end))

    def _append(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            self._connection.insert(table, f"namespace, {COLUMNS}", ((self.namespace, *row) for row in rows))

    def _is_empty(self) -> bool:
        return not self._query("SELECT 1 FROM memories WHERE namespace = ? LIMIT 1", (self.namespace,))

    def _drop_from(self, *tables: str) -> None:
        for table in tables:
            self._connection.execute(f"DELETE FROM {table} WHERE namespace = ?", (self.namespace,))


class Transaction:
    def __init__(self, connection: Connection, location: str) -> None:
        self._connection, self._location = connection, location
        self._writers: dict[str, Writer] = {}

    def writer(self, namespace: str) -> Writer:
        """Take several in sorted order, so that two transactions cannot wait for each other."""
        if namespace not in self._writers:
            self._writers[namespace] = Writer(self._connection, namespace, self._location)
        return self._writers[namespace]

    def namespaces(self) -> list[str]:
        return [name for (name,) in self._connection.execute("SELECT namespace FROM namespaces ORDER BY 1")]

    def epoch(self) -> int:
        return Reader(self._connection.execute, "").epoch()

    def set_profile(self, profile: Profile) -> None:
        """Needs an exclusive transaction, and comes before any `writer`."""
        execute = self._connection.execute
        execute(f"UPDATE profile SET {', '.join(f'{field} = ?' for field in Profile._fields)}", profile)
        # A version with no entry in the log has every reader load the namespace again.
        execute(f"UPDATE namespaces SET version = version + {VERSION_STEP}, loose_bytes = {UNKNOWN_BYTES}")
        execute("DELETE FROM segments")
        execute("DELETE FROM outdated")

    def finish(self) -> bool:
        """Log the changes, and say whether any text was deleted."""
        for writer in self._writers.values():
            writer.finish()
        return any(writer.deleted for writer in self._writers.values())
