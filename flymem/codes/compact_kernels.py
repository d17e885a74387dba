"""Kernels of the compact code. `compact` explains the code, and `block_scan` the probes."""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats
from flymem.codes.jit import inlined, kernel, signed
from flymem.codes.lanes import LANES, gather_unit, new_lanes, rotate
from flymem.codes.probes import LENGTH_AT, TABLES_AT, coordinate, level_of
from flymem.codes.simd import load, splat, store, total, where
from flymem.codes.vector_type import Vector

Shorts = NDArray[np.int16]

# Row j holds the 16 codewords' signs in a group's j-th dimension: the parity of the nibble under a mask.
_PARITY_MASKS = (1, 2, 4, 8, 7, 11, 13, 14, 15, 3, 5, 6, 9, 10, 12)
CODEWORDS = np.array(
    [[(n & mask).bit_count() % 2 * 2 - 1 for n in range(16)] for mask in _PARITY_MASKS], np.float32
)


@inlined
def _remove_anchors(lanes: Floats, anchors: Floats, coordinates: Floats) -> None:
    for anchor in range(len(anchors)):
        along = splat(np.float32(0), LANES)
        for at in range(anchors.shape[1]):
            along += load(lanes, LANES * at, LANES) * anchors[anchor, at]
        for at in range(anchors.shape[1]):
            store(lanes, LANES * at, load(lanes, LANES * at, LANES) - along * anchors[anchor, at])
        store(coordinates, LANES * anchor, along)


@inlined
def _lengths(lanes: Floats, lengths: Floats) -> None:
    squares = splat(np.float32(0), LANES)
    for at in range(0, len(lanes), LANES):
        squares += load(lanes, at, LANES) * load(lanes, at, LANES)
    store(lengths, 0, squares)
    for lane in range(LANES):
        lengths[lane] = np.sqrt(lengths[lane])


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
    lanes, spare, lengths = new_lanes(dim), new_lanes(dim), new_lanes(signed(1))
    coordinates, code = new_lanes(count), new_lanes(codes.shape[1] - count)
    for first in range(0, len(vectors), LANES):
        unusable = gather_unit(vectors, first, lanes)
        if unusable >= 0:
            return unusable
        _remove_anchors(lanes, anchors, coordinates)
        rotate(lanes, spare, shuffles, signed(1))
        if len(weights) == 1:
            for byte in range(len(starts) // 2):
                low = _nearest_codeword(lanes, starts[2 * byte], starts[2 * byte + 1])
                high = _nearest_codeword(lanes, starts[2 * byte + 1], starts[2 * byte + 2])
                store(code, LANES * byte, low + high * 16)
        else:
            # No scale is stored. The vector is stretched instead, until its code has the usual gain.
            _lengths(lanes, lengths)
            length = load(lengths, 0, LANES) + 1e-20
            scale = np.sqrt(dim) / length
            for _ in range(2):
                agreement = _sign_planes(lanes, scale, weights, code, spare)
                scale = scale * (length * gain + 1e-20) / (agreement + 1e-20)
        for row in range(first, min(first + LANES, len(vectors))):
            for anchor in range(count):
                codes[row, anchor] = level_of(anchor, coordinates[LANES * anchor + row - first])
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
    lanes, spare = new_lanes(dim), new_lanes(dim)
    coordinates, lengths, query = new_lanes(len(anchors)), new_lanes(signed(1)), np.empty(dim, np.float32)
    for first in range(0, len(vectors), LANES):
        unusable = gather_unit(vectors, first, lanes)
        if unusable >= 0:
            return probes, unusable
        _remove_anchors(lanes, anchors, coordinates)
        rotate(lanes, spare, shuffles, signed(1))
        _lengths(lanes, lengths)
        for lane in range(min(LANES, len(vectors) - first)):
            probe = probes[first + lane]
            probe[LENGTH_AT] = lengths[lane]
            for anchor in range(len(anchors)):
                probe[anchor] = coordinates[LANES * anchor + lane]
            for at in range(dim):
                query[at] = lanes[np.uint64(LANES * at + lane)] * np.float32(1 / gain)
            _fill_tables(probe, query, starts, weights, tail)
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
    dim, count, columns = shuffles.shape[1], len(anchors), len(starts) // 2
    vectors = np.empty((len(codes), anchors.shape[1]), np.float32)
    lanes, spare, coordinates = new_lanes(dim), new_lanes(dim), new_lanes(count)
    for first in range(0, len(codes), LANES):
        rows = range(first, min(first + LANES, len(codes)))
        for at in range(len(lanes)):
            lanes[at] = 0
        for row in rows:
            for nibble in range(2 * columns):
                word = codes[row, count + nibble // 2] >> 4 * (nibble & 1) & 15
                for at in range(starts[nibble], starts[nibble + 1]):
                    lanes[LANES * at + row - first] = (
                        CODEWORDS[at - starts[nibble], word] * weights[0, nibble]
                    )
            for byte in range(columns, codes.shape[1] - count):
                weight = weights[byte // columns, 2 * (byte % columns)]
                for bit in range(8):
                    sign = 2 * (signed(codes[row, count + byte]) >> bit & 1) - 1
                    lanes[LANES * (8 * (byte % columns) + bit) + row - first] += sign * weight
        rotate(lanes, spare, shuffles, signed(-1))
        _remove_anchors(lanes, anchors, coordinates)
        for row in rows:
            length_squared = 1.0
            for anchor in range(count):
                length_squared -= coordinate(anchor, codes[row, anchor]) ** 2
            for at in range(anchors.shape[1]):
                vectors[row, at] = lanes[LANES * at + row - first] * (
                    np.sqrt(max(length_squared, 0.0)) / gain
                )
            for anchor in range(count):
                value = np.float32(coordinate(anchor, codes[row, anchor]))
                for at in range(anchors.shape[1]):
                    vectors[row, at] += value * anchors[anchor, at]
    return vectors
