"""Which id is in which row, and which rows are alive.

Rows are only ever appended, and a removed row is only marked. While ids arrive in ascending order, a
row is found by bisection and costs 8 bytes and a bit; after that, a hash table of rows is kept too.
"""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Ids, State, saved_array, with_room, written
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.locate import has_row, lower_bound

Table = NDArray[np.int32]


class Rows:
    def __init__(self) -> None:
        self.ids: Ids = np.zeros(0, np.int64)
        self.alive: Bytes = np.zeros(0, np.uint8)  # A bit a row, in whole 8-byte words.
        self.count = 0
        self.live = 0
        self._table: Table = np.zeros(0, np.int32)

    @property
    def nbytes(self) -> int:
        return self.ids.nbytes + self.alive.nbytes + self._table.nbytes

    def state(self) -> State:
        return {"ids": self.ids[: self.count], "alive": self.alive[: (self.count + 63) // 64 * 8]}

    def restore(self, state: State) -> None:
        self.append(saved_array(state, "ids", np.int64, None, below=1 << 63))
        self.alive &= saved_array(state, "alive", np.uint8, len(self.alive))
        self.live = int(np.bitwise_count(self.alive).sum())

    def append(self, ids: Ids) -> Ids:
        """Returns the rows that these ids replace, earlier repeats among them too."""
        first, self.count = self.count, self.count + len(ids)
        self.ids = written(self.ids, first, ids)
        self.alive = with_room(self.alive, (self.count + 63) // 64 * 8)
        recent = self.ids[max(first - 1, 0) : self.count]
        unsorted = len(self._table) or (recent[1:] <= recent[:-1]).any()
        indexed = first
        if unsorted and 3 * self.count > 2 * len(self._table):
            self._table, indexed = np.full(1 << (3 * self.count // 2).bit_length(), -1, np.int32), 0
        replaced = _enter(self.ids, self.alive, self._table, indexed, first, self.count)
        self.live += len(ids) - len(replaced)
        return replaced

    def remove(self, ids: Ids) -> Ids:
        """Returns the rows that died."""
        if not len(ids):
            return ids
        rows = np.unique(self.find(ids))
        rows = rows[rows >= 0]
        np.bitwise_xor.at(self.alive, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
        self.live -= len(rows)
        return rows

    def find(self, ids: Ids) -> Ids:
        """Each id's live row, or -1."""
        return _find(self.ids, self.count, self.alive, self._table, ids)

    def mask_of(self, ids: Ids) -> Bytes:
        return _mask(self.find(ids), len(self.alive))

    def rows_in(self, mask: Bytes) -> Ids:
        return np.flatnonzero(np.unpackbits(mask, bitorder="little"))


@inlined
def _slot(ids: Ids, table: Table, id_: int) -> int:
    """The slot that holds the id's latest row, or the empty one where that belongs."""
    slot = signed((np.uint64(id_) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) & (len(table) - 1)
    while table[slot] >= 0 and ids[table[slot]] != id_:
        slot = (slot + 1) & (len(table) - 1)
    return int(slot)


@kernel
def _enter(ids: Ids, alive: Bytes, table: Table, indexed: int, first: int, stop: int) -> Ids:
    for row in range(first, stop):
        alive[row >> 3] |= 1 << (row & 7)
    replaced, count = np.empty(stop - first, np.int64), 0
    for row in range(indexed, stop if len(table) else 0):
        slot = _slot(ids, table, ids[row])
        old, table[slot] = table[slot], row
        if old >= 0 and has_row(alive, old):
            alive[old >> 3] ^= 1 << (old & 7)
            replaced[count] = old
            count += 1
    return replaced[:count]


@kernel
def _find(ids: Ids, count: int, alive: Bytes, table: Table, wanted: Ids) -> Ids:
    rows, lead = np.empty(len(wanted), np.int64), 0
    for place in range(len(wanted)):
        # Ids mostly count up with few gaps, so a row leads its id by as much as the last one did.
        id_ = wanted[place]
        row = id_ + lead
        if not (0 <= row < count and _is_live(ids, alive, row, id_)):
            row = table[_slot(ids, table, id_)] if len(table) else lower_bound(ids, id_, signed(0), count)
            lead = row - id_
            row = row if 0 <= row < count and _is_live(ids, alive, row, id_) else -1
        rows[place] = row
    return rows


@inlined
def _is_live(ids: Ids, alive: Bytes, row: int, id_: int) -> bool:
    return bool(ids[np.uint64(row)] == id_ and has_row(alive, row))


@kernel
def _mask(rows: Ids, size: int) -> Bytes:
    mask = np.zeros(size, np.uint8)
    for row in rows:
        if row >= 0:
            mask[row >> 3] |= 1 << (row & 7)
    return mask
