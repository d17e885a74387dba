"""Kernels of the compact code. `compact` explains the code, and `block_scan` the probes."""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats
from flymem.codes.probes import LENGTH_AT, TABLES_AT, coordinate, level_of
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.lanes import LANES, dot, length_of, new_lanes, rotate, rotate_one, to_lane, to_unit
from flymem.kernels.simd import load, splat, store, total, where
from flymem.kernels.vector_type import Vector

Shorts = NDArray[np.int16]

# Row j holds the 16 codewords' signs in a group's j-th dimension: the parity of the nibble under a mask.
_PARITY_MASKS = (1, 2, 4, 8, 7, 11, 13, 14, 15, 3, 5, 6, 9, 10, 12)
CODEWORDS = np.array(
    [[(n & mask).bit_count() % 2 * 2 - 1 for n in range(16)] for mask in _PARITY_MASKS], np.float32
)
_SIGNS_OF_NIBBLE = np.ascontiguousarray(np.pad(CODEWORDS.T, ((0, 0), (0, 1))))
_SIGNS_OF_BYTE = (2 * (np.arange(256)[:, None] >> np.arange(8) & 1) - 1).astype(np.float32)


@inlined
def _remove_anchor(vector: Floats, anchor: Floats) -> np.float32:
    """Returns the coordinate that was taken out."""
    along = dot(vector, anchor)
    for at in range(len(anchor)):
        vector[at] -= along * anchor[at]
    return along


@inlined
def _gather(
    vectors: Floats, first: int, anchors: Floats, vector: Floats, lanes: Floats, parts: Floats
) -> int:
    """Fill `lanes` with what the rows from `first` have off the anchors.

    `parts` gets their coordinates, and after those the length of the rest. Returns a row with no
    direction, or -1.
    """
    for lane in range(min(LANES, len(vectors) - first)):
        if not to_unit(vectors[first + lane], vector):
            return first + lane
        for anchor in range(len(anchors)):
            parts[LANES * anchor + lane] = _remove_anchor(vector, anchors[anchor])
        parts[LANES * len(anchors) + lane] = length_of(vector)
        to_lane(vector, lanes, lane)
    return -1


@inlined
def _nearest_codeword(lanes: Floats, first: int, stop: int) -> Vector:
    best, nearest = splat(np.float32(-1), LANES), splat(np.float32(0), LANES)
    for nibble in range(16):
        match = splat(np.float32(0), LANES)
        for at in range(first, stop):
            match += load(lanes, LANES * at, LANES) * CODEWORDS[np.uint64(at - first), nibble]
        nearest = where(match > best, nibble, nearest)
        best = where(match > best, match, best)
    return nearest


@inlined
def _sign_planes(lanes: Floats, scale: Vector, weights: Floats, code: Floats, rest: Floats) -> Vector:
    """Each plane holds the signs of what the planes before it left. Returns decoded . lanes."""
    columns = weights.shape[1] // 2
    agreement = splat(np.float32(0), LANES)
    for at in range(0, len(lanes), LANES):
        store(rest, at, load(lanes, at, LANES) * scale)
    for byte in range(len(code) // LANES):
        column = byte % columns
        weight = splat(weights[byte // columns, 2 * column], LANES)
        packed, gained = splat(np.float32(0), LANES), splat(np.float32(0), LANES)
        for bit in range(8):
            at = LANES * (8 * column + bit)
            left = load(rest, at, LANES)
            step = where(left > 0, weight, 0 - weight)
            packed = where(left > 0, packed + (1 << bit), packed)
            gained += step * load(lanes, at, LANES)
            store(rest, at, left - step)
        store(code, LANES * byte, packed)
        agreement += gained
    return agreement


@kernel
def encode(
    vectors: Floats,
    anchors: Floats,
    shuffles: Shorts,
    starts: Shorts,
    weights: Floats,
    gain: float,
    codes: Bytes,
) -> int:
    """Returns a row with no direction, or -1."""
    dim, count = shuffles.shape[1], len(anchors)
    lanes, spare, vector = new_lanes(dim), new_lanes(dim), np.empty(dim, np.float32)
    parts, code = new_lanes(count + 1), new_lanes(codes.shape[1] - count)
    for first in range(0, len(vectors), LANES):
        unusable = _gather(vectors, first, anchors, vector, lanes, parts)
        if unusable >= 0:
            return unusable
        lanes, spare = rotate(lanes, spare, shuffles, signed(1))
        if len(weights) == 1:
            for byte in range(len(starts) // 2):
                low = _nearest_codeword(lanes, starts[2 * byte], starts[2 * byte + 1])
                high = _nearest_codeword(lanes, starts[2 * byte + 1], starts[2 * byte + 2])
                store(code, LANES * byte, low + high * 16)
        else:
            # No scale is stored. The vector is stretched instead, until its code has the usual gain.
            length = load(parts, LANES * count, LANES) + 1e-20
            scale = np.sqrt(dim) / length
            for _ in range(2):
                agreement = _sign_planes(lanes, scale, weights, code, spare)
                scale = scale * (length * gain + 1e-20) / (agreement + 1e-20)
        for row in range(first, min(first + LANES, len(vectors))):
            for anchor in range(count):
                codes[row, anchor] = level_of(anchor, parts[LANES * anchor + row - first])
            for byte in range(codes.shape[1] - count):
                codes[row, np.uint64(count + byte)] = np.int32(code[np.uint64(LANES * byte + row - first)])
    return -1


@kernel
def make_probes(
    vectors: Floats,
    anchors: Floats,
    shuffles: Shorts,
    starts: Shorts,
    weights: Floats,
    gain: float,
    tail: int,
) -> tuple[Floats, int]:
    """The probes, and a row with no direction or -1."""
    dim, nibbles = shuffles.shape[1], len(starts) - 1
    tail_at = TABLES_AT + 16 * nibbles
    probes = np.zeros((len(vectors), tail_at + (tail + 7) // 8 * 64), np.float32)
    vector, spare = np.empty(dim, np.float32), np.empty(dim, np.float32)
    for row in range(len(vectors)):
        if not to_unit(vectors[row], vector):
            return probes, row
        for anchor in range(len(anchors)):
            probes[row, anchor] = _remove_anchor(vector, anchors[anchor])
        probes[row, LENGTH_AT] = length_of(vector)
        rotate_one(vector, spare, shuffles)
        for at in range(dim):
            vector[at] *= np.float32(1 / gain)
        _fill_tables(probes[row], vector, starts, weights, tail)
    return probes, -1


@inlined
def _fill_tables(probe: Floats, query: Floats, starts: Shorts, weights: Floats, tail: int) -> None:
    nibbles = len(starts) - 1
    for nibble in range(nibbles):
        table = splat(np.float32(0), 16)
        for at in range(starts[nibble], starts[nibble + 1]):
            table += load(CODEWORDS, 16 * (at - starts[nibble]), 16) * query[np.uint64(at)]
        store(probe, TABLES_AT + 16 * nibble, table * weights[0, nibble])
    # A tail bit adds +w or -w. The scan adds 2w where it is set, so the tables take the -w.
    for column in range(min(tail, nibbles // 2)):
        run, offset = load(query, 8 * column, 8), np.float32(0)
        for plane in range(1, 1 + (tail - column + nibbles // 2 - 1) // (nibbles // 2)):
            weight = weights[plane, 2 * column]
            store(
                probe,
                TABLES_AT + 16 * nibbles + 8 * ((plane - 1) * (nibbles // 2) + column),
                run * (2 * weight),
            )
            offset += weight
        at = TABLES_AT + 32 * column
        store(probe, at, load(probe, at, 16) - total(run) * offset)


@kernel
def decode(
    codes: Bytes, anchors: Floats, shuffles: Shorts, starts: Shorts, weights: Floats, gain: float
) -> Floats:
    """The vectors whose product with a unit query is the code's score."""
    dim, count = shuffles.shape[1], len(anchors)
    vectors = np.empty((len(codes), anchors.shape[1]), np.float32)
    lanes, spare, vector = new_lanes(dim), new_lanes(dim), np.zeros(dim + 16, np.float32)
    for first in range(0, len(codes), LANES):
        rows = range(first, min(first + LANES, len(codes)))
        for row in rows:
            _rotated_rest(codes[row, count:], starts, weights, vector)
            to_lane(vector, lanes, row - first)
        lanes, spare = rotate(lanes, spare, shuffles, signed(-1))
        for row in rows:
            length_squared, decoded = 1.0, vectors[row]
            for anchor in range(count):
                length_squared -= coordinate(anchor, codes[row, anchor]) ** 2
            scale = np.sqrt(max(length_squared, 0.0)) / gain
            for at in range(len(decoded)):
                decoded[at] = lanes[np.uint64(LANES * at + row - first)] * scale
            for anchor in range(count):
                _remove_anchor(decoded, anchors[anchor])
                value = np.float32(coordinate(anchor, codes[row, anchor]))
                for at in range(len(decoded)):
                    decoded[at] += value * anchors[anchor, at]
    return vectors


@inlined
def _rotated_rest(code: Bytes, starts: Shorts, weights: Floats, vector: Floats) -> None:
    """What a code's bytes after the anchors stand for. `vector` has 16 places to spare."""
    columns = len(starts) // 2
    for nibble in range(2 * columns):
        word = signed(code[nibble >> 1]) >> 4 * (nibble & 1) & 15
        store(vector, starts[nibble], load(_SIGNS_OF_NIBBLE, 16 * word, 16) * weights[0, nibble])
    for plane in range(1, len(weights)):
        for column in range(min(columns, len(code) - plane * columns)):
            signs = load(_SIGNS_OF_BYTE, 8 * signed(code[np.uint64(plane * columns + column)]), 8)
            store(vector, 8 * column, load(vector, 8 * column, 8) + signs * weights[plane, 2 * column])
