"""The pool: one record for each candidate, which the steps of a search fill in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids
from flymem.index.timeline import (
    AFTER,
    BEFORE,
    DAY,
    NO_ROW,
    PIECES,
    SESSION,
    SPEAKER,
    TRAITS,
    WORDING,
    Ints,
    place,
)
from flymem.kernels.jit import inlined, kernel
from flymem.kernels.simd import prefetch

REACH = 2
"""How many turns either side of a good match join the pool."""

# The last entry of a pool is blank and stands for every missing neighbour, so -1 needs no test.
CANDIDATE = np.dtype(
    [(name, np.int64) for name in ("key", "terms", "session_terms")]
    + [(name, np.int32) for name in ("before", "after", "leader", "day", "speaker", "traits")]
    + [(name, np.int32) for name in ("pieces", "wording")]
    + [(name, np.float32) for name in ("cosine", "meaning", "keywords", "saturation", "length")]
    + [(name, np.float32) for name in ("session_meaning", "session_keywords", "session_hits")]
    + [
        (name, np.float32)
        for name in (
            "exact",
            "coverage",
            "change",
            "substance",
            "lateness",
            "age",
            "lead",
            "likeness",
            "updates",
        )
    ]
    + [(name, np.bool_) for name in ("core", "hit", "allowed", "opens", "alone", "dialogue")]
    + [(name, np.bool_) for name in ("named", "mentions", "assistant", "last_time")],
    align=True,
)
Pool = NDArray[np.void]
Entry = Any
"""One record of a pool."""


@kernel
def gather(keys: Ids, columns: Ints, seeds: Ids, core: int, allowed: Ids, filtered: bool) -> Pool:
    """The pool of `seeds` (keys, or -1). The first `core` bring their neighbours, and set its scales."""
    limit = min(len(keys), len(seeds) + 2 * REACH * core)
    places, pool, rows = table_for(limit), np.zeros(limit + 1, CANDIDATE), np.empty(limit, np.int64)
    count = 0
    for number, seed in enumerate(seeds):
        if seed < 0:
            continue
        hit = place(keys, seed)
        for side in (BEFORE, AFTER):
            row = hit
            for _ in range(1 + REACH * (number < core)):
                if row == NO_ROW or not columns[PIECES, row]:
                    break
                at = first_place(places, row, count)
                rows[at], count = row, count + (at == count)
                pool[at]["core"] |= number < core
                pool[at]["hit"] |= row == hit and number < core
                row = columns[side, row]
    pool = pool[: count + 1]
    _copy_columns(pool, keys, columns, rows[:count], places)
    for at in range(count):
        key = pool[at]["key"]
        nearest = place(allowed, key)
        pool[at]["allowed"] = not filtered or (nearest < len(allowed) and allowed[nearest] == key)
    return pool


@kernel
def _copy_columns(pool: Pool, keys: Ids, columns: Ints, rows: Ids, places: Ints) -> None:
    """A session's `leader` is its first member in the pool, and holds what its members share."""
    leaders = np.full(places.shape, NO_ROW, np.int32)
    pool[-1]["before"] = pool[-1]["after"] = pool[-1]["key"] = -1
    for row in rows:
        for column in range(len(columns)):
            prefetch(columns, column * columns.shape[1] + row)
    for at, row in enumerate(rows):
        entry = pool[at]
        before, after, session = columns[BEFORE, row], columns[AFTER, row], columns[SESSION, row]
        entry["key"], entry["day"], entry["speaker"] = keys[row], columns[DAY, row], columns[SPEAKER, row]
        entry["traits"], entry["pieces"] = columns[TRAITS, row], columns[PIECES, row]
        entry["wording"] = columns[WORDING, row]
        entry["before"], entry["after"] = place_in(places, before), place_in(places, after)
        entry["alone"] = before == NO_ROW and after == NO_ROW
        entry["opens"] = before == NO_ROW and after != NO_ROW
        entry["leader"] = at if entry["alone"] else first_place(leaders, session, at)


@kernel
def table_for(count: int) -> Ints:
    """An empty open hash table, with room for `count` pairs of a value and its place."""
    size = 16
    while size < 2 * count:
        size *= 2
    return np.full((size, 2), NO_ROW, np.int32)


@inlined
def first_place(table: Ints, value: int, at: int) -> int:
    """The place that the table holds for `value`, which becomes `at` if it holds none."""
    slot = _slot(table, value)
    if table[slot, 0] == NO_ROW:
        table[slot, 0], table[slot, 1] = value, at
    return int(table[slot, 1])


@inlined
def place_in(table: Ints, value: int) -> int:
    """The place that the table holds for `value`, or -1."""
    return int(table[_slot(table, value), 1])


@inlined
def _slot(table: Ints, value: int) -> int:
    """Where `value` is, or would go, in a table whose size is a power of two."""
    slot = (np.int64(value) * 0x9E3779B1 >> 12) & (len(table) - 1)
    while table[slot, 0] != NO_ROW and table[slot, 0] != value:
        slot = (slot + 1) & (len(table) - 1)
    return int(slot)
