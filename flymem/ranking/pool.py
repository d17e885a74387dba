"""The pool: one record for each candidate, which the steps of a search fill in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Ids
from flymem.index import layer
from flymem.index.rows import (
    FIRST_CODE,
    FIRST_ROW,
    NO_ROW,
    PLACE,
    SESSION,
    SPEAKER,
    Columns,
    label_of,
    locate,
    neighbours,
    run_of,
    value_of,
)
from flymem.kernels.jit import inlined, kernel
from flymem.kernels.locate import has_row
from flymem.kernels.packed import column_of, fetch
from flymem.kernels.tables import first_place, place_in, table_for

REACH = 2
"""How many turns either side of a good match join the pool."""

# The last entry of a pool is blank and stands for every missing neighbour, so -1 needs no test.
CANDIDATE = np.dtype(
    [(name, np.int64) for name in ("key", "row", "code", "speaker", "session", "terms", "session_terms")]
    + [(name, np.int32) for name in ("before", "after", "leader", "day", "traits")]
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
def gather(columns: Columns, seeds: Ids, core: int, allowed: Bytes) -> Pool:
    """The pool of `seeds` (rows, or -1). The first `core` bring their neighbours, and set its scales."""
    limit = min(columns[-1, PLACE, FIRST_ROW], len(seeds) + 2 * REACH * core)
    places, pool, count = table_for(limit), np.zeros(limit + 1, CANDIDATE), 0
    for seed in seeds:
        segment, row = locate(columns, seed, FIRST_ROW)
        for which in (layer.ROW_STARTS, layer.TIME, layer.TRAITS, layer.WORDING):
            fetch(column_of(columns, segment, which), row)
    for number, seed in enumerate(seeds):
        for backwards in (True, False):
            row = seed
            for _ in range(1 + REACH * (number < core)):
                if row == NO_ROW:
                    break
                at = first_place(places, row, count)
                if at == count:
                    _describe(pool[at], columns, row)
                    count += 1
                pool[at]["core"] |= number < core
                pool[at]["hit"] |= row == seed and number < core
                row = pool[at]["before"] if backwards else pool[at]["after"]
    pool, leaders = pool[: count + 1], table_for(count)
    pool[-1]["before"] = pool[-1]["after"] = pool[-1]["key"] = -1
    for at in range(count):
        entry = pool[at]
        before, after = entry["before"], entry["after"]
        entry["before"], entry["after"] = place_in(places, before), place_in(places, after)
        entry["alone"], entry["opens"] = (
            before == NO_ROW and after == NO_ROW,
            before == NO_ROW and after != NO_ROW,
        )
        # A session's leader is its first member in the pool, and holds what its members share.
        entry["leader"] = at if entry["alone"] else first_place(leaders, entry["session"], at)
        entry["allowed"] = has_row(allowed, entry["row"])
    return pool


@inlined
def _describe(entry: Entry, columns: Columns, place: int) -> None:
    """Copy what the index has of a row. Its neighbours are rows too, until the pool is complete."""
    segment, row = locate(columns, place, FIRST_ROW)
    first_code, end_code = run_of(columns, segment, layer.CODE_STARTS, row)
    entry["row"], entry["key"] = place, value_of(columns, segment, layer.KEYS, row) + row
    entry["code"], entry["pieces"] = columns[segment, PLACE, FIRST_CODE] + first_code, end_code - first_code
    entry["day"] = value_of(columns, segment, layer.TIME, row)
    entry["traits"] = value_of(columns, segment, layer.TRAITS, row)
    entry["wording"] = value_of(columns, segment, layer.WORDING, row)
    entry["speaker"], entry["session"] = (
        label_of(columns, segment, row, SPEAKER),
        label_of(columns, segment, row, SESSION),
    )
    entry["before"], entry["after"] = neighbours(columns, segment, row)
