"""Reading one namespace, inside a transaction or outside of one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from flymem.store.changelog import ABSENT, keys_between
from flymem.store.rows import Profile, Row, Span, State, checked, whole
from flymem.store.schema import COLUMNS, LIVE

Query = Callable[[str, Sequence[Any]], list[tuple[Any, ...]]]
T = TypeVar("T")

as_row = partial(checked, Row)

SCAN_ROWS = 1000
_FIRST_SCAN_ROWS = 128
_SCAN_BYTES = 8 * 2**20
_MAX_LISTED = 500
_MOST = 2**62
_VERSION = "SELECT version FROM namespaces WHERE namespace = ?"


def listed(values: Sequence[T]) -> Iterator[tuple[str, Sequence[T]]]:
    """`values` in parts that fit one statement, each with its `(?, ?, ...)`."""
    for start in range(0, len(values), _MAX_LISTED):
        part = values[start : start + _MAX_LISTED]
        yield f"({'?,' * (len(part) - 1)}?)", part


def _rows_that_fit(batch: Sequence[Sequence[Any]]) -> int:
    """How many rows like these make a batch of bounded size."""
    sample = batch[:: 1 + len(batch) // 32]
    size = sum(len(value) for row in sample for value in row if isinstance(value, str | bytes))
    return max(1, min(SCAN_ROWS, _SCAN_BYTES * len(sample) // (size + 1)))


class Reader:
    """Calls without a `now` return expired rows too.

    `namespace || ''` has a query go by the index of expiries, and not read the whole namespace.
    """

    def __init__(self, query: Query, namespace: str) -> None:
        self._query = query
        self.namespace = namespace

    def version(self) -> int:
        found = self._query(_VERSION, (self.namespace,))
        return whole(found[0][0]) if found else ABSENT

    def epoch(self) -> int:
        return whole(self._query("SELECT epoch FROM profile", ())[0][0])

    def profile(self) -> Profile:
        return checked(Profile, self._query(f"SELECT {', '.join(Profile._fields)} FROM profile", ())[0])

    def state(self, now: int) -> State:
        sql = """SELECT coalesce(version, 0), epoch, coalesce(loose_bytes, 0),
                     (SELECT coalesce(min(expires), ?) FROM memories WHERE expires IS NOT NULL),
                     (SELECT coalesce(min(expires), ?) FROM memories WHERE expires > ?)
                 FROM profile LEFT JOIN namespaces ON namespace = ?"""
        version, epoch, loose, first, following = map(
            whole, self._query(sql, (_MOST, _MOST, now, self.namespace))[0]
        )
        return State(version, epoch, loose, now, first <= now, following)

    def changed_keys(self, since: int, version: int, most: int) -> list[int] | None:
        """The keys touched after `since` and up to `version`. None past `most`, or if the log has a gap."""
        sql = "SELECT version, runs FROM changes WHERE namespace = ? AND version >= ? AND version <= ?"
        return keys_between(since, version, self._query(sql, (self.namespace, since, version)), most)

    def fetch(self, keys: Sequence[int]) -> tuple[list[Row], int]:
        """The rows in no order, and the namespace's version as they were read, in one round trip."""
        found = self._matching(f"SELECT {COLUMNS}, ({_VERSION}) FROM memories", "key", keys, self.namespace)
        if not found or len(keys) > _MAX_LISTED:
            return [as_row(row[:-1]) for row in found], self.version()
        return [as_row(row[:-1]) for row in found], found[0][-1]

    def by_keys(self, keys: Sequence[int]) -> list[Row]:
        return sorted(map(as_row, self._matching(f"SELECT {COLUMNS} FROM memories", "key", keys)))

    def in_batches(self, keys: Sequence[int]) -> Iterator[list[Row]]:
        """`by_keys` for any number of keys, in bounded memory."""
        return (self.by_keys(part) for _, part in listed(keys))

    def by_ids(self, ids: Sequence[str]) -> dict[str, Row]:
        rows = map(as_row, self._matching(f"SELECT {COLUMNS} FROM memories", "id", ids))
        return {row.id: row for row in rows}

    def versions(self, rows: Sequence[Row]) -> list[list[Row]]:
        """For each row, its earlier versions and then itself."""
        earlier = defaultdict(list)
        for old in sorted(
            self.history([row.key for row in rows if row.version > 1]), key=attrgetter("version")
        ):
            earlier[old.key, old.id].append(old)
        return [[*(v for v in earlier[row.key, row.id] if v.version < row.version), row] for row in rows]

    def history(self, keys: Sequence[int]) -> list[Row]:
        """The earlier versions of these memories, in no order."""
        return list(map(as_row, self._matching(f"SELECT {COLUMNS} FROM history", "key", keys)))

    def citing(self, ids: Sequence[str]) -> list[Row]:
        """The memories that have, or in an earlier version had, one of these as a source."""
        found = self._matching("SELECT key FROM citations", "source", ids)
        return self.by_keys(sorted({key for (key,) in found}))

    def replaced_by(self, ids: Sequence[str]) -> list[Row]:
        """The memories that these took over from."""
        return sorted(map(as_row, self._matching(f"SELECT {COLUMNS} FROM memories", "replaced_by", ids)))

    def count(self, now: int) -> int:
        # Two counts over indexes are much faster than one that has to read every row.
        sql = """SELECT (SELECT count(*) FROM memories WHERE namespace = ?)
                      - (SELECT count(*) FROM memories WHERE expires <= ? AND namespace || '' = ?)"""
        return int(self._query(sql, (self.namespace, now, self.namespace))[0][0])

    def expired(self, now: int) -> list[int]:
        sql = "SELECT key FROM memories WHERE expires <= ? AND namespace || '' = ?"
        return [whole(key) for (key,) in self._query(sql, (now, self.namespace))]

    def page(
        self, now: int, limit: int | None, offset: int, newest_first: bool, session: str | None
    ) -> list[Row]:
        """Live rows in the order of keys or its reverse, of one session if that is given."""
        condition, values = ("", ()) if session is None else ("AND session = ?", (session,))
        sql = f"""SELECT {COLUMNS} FROM memories WHERE namespace = ? {condition} AND {LIVE}
                  ORDER BY key {"DESC" if newest_first else ""} LIMIT ? OFFSET ?"""
        bounds = _MOST if limit is None else min(limit, _MOST), min(offset, _MOST)
        return list(map(as_row, self._query(sql, (self.namespace, *values, now, *bounds))))

    def pinned(self, now: int, at: int) -> list[Row]:
        """The live pinned rows that nothing had replaced by the instant `at`."""
        sql = f"""SELECT {COLUMNS} FROM memories WHERE namespace = ? AND pinned = 1 AND {LIVE}
                  AND (replaced IS NULL OR replaced > ?) ORDER BY key"""
        return list(map(as_row, self._query(sql, (self.namespace, now, at))))

    def sessions_of(self, keys: Sequence[int]) -> dict[int, str | None]:
        return dict(self._matching("SELECT key, session FROM memories", "key", keys))

    def all_rows(self, first_key: int = 0) -> Iterator[list[Row]]:
        """Batches of rows in order, from a key on. No lock is held between two batches."""
        sql = f"SELECT {COLUMNS} FROM memories WHERE namespace = ? AND key >= ? ORDER BY key LIMIT ?"
        limit = _FIRST_SCAN_ROWS
        while batch := list(map(as_row, self._query(sql, (self.namespace, first_key, limit)))):
            yield batch
            if len(batch) < limit:
                return
            first_key, limit = batch[-1].key + 1, _rows_that_fit(batch)

    def spans(self, first_key: int = 0, last_key: int = _MOST) -> list[Span]:
        """The stored segments, from the last that starts by one key to the last that starts by another."""
        sql = """SELECT first_key, end_key, size, stamp FROM segments WHERE namespace = ? AND first_key <= ?
                 AND first_key >= (SELECT coalesce(max(first_key), 0) FROM segments
                                   WHERE namespace = ? AND first_key <= ?) ORDER BY first_key"""
        return [
            checked(Span, row)
            for row in self._query(sql, (self.namespace, last_key, self.namespace, first_key))
        ]

    def segment(self, span: Span, layers: Sequence[str]) -> Sequence[bytes]:
        sql = f"SELECT {', '.join(layers)} FROM segments WHERE namespace = ? AND first_key = ?"
        return next(iter(self._query(sql, (self.namespace, span.first_key))), [b""] * len(layers))

    def outdated(self, first_key: int, end_key: int) -> list[int]:
        """The keys in this range whose rows have been revised since their segment was written."""
        sql = "SELECT key FROM outdated WHERE namespace = ? AND key >= ? AND key < ?"
        return [whole(key) for (key,) in self._query(sql, (self.namespace, first_key, end_key))]

    def _matching(
        self, select: str, column: str, values: Sequence[Any], *first: Any
    ) -> list[tuple[Any, ...]]:
        found = []
        for marks, part in listed(values):
            sql = f"{select} WHERE namespace = ? AND {column} IN {marks}"
            found += self._query(sql, (*first, self.namespace, *part))
        return found
