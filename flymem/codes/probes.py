"""A query as the scan reads it, in full and rounded. `block_scan` gives the layout."""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats, Ids
from flymem.kernels.addresses import bytes_at
from flymem.kernels.jit import inlined, kernel
from flymem.kernels.lanes import new_lanes
from flymem.kernels.simd import convert, fourfold, largest, load, load_mask, splat, store, total, where
from flymem.kernels.top_k import Score

Shape = tuple[int, int, int]
"""How many anchors a code has, and how many bytes its head and its tail."""

LENGTH_AT = 14
STEP_AT = 15  # The least unit of the rounded tables. At 1, whole numbers such as bit counts stay exact.
TABLES_AT = 16
GROUP = 18  # This many bytes of a code are summed in 8 bits before the sum is widened.

_GROUP_ROOM = 255 - GROUP  # Each of a group's 2 * GROUP entries can round up by a half.
_BITS_OF_INDEX = (np.arange(64) >> np.arange(6)[:, None] & 1).astype(np.float32)
_SCORE_ROOM = 59_000  # With all rounding, a rough score stays within 16 bits.
_WEIGHT_ROOM = 32_000  # An anchor's weight is signed.


@inlined
def coordinate(anchor: int, level: int) -> float:
    """The first anchor is measured by distance from it, which is finest where a narrow cone needs it."""
    return 1 - 2 * (level / 255) ** 2 if anchor == 0 else level / 127 - 1


@inlined
def level_of(anchor: int, value: float) -> int:
    value = min(1.0, max(-1.0, value))
    return int(0.5 + (255 * np.sqrt((1 - value) / 2) if anchor == 0 else 127 * (value + 1)))


@inlined
def _anchor_range(probe: Floats, anchor: int) -> float:
    """The score's change as the scan's 16-bit form of the anchor's level runs over 65,536."""
    return float(probe[anchor] * 65536 * (-2 / 255**2 if anchor == 0 else 1 / (127 * 257)))


@kernel
def round_probes(
    probes: Floats, anchors: int, width: int, by_sixes: bool
) -> tuple[Bytes, NDArray[np.uint16]]:
    """Tables of 64 bytes; and a base score and weights for the anchors and groups, each 32 times over."""
    columns = width - anchors
    count, groups = columns // 3 * 4 if by_sixes else 2 * columns, (columns + GROUP - 1) // GROUP
    tables = new_lanes(len(probes) * count).view(np.uint8).reshape(len(probes), 64 * count)
    weights = new_lanes(len(probes) * (1 + anchors + groups)).view(np.uint16)
    weights = weights.reshape(len(probes), 32 * (1 + anchors + groups))
    entries, spans = np.empty((count, 64 if by_sixes else 16), np.float32), np.empty(count, np.float32)
    for query in range(len(probes)):
        for table in range(count):
            if by_sixes:
                spans[table] = _six_bit_table(probes[query], table, entries)
            else:
                spans[table] = _nibble_table(probes[query], table, entries)
        per_group = GROUP // 3 * 4 if by_sixes else 2 * GROUP
        _round(probes[query], anchors, entries, spans, per_group, tables[query], weights[query])
    return tables, weights


@inlined
def _nibble_table(probe: Floats, table: int, entries: Floats) -> float:
    """Writes the table, raised so that its least entry is zero, and returns its greatest."""
    values = load(probe, TABLES_AT + 16 * table, 16)
    values += largest(0 - values)
    store(entries, 16 * table, values)
    return float(largest(values))


@inlined
def _six_bit_table(probe: Floats, table: int, entries: Floats) -> float:
    """The same for `look_up_sixes`, from what each of the six bits adds."""
    values, span, least = splat(np.float32(0), 64), np.float32(0), np.float32(0)
    for place in range(6):
        byte, bit = (table & 3, place) if table & 3 < 3 else (place >> 1, 6 + (place & 1))
        at = np.uint64(TABLES_AT + 32 * (3 * (table >> 2) + byte) + 16 * (bit >> 2))
        gain = probe[at + np.uint64(1 << (bit & 3))] - probe[at]
        values += load(_BITS_OF_INDEX, 64 * place, 64) * gain
        span, least = span + abs(gain), least + min(gain, np.float32(0))
    store(entries, 64 * table, values - least)
    return float(span)


@inlined
def _round(
    probe: Floats,
    anchors: int,
    entries: Floats,
    spans: Floats,
    per_group: int,
    tables: Bytes,
    weights: NDArray[np.uint16],
) -> None:
    # Near neighbours lie about as far off the anchors as the query, so its length stands in for theirs.
    length, whole, step, base = probe[LENGTH_AT], 0.0, max(probe[STEP_AT], 1e-20), 1
    for table in range(len(spans)):
        whole += spans[table] * length
    for anchor in range(anchors):
        whole += abs(_anchor_range(probe, anchor))
        step = max(step, abs(_anchor_range(probe, anchor)) / _WEIGHT_ROOM)
    step = max(step, whole / _SCORE_ROOM)
    for anchor in range(anchors):
        weight = int(_anchor_range(probe, anchor) / step)
        store(weights, 32 * (1 + anchor), splat(np.uint16(weight), 32))
        base += abs(weight) // 2 + 1
    store(weights, 0, splat(np.uint16(base), 32))
    for first in range(0, len(spans), per_group):
        stop, span = min(first + per_group, len(spans)), 0.0
        for table in range(first, stop):
            span += spans[table] * length
        weight = int(span / (_GROUP_ROOM * step)) + 1
        store(weights, 32 * (1 + anchors + first // per_group), splat(np.uint16(weight), 32))
        unit = length / (weight * step)
        for table in range(first, stop):
            if entries.shape[1] == 64:
                rounded = convert(load(entries, 64 * table, 64) * unit + 0.5, np.uint8)
            else:
                rounded = fourfold(convert(load(entries, 16 * table, 16) * unit + 0.5, np.uint8))
            store(tables, 64 * table, rounded)


@inlined
def head_of(blocks: Ids, shape: Shape, block: int) -> tuple[int, int]:
    """The address and the size of a block's heads."""
    return blocks[np.uint64(block), 0], 64 * shape[1]


@inlined
def tail_of(blocks: Ids, shape: Shape, row: int) -> tuple[int, int]:
    """The same of a code's tail, with the bytes after it that make up a whole word."""
    return blocks[np.uint64(row >> 6), 1] + (row & 63) * shape[2], shape[2] + 7


@inlined
def exact_score(blocks: Ids, shape: Shape, probe: Floats, slot: int, row: int) -> Score:
    """The score of the code whose head is in `slot`, and whose tail is in `row`."""
    (anchors, width, tail), head, lane = shape, bytes_at(*head_of(blocks, shape, slot >> 6)), slot & 63
    on_anchors, length_squared = 0.0, 1.0
    for anchor in range(anchors):
        value = coordinate(anchor, head[np.uint64(64 * anchor + lane)])
        on_anchors += probe[anchor] * value
        length_squared -= value * value
    low, high, at = np.float32(0), np.float32(0), TABLES_AT
    for column in range(anchors, width):
        pair = head[np.uint64(64 * column + lane)]
        low += probe[np.uint64(at + (pair & 15))]
        high += probe[np.uint64(at + 16 + (pair >> 4))]
        at += 32
    off_anchors = low + high + _tail_sum(bytes_at(*tail_of(blocks, shape, row)), tail, probe, at)
    return np.float32(on_anchors + np.sqrt(max(length_squared, 0.0)) * off_anchors)


@inlined
def _tail_sum(tail: Bytes, size: int, probe: Floats, at: int) -> float:
    """Reads whole 8-byte words. Past the tail's end the weights are zero."""
    sums = splat(np.float32(0), 64)
    for byte in range(0, size, 8):
        sums = where(load_mask(tail, byte, 64), sums + load(probe, at + 8 * byte, 64), sums)
    return float(total(sums))


@kernel
def score_rows(blocks: Ids, shape: Shape, probes: Floats, slots: Ids, rows: Ids) -> Floats:
    scores = np.empty((len(probes), len(rows)), np.float32)
    for place in range(len(rows)):
        for query in range(len(probes)):
            scores[query, place] = exact_score(blocks, shape, probes[query], slots[place], rows[place])
    return scores


@kernel
def gather_codes(blocks: Ids, shape: Shape, slots: Ids, rows: Ids) -> Bytes:
    codes = np.empty((len(rows), shape[1] + shape[2]), np.uint8)
    for place, slot in enumerate(slots):
        head, tail = (
            bytes_at(*head_of(blocks, shape, slot >> 6)),
            bytes_at(*tail_of(blocks, shape, rows[place])),
        )
        for byte in range(shape[1]):
            codes[place, byte] = head[np.uint64(64 * byte + (slot & 63))]
        for byte in range(shape[2]):
            codes[place, np.uint64(shape[1] + byte)] = tail[byte]
    return codes
