"""Picks the bounded pool of memories that gets scored: the retrievers' best, and the turns around them.

The code of a memory's n-th piece has the id `key | n << KEY_BITS`, so a short memory's id is its key.
"""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids
from flymem.codes.jit import inlined, kernel
from flymem.memory.search.timeline import (
    AFTER,
    BEFORE,
    DAY,
    NO_ROW,
    PIECES,
    SESSION,
    SPEAKER,
    TRAITS,
    Ints,
    place,
)

KEY_BITS = 40
KEY_MASK = (1 << KEY_BITS) - 1
REACH = 2
DAYS_TO_TELL = 7
"""People speak of an event for about this long after it."""

# The last entry of a pool is blank and stands for every missing neighbour, so -1 needs no test.
CANDIDATE = np.dtype(
    [(name, np.int64) for name in ("key", "terms", "session_terms")]
    + [(name, np.int32) for name in ("before", "after", "leader", "day", "speaker", "traits", "pieces")]
    + [(name, np.float32) for name in ("cosine", "meaning", "keywords", "saturation", "length")]
    + [(name, np.float32) for name in ("session_meaning", "session_keywords", "session_hits")]
    + [
        (name, np.bool_)
        for name in ("core", "hit", "allowed", "opens", "alone", "dialogue", "named", "mentions")
    ],
    align=True,
)
Pool = NDArray[np.void]


@kernel
def piece_ids(keys: Ids, columns: Ints, rows: Ids) -> Ids:
    """Every row's first piece, in order, and then the further pieces of each."""
    count = 0
    for row in rows:
        count += columns[PIECES, row]
    ids = np.empty(count, np.int64)
    further = len(rows)
    for at, row in enumerate(rows):
        ids[at] = keys[row]
        for piece in range(1, columns[PIECES, row]):
            ids[further] = keys[row] | piece << KEY_BITS
            further += 1
    return ids


def focused_rows(columns: Ints, count: int, periods: Ids, speakers: list[int]) -> Ids:
    """The rows from or just after any period, and by any speaker. An empty list asks nothing."""
    days = columns[DAY, :count]
    wanted = np.full(count, not len(periods))
    for first, last in periods.tolist():
        wanted |= (days >= first) & (days <= last + DAYS_TO_TELL)
    if speakers:
        # For a few values, "sort" makes one vectorised comparison each; the default builds a table.
        wanted &= np.isin(columns[SPEAKER, :count], np.array(speakers, np.int32), kind="sort")
    return np.flatnonzero(wanted)


@kernel
def gather(keys: Ids, columns: Ints, seeds: Ids, core: int, allowed: Ids, filtered: bool) -> tuple[Pool, Ids]:
    """The pool around `seeds` (ids, or -1), and its pieces' ids. The first `core` seeds set its scales."""
    limit = min(len(keys), len(seeds) * (2 * REACH + 1))
    size = 16
    while size < 2 * limit:
        size *= 2
    places = np.full((size, 2), NO_ROW, np.int32)
    pool = np.zeros(limit + 1, CANDIDATE)
    rows = np.empty(limit, np.int64)
    count = 0
    for number, seed in enumerate(seeds):
        if seed < 0:
            continue
        hit = place(keys, seed & KEY_MASK)
        for side in (BEFORE, AFTER):
            row = hit
            for _ in range(REACH + 1):
                slot = _slot(places, row)
                if places[slot, 0] == NO_ROW:
                    places[slot, 0], places[slot, 1], rows[count] = row, count, row
                    pool[count]["core"] = number < core
                    count += 1
                pool[places[slot, 1]]["hit"] |= row == hit and number < core
                row = columns[side, row]
                if row == NO_ROW:
                    break
    pool, rows = pool[: count + 1], rows[:count]
    _copy_columns(pool, keys, columns, rows, places)
    for at in range(count):
        key = pool[at]["key"]
        nearest = place(allowed, key)
        pool[at]["allowed"] = not filtered or (nearest < len(allowed) and allowed[nearest] == key)
    return pool, piece_ids(keys, columns, rows)


@kernel
def _copy_columns(pool: Pool, keys: Ids, columns: Ints, rows: Ids, places: Ints) -> None:
    """A session's `leader` is its first member in the pool, and holds what its members share."""
    leaders = np.full(places.shape, NO_ROW, np.int32)
    pool[-1]["before"] = pool[-1]["after"] = -1
    for at, row in enumerate(rows):
        entry = pool[at]
        before, after, session = columns[BEFORE, row], columns[AFTER, row], columns[SESSION, row]
        entry["key"], entry["day"], entry["speaker"] = keys[row], columns[DAY, row], columns[SPEAKER, row]
        entry["traits"], entry["pieces"] = columns[TRAITS, row], columns[PIECES, row]
        entry["before"], entry["after"] = places[_slot(places, before), 1], places[_slot(places, after), 1]
        entry["alone"] = before == NO_ROW and after == NO_ROW
        entry["opens"] = before == NO_ROW and after != NO_ROW
        slot = _slot(leaders, session)
        if leaders[slot, 0] == NO_ROW and not entry["alone"]:
            leaders[slot, 0], leaders[slot, 1] = session, at
        entry["leader"] = at if entry["alone"] else leaders[slot, 1]


@inlined
def _slot(table: Ints, value: int) -> int:
    """Where `value` is, or would go, in an open hash table whose size is a power of two."""
    slot = (np.int64(value) * 0x9E3779B1 >> 12) & (len(table) - 1)
    while table[slot, 0] != NO_ROW and table[slot, 0] != value:
        slot = (slot + 1) & (len(table) - 1)
    return int(slot)
