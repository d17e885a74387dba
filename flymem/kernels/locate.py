"""Finding a row from inside a kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes
from flymem.kernels.jit import inlined


@inlined
def lower_bound(ascending: NDArray[Any], value: int, low: int, high: int) -> int:
    """`np.searchsorted` for one value, from `low` up to `high`. numba compiles this ten times faster."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@inlined
def has_row(mask: Bytes, row: int) -> bool:
    return bool(mask[np.uint64(row >> 3)] >> (row & 7) & 1)


@inlined
def add_row(mask: Bytes, row: int) -> None:
    mask[np.uint64(row >> 3)] |= 1 << (row & 7)
