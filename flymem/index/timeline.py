"""Who said each memory, when, and next to which others: 40 bytes a memory, in key order.

`columns[c, row]` describes the memory `keys[row]`. A removed row stays, with no pieces, until half of
the rows are such. BEFORE and AFTER chain the live rows of a session, however sessions interleave.
"""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids, written
from flymem.index.labels import NO_LABEL, Labels
from flymem.index.speakers import Speakers
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.locate import lower_bound

Ints = NDArray[np.int32]

DAY, SPEAKER, SESSION, PIECES, TRAITS, WORDING, BEFORE, AFTER = range(8)
NO_ROW = -1
NO_DAY = -(10**8)
_MAX_SPLICES = 16
"""Each splice may walk a whole session, so when more rows change session, all are linked afresh."""


class Timeline:
    def __init__(self) -> None:
        self.speakers = Speakers()
        self._sessions = Labels()
        self._key_buffer = np.empty(0, np.int64)
        self.keys = self._key_buffer
        self.columns = np.empty((AFTER + 1, 0), np.int32)
        self._last_rows = np.empty(0, np.int32)
        self._live = 0

    def __len__(self) -> int:
        return self._live

    @property
    def nbytes(self) -> int:
        parts = (self._key_buffer, self.columns, self._last_rows, self.speakers, self._sessions)
        return sum(part.nbytes for part in parts)

    def put(
        self,
        keys: Ids,
        days: Ids,
        speakers: list[str | None],
        sessions: list[str | None],
        pieces: Ids,
        traits: Ints,
    ) -> None:
        """Add or replace memories, whose keys are distinct and ascending. `traits` has two rows."""
        labels = self.speakers.acquire(speakers), self._sessions.acquire(sessions)
        values = np.array([days, *labels, pieces, *traits], np.int32)
        known = len(self.keys)
        inserted = self._make_rows(keys)
        rows = np.searchsorted(self.keys, keys)
        old = rows[: np.searchsorted(rows, known)]
        moved = old[self.columns[SESSION, old] != values[SESSION, : len(old)]]
        relink = inserted or len(moved) > _MAX_SPLICES
        if len(moved) and not relink:
            _unlink(self.columns, moved, self._last_rows)
        self._release(rows[self.columns[PIECES, rows] > 0])
        self.columns[:BEFORE, rows] = values
        self._live += len(rows)
        self._link(0 if relink else known)
        if len(moved) and not relink:
            _splice(self.columns, moved, self._last_rows)

    def remove(self, keys: Ids) -> None:
        rows = np.unique(self.rows_of(keys))
        _unlink(self.columns, rows, self._last_rows)
        self._release(rows)
        self.columns[:, rows] = _BLANK
        if 2 * self._live < len(self.keys):
            live = np.flatnonzero(self.columns[PIECES, : len(self.keys)])
            self._replace(self.keys[live], self.columns[:, live])
            self._link(0)

    def rows_of(self, keys: Ids) -> Ids:
        """The rows of those keys that are live."""
        rows: Ids = _live_rows(self.keys, self.columns, keys)
        return rows

    def _release(self, rows: Ids) -> None:
        self.speakers.release(self.columns[SPEAKER, rows].tolist())
        self._sessions.release(self.columns[SESSION, rows].tolist())
        self._live -= len(rows)

    def _make_rows(self, keys: Ids) -> bool:
        """Give every new key a blank row, and say whether other rows had to move."""
        known = len(self.keys)
        places = np.searchsorted(self.keys, keys)
        early = np.searchsorted(places, known)
        missing = np.flatnonzero(self.keys[places[:early]] != keys[:early])
        if len(missing):
            columns = np.insert(self.columns[:, :known], places[missing], _BLANK, axis=1)
            self._replace(np.insert(self.keys, places[missing], keys[missing]), columns)
        self._append(keys[early:])
        return bool(len(missing))

    def _append(self, keys: Ids) -> None:
        start, end = len(self.keys), len(self.keys) + len(keys)
        self._key_buffer = written(self._key_buffer, start, keys)
        if spare := len(self._key_buffer) - self.columns.shape[1]:
            self.columns = np.hstack([self.columns, np.broadcast_to(_BLANK, (len(_BLANK), spare))]).copy("C")
        self.keys = self._key_buffer[:end]

    def _replace(self, keys: Ids, columns: Ints) -> None:
        self.keys = self._key_buffer = keys
        self.columns = np.ascontiguousarray(columns)

    def _link(self, start: int) -> None:
        if len(self._last_rows) < len(self._sessions.uses):
            spare = np.full(len(self._sessions.uses), NO_ROW, np.int32)
            self._last_rows = np.concatenate([self._last_rows, spare])
        if not start:
            self._last_rows[:] = NO_ROW
        _link(self.columns, start, len(self.keys), self._last_rows)


_BLANK = np.array([[NO_DAY], [NO_LABEL], [NO_LABEL], [0], [0], [0], [NO_ROW], [NO_ROW]], np.int32)


@kernel
def _live_rows(known: Ids, columns: Ints, keys: Ids) -> Ids:
    rows = np.empty(len(keys), np.int64)
    count = row = 0
    for key in keys:
        # Keys mostly come in order and have few gaps, so a guess from the last row saves the search.
        guess = row + key - known[row] if row < len(known) else -1
        row = guess if 0 <= guess < len(known) and known[guess] == key else place(known, key)
        if row < len(known) and known[row] == key and columns[PIECES, row]:
            rows[count] = row
            count += 1
    return rows[:count]


@inlined
def place(known: Ids, key: int) -> int:
    """Where a key is, or would go. Keys have few gaps, so its distance from either end bounds the search."""
    last = len(known) - 1
    if last < 0 or key > known[last]:
        return last + 1
    first = max(last - (known[last] - key), 0)
    return (
        first
        if known[first] >= key
        else lower_bound(known, key, signed(first), min(key - known[0], last) + 1)
    )


@kernel
def _link(columns: Ints, start: int, end: int, last_rows: Ints) -> None:
    for row in range(start, end):
        session = columns[SESSION, row]
        columns[BEFORE, row] = columns[AFTER, row] = NO_ROW
        if session != NO_LABEL:
            before = columns[BEFORE, row] = last_rows[session]
            if before != NO_ROW:
                columns[AFTER, before] = row
            last_rows[session] = row


@kernel
def _splice(columns: Ints, rows: Ids, last_rows: Ints) -> None:
    """Put unlinked rows in their places in their sessions' chains, walking back from the end."""
    for row in rows:
        session = columns[SESSION, row]
        before = NO_ROW if session == NO_LABEL else last_rows[session]
        after = NO_ROW
        while before > row:
            before, after = columns[BEFORE, before], before
        columns[BEFORE, row], columns[AFTER, row] = before, after
        if before != NO_ROW:
            columns[AFTER, before] = row
        if after != NO_ROW:
            columns[BEFORE, after] = row
        elif session != NO_LABEL:
            last_rows[session] = row


@kernel
def _unlink(columns: Ints, rows: Ids, last_rows: Ints) -> None:
    for row in rows:
        before, after = columns[BEFORE, row], columns[AFTER, row]
        if before != NO_ROW:
            columns[AFTER, before] = after
        if after != NO_ROW:
            columns[BEFORE, after] = before
        elif columns[SESSION, row] != NO_LABEL:
            last_rows[columns[SESSION, row]] = before
