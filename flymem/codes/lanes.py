"""Sixteen vectors side by side, as (dimension, lane), so that each step of an encoder serves all sixteen."""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Floats
from flymem.codes.jit import inlined, kernel, signed
from flymem.codes.simd import load, splat, store, total

LANES = 16


@kernel
def new_lanes(dim: int) -> Floats:
    """Zeros on a cache-line boundary."""
    raw = np.zeros(LANES * (dim + 1), np.float32)
    start = (64 - signed(raw.ctypes.data) % 64) % 64 // 4
    return raw[start : start + LANES * dim]


@inlined
def _length(vector: Floats) -> float:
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
def gather_unit(vectors: Floats, first: int, lanes: Floats) -> int:
    """Fill lanes with the rows from `first`, at unit length. Returns a row with no direction, or -1."""
    for row in range(first, min(first + LANES, len(vectors))):
        length = _length(vectors[row])
        if not 0 < length < np.inf:
            return row
        scale = 1 / length
        for at in range(vectors.shape[1]):
            lanes[np.uint64(LANES * at + row - first)] = vectors[row, at] * scale
    for at in range(LANES * vectors.shape[1], len(lanes)):
        lanes[at] = 0
    return -1


@inlined
def _hadamard(lanes: Floats) -> None:
    """An unscaled Hadamard transform in runs of the largest power of two that divides the dimension."""
    span = LANES
    while span < len(lanes) & -len(lanes):
        for start in range(0, len(lanes), 2 * span):
            for at in range(start, start + span, LANES):
                left, right = load(lanes, at, LANES), load(lanes, at + span, LANES)
                store(lanes, at, left + right)
                store(lanes, at + span, left - right)
        span *= 2


@kernel
def rotate(lanes: Floats, spare: Floats, shuffles: NDArray[np.int16], direction: int) -> None:
    """Rounds of a signed permutation and a Hadamard transform: orthogonal, and tiny beside a matrix.

    An entry of `shuffles` is the source dimension, with its bits inverted to change the sign. A
    `direction` of 1 rotates, and -1 undoes that.
    """
    (rounds, dim), inverse = shuffles.shape, direction < 0
    scale = np.float32(1 / np.sqrt(dim & -dim))
    for turn in range(rounds):
        if inverse:
            _hadamard(lanes)
        for target in range(dim):
            entry = signed(shuffles[rounds - 1 - turn if inverse else turn, target])
            source = entry ^ (entry >> 63)
            source, target = (target, source) if inverse else (source, target)
            store(
                spare, LANES * target, load(lanes, LANES * source, LANES) * (-scale if entry < 0 else scale)
            )
        for at in range(0, len(lanes), LANES):
            store(lanes, at, load(spare, at, LANES))
        if not inverse:
            _hadamard(lanes)


def random_rotation(dim: int, seed: int) -> NDArray[np.int16]:
    """`dim` is a multiple of 8. The shorter its Hadamard runs, the more rounds it takes to mix it."""
    rounds = max(2, int(np.ceil(1.5 * np.log(dim) / np.log(dim & -dim))))
    random = np.random.default_rng(seed)
    sources = np.array([random.permutation(dim) for _ in range(rounds)], np.int16)
    return np.where(random.random(sources.shape) < 0.5, ~sources, sources)
