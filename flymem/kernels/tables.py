"""Small open hash tables, from a number that is not negative to the place where it was first seen."""

import numpy as np

from flymem.arrays import Ids
from flymem.kernels.jit import inlined, kernel

_EMPTY = -1


@kernel
def table_for(count: int) -> Ids:
    """An empty table, with room for `count` values."""
    size = 16
    while size < 2 * count:
        size *= 2
    return np.full((size, 2), _EMPTY, np.int64)


@inlined
def first_place(table: Ids, value: int, at: int) -> int:
    """The place that the table holds for `value`, which becomes `at` if it holds none."""
    slot = _slot(table, value)
    if table[slot, 0] == _EMPTY:
        table[slot, 0], table[slot, 1] = value, at
    return int(table[slot, 1])


@inlined
def place_in(table: Ids, value: int) -> int:
    """The place that the table holds for `value`, or -1."""
    return int(table[_slot(table, value), 1])


@inlined
def _slot(table: Ids, value: int) -> int:
    """Where `value` is, or would go, in a table whose size is a power of two."""
    slot = (np.int64(value) * 0x9E3779B1 >> 12) & (len(table) - 1)
    while table[slot, 0] != _EMPTY and table[slot, 0] != value:
        slot = (slot + 1) & (len(table) - 1)
    return int(slot)
