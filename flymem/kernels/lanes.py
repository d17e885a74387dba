"""Sixteen vectors side by side, as (dimension, lane), so that each step of an encoder serves all sixteen."""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Floats
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.simd import load, splat, store, total

LANES = 16

# The Hadamard matrix of order 8, and below it its negative.
_EIGHT = np.array(
    [[(-1) ** (row & (8 | at)).bit_count() for at in range(8)] for row in range(16)], np.float32
)


@kernel
def new_lanes(dim: int) -> Floats:
    """Zeros on a cache-line boundary."""
    raw = np.zeros(LANES * (dim + 1), np.float32)
    start = (64 - signed(raw.ctypes.data) % 64) % 64 // 4
    return raw[start : start + LANES * dim]


@inlined
def length_of(vector: Floats) -> float:
    whole = len(vector) - len(vector) % 16
    sums = splat(np.float32(0), 16)
    for at in range(0, whole, 16):
        sums += load(vector, at, 16) * load(vector, at, 16)
    squares = np.float64(total(sums))
    if not 1e-20 < squares < 1e20:  # float32 may have run out of range.
        squares, whole = np.float64(0), 0
    for at in range(whole, len(vector)):
        squares += np.float64(vector[at]) ** 2
    return float(np.sqrt(squares))


@inlined
def dot(vector: Floats, other: Floats) -> np.float32:
    """Over the length of `other`."""
    whole, sums = len(other) - len(other) % 16, splat(np.float32(0), 16)
    for at in range(0, whole, 16):
        sums += load(vector, at, 16) * load(other, at, 16)
    product = np.float32(total(sums))
    for at in range(whole, len(other)):
        product += vector[at] * other[at]
    return product


@inlined
def to_unit(vector: Floats, unit: Floats) -> bool:
    """Copy it at unit length, padded with zeros. False if it has no direction."""
    length = length_of(vector)
    scale = 1 / length
    for at in range(len(vector)):
        unit[at] = vector[at] * scale
    for at in range(len(vector), len(unit)):
        unit[at] = 0
    return 0 < length < np.inf


@inlined
def to_lane(vector: Floats, lanes: Floats, lane: int) -> None:
    for at in range(len(lanes) // LANES):
        lanes[np.uint64(LANES * at + lane)] = vector[at]


@inlined
def _hadamard(values: Floats, lanes: int) -> None:
    """An unscaled Hadamard transform of each lane, in the longest runs of a power of two that fill it."""
    span, run = signed(lanes), len(values) & -len(values)
    while 4 * span <= run:  # Two stages at once halve the loads and stores.
        for start in range(0, len(values), 4 * span):
            for at in range(start, start + span, lanes):
                a, b = load(values, at, lanes), load(values, at + span, lanes)
                c, d = load(values, at + 2 * span, lanes), load(values, at + 3 * span, lanes)
                store(values, at, (a + b) + (c + d))
                store(values, at + span, (a - b) + (c - d))
                store(values, at + 2 * span, (a + b) - (c + d))
                store(values, at + 3 * span, (a - b) - (c - d))
        span *= 4
    for start in range(0, len(values) if span < run else 0, 2 * span):
        for at in range(start, start + span, lanes):
            a, b = load(values, at, lanes), load(values, at + span, lanes)
            store(values, at, a + b)
            store(values, at + span, a - b)


@kernel
def rotate(
    lanes: Floats, spare: Floats, shuffles: NDArray[np.int16], direction: int
) -> tuple[Floats, Floats]:
    """Rounds of a signed permutation and a Hadamard transform: orthogonal, and tiny beside a matrix.

    An entry of `shuffles` is the source dimension, with its bits inverted to change the sign. A
    `direction` of 1 rotates, and -1 undoes that. Returns the two arrays, the result first.
    """
    (rounds, dim), inverse = shuffles.shape, direction < 0
    scale = np.float32(1 / np.sqrt(dim & -dim))
    for turn in range(rounds):
        if inverse:
            _hadamard(lanes, LANES)
        for target in range(dim):
            entry = signed(shuffles[rounds - 1 - turn if inverse else turn, target])
            source = entry ^ (entry >> 63)
            source, target = (target, source) if inverse else (source, target)
            store(
                spare,
                LANES * target,
                load(lanes, LANES * source, LANES) * (scale * np.float32(entry >> 63 | 1)),
            )
        lanes, spare = spare, lanes
        if not inverse:
            _hadamard(lanes, LANES)
    return lanes, spare


@inlined
def rotate_one(vector: Floats, spare: Floats, shuffles: NDArray[np.int16]) -> None:
    """What `rotate` does to a lane, in place. A query comes alone, and would leave fifteen lanes idle."""
    scale = np.float32(1 / np.sqrt(len(vector) & -len(vector)))
    for turn in range(len(shuffles)):
        for at in range(0, len(vector), 8):
            store(spare, at, load(vector, at, 8) * scale)
        for first in range(0, len(vector), 8):
            mixed = splat(np.float32(0), 8)
            for place in range(8):
                entry = signed(shuffles[turn, np.uint64(first + place)])
                mixed += (
                    load(_EIGHT, 8 * place + (entry >> 63 & 64), 8) * spare[np.uint64(entry ^ entry >> 63)]
                )
            store(vector, first, mixed)
        _hadamard(vector, 8)


def random_rotation(dim: int, seed: int) -> NDArray[np.int16]:
    """`dim` is a multiple of 8. The shorter its Hadamard runs, the more rounds it takes to mix it."""
    rounds = max(2, int(np.ceil(1.5 * np.log(dim) / np.log(dim & -dim))))
    random = np.random.default_rng(seed)
    sources = np.array([random.permutation(dim) for _ in range(rounds)], np.int16)
    return np.where(random.random(sources.shape) < 0.5, ~sources, sources)
