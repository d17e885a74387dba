"""A query as the scan reads it, in full and rounded. `block_scan` gives the layout."""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats, Ids
from flymem.codes.jit import inlined, kernel
from flymem.codes.simd import convert, largest, load, load_mask, splat, store, total, where
from flymem.codes.top_k import Score

LENGTH_AT = 14
STEP_AT = 15  # The least unit of the rounded tables. At 1, whole numbers such as bit counts stay exact.
TABLES_AT = 16
GROUP = 16  # This many bytes of a code are summed in 8 bits before the sum is widened.

_GROUP_ROOM = 255 - GROUP  # Each of a group's 2 * GROUP entries can round up by a half.
_SCORE_ROOM = 60_000  # With all rounding, a rough score stays within 16 bits.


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
def round_probes(probes: Floats, anchors: int, width: int) -> tuple[Bytes, NDArray[np.uint16]]:
    """Byte tables for the nibbles; a flip and a weight for each anchor, then a weight for each group."""
    nibbles = 2 * (width - anchors)
    groups = (width - anchors + GROUP - 1) // GROUP
    tables = np.empty((len(probes), 16 * nibbles), np.uint8)
    weights = np.empty((len(probes), 2 * anchors + groups), np.uint16)
    spans = np.empty(groups)
    for query in range(len(probes)):
        probe = probes[query]
        # Near neighbours lie about as far off the anchors as the query, so its length stands in for theirs.
        length, whole = probe[LENGTH_AT], 0.0
        for group in range(groups):
            span = 0.0
            for nibble in range(2 * GROUP * group, min(2 * GROUP * (group + 1), nibbles)):
                values = load(probe, TABLES_AT + 16 * nibble, 16)
                span += largest(values) + largest(0 - values)
            spans[group] = span * length
            whole += spans[group]
        for anchor in range(anchors):
            whole += abs(_anchor_range(probe, anchor))
        step = max(whole / _SCORE_ROOM, probe[STEP_AT], 1e-20)
        for anchor in range(anchors):
            weights[query, 2 * anchor] = 0xFFFF if _anchor_range(probe, anchor) < 0 else 0
            weights[query, 2 * anchor + 1] = abs(_anchor_range(probe, anchor)) / step
        for group in range(groups):
            weight = int(spans[group] / (_GROUP_ROOM * step)) + 1
            weights[query, 2 * anchors + group] = weight
            for nibble in range(2 * GROUP * group, min(2 * GROUP * (group + 1), nibbles)):
                values = load(probe, TABLES_AT + 16 * nibble, 16)
                rounded = (values + largest(0 - values)) * (length / (weight * step)) + 0.5
                store(tables[query], 16 * nibble, convert(rounded, np.uint8))
    return tables, weights


@inlined
def exact_score(heads: Bytes, tails: Bytes, anchors: int, probe: Floats, row: int) -> Score:
    block, lane = np.uint64(row >> 6), np.uint64(row & 63)
    on_anchors, length_squared = 0.0, 1.0
    for anchor in range(anchors):
        value = coordinate(anchor, heads[block, anchor, lane])
        on_anchors += probe[anchor] * value
        length_squared -= value * value
    low, high, at = np.float32(0), np.float32(0), TABLES_AT
    for column in range(anchors, heads.shape[1]):
        pair = heads[block, np.uint64(column), lane]
        low += probe[np.uint64(at + (pair & 15))]
        high += probe[np.uint64(at + 16 + (pair >> 4))]
        at += 32
    off_anchors = low + high + _tail_sum(tails, probe, at, row)
    return np.float32(on_anchors + np.sqrt(max(length_squared, 0.0)) * off_anchors)


@inlined
def _tail_sum(tails: Bytes, probe: Floats, at: int, row: int) -> float:
    """Reads whole 8-byte words. Past the tail's end the weights are zero, and `tails` has spare rows."""
    sums = splat(np.float32(0), 64)
    for byte in range(0, tails.shape[1], 8):
        sums = where(
            load_mask(tails, row * tails.shape[1] + byte, 64), sums + load(probe, at + 8 * byte, 64), sums
        )
    return float(total(sums))


@kernel
def score_rows(heads: Bytes, tails: Bytes, anchors: int, probe: Floats, rows: Ids) -> Floats:
    scores = np.empty(len(rows), np.float32)
    for place in range(len(rows)):
        scores[place] = exact_score(heads, tails, anchors, probe, rows[place])
    return scores
