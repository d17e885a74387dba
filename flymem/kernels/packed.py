"""Columns of whole numbers, each in as few bits as its range needs, that kernels read in place.

A column is described by five numbers: where its bits start, how many each value has, its least and its
greatest value, and its length. A read stays inside the column and inside that range, whatever the bits are.
"""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids
from flymem.kernels.addresses import bytes_at, word_at
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.simd import prefetch

ADDRESS, BITS, LOW, HIGH, COUNT = range(5)
SPARE_BYTES = 8  # A read takes a whole word, so this many bytes must follow the last column.

Column = tuple[int, int, int, int, int]

_MOST_UNALIGNED_BITS = 56  # With its offset within a byte, a wider value would not fit the word that is read.


@inlined
def column_of(columns: Ids, part: int, which: int) -> Column:
    """One column from descriptions of the shape (part, column, 5)."""
    at = np.uint64(part), np.uint64(which)
    return (
        columns[at[0], at[1], ADDRESS],
        columns[at[0], at[1], BITS],
        columns[at[0], at[1], LOW],
        columns[at[0], at[1], HIGH],
        columns[at[0], at[1], COUNT],
    )


@inlined
def read(column: Column, at: int) -> int:
    address, bits, low, high, count = column
    bit = signed(min(np.uint64(at), np.uint64(count))) * bits
    mask = (np.uint64(1) << np.uint64(bits & 63)) - np.uint64(1) - np.uint64(bits >> 6)
    value = word_at(address + (bit >> 3)) >> np.uint64(bit & 7) & mask
    return low + signed(min(value, np.uint64(high - low)))


@inlined
def fetch(column: Column, at: int) -> None:
    """Start to bring a value into the cache."""
    prefetch(bytes_at(column[ADDRESS], 0), at * column[BITS] >> 3)


@inlined
def first_reaching(column: Column, value: int, low: int, high: int, slope: int) -> int:
    """The first place from `low` up to `high` at which the column + `slope` * place reaches `value`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if read(column, middle) + slope * middle < value else (low, middle)
    return low


@kernel
def pack(values: Ids, counts: Ids) -> tuple[Ids, NDArray[np.uint64]]:
    """From columns laid end to end, their descriptions and their bits. Addresses count from the first bit."""
    columns, first, words = np.zeros((len(counts), 5), np.int64), 0, 0
    for number in range(len(counts)):
        low = high = values[first] if counts[number] else 0
        for at in range(first, first + counts[number]):
            low, high = min(low, values[np.uint64(at)]), max(high, values[np.uint64(at)])
        bits = 0
        while bits < 64 and np.uint64(high - low) >> np.uint64(bits):
            bits = bits + 1 if bits < _MOST_UNALIGNED_BITS else 64
        columns[number, ADDRESS], columns[number, BITS], columns[number, COUNT] = (
            8 * words,
            bits,
            counts[number],
        )
        columns[number, LOW], columns[number, HIGH] = low, high
        first, words = first + counts[number], words + (counts[number] * bits + 63) // 64
    packed, first = np.zeros(words + SPARE_BYTES // 8, np.uint64), 0
    for number in range(len(counts)):
        word, bits, low = columns[number, ADDRESS] // 8, columns[number, BITS], columns[number, LOW]
        pending, held = np.uint64(0), 0
        for at in range(first, first + (counts[number] if bits else 0)):
            value = np.uint64(values[np.uint64(at)] - low)
            pending, held = pending | value << np.uint64(held), held + bits
            if held >= 64:
                packed[word], word, held = pending, word + 1, held - 64
                pending = value >> np.uint64(bits - held) if held else np.uint64(0)
        packed[word] |= pending
        first += counts[number]
    return columns, packed


@kernel
def unpack(columns: Ids, part: int, which: int) -> Ids:
    column = column_of(columns, part, which)
    values = np.empty(column[COUNT], np.int64)
    for at in range(len(values)):
        values[at] = read(column, at)
    return values


def lie_within(columns: list[list[int]], size: int) -> bool:
    """Whether descriptions of unknown origin keep every read inside `size` bytes."""
    return all(
        address >= 0
        and 0 <= bits <= 64
        and low <= high
        and 0 <= count < 2**31
        and address + count * bits // 8 + SPARE_BYTES <= size
        for address, bits, low, high, count in columns
    )
