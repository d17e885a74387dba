"""The scan of only those lists that lie near a query.

Lists are read in rounds, those with the best centres first. The search ends when the later half of the
blocks that it has read holds hardly any of the best rough scores so far, since what lies further out will
hold fewer still. So a query with close neighbours reads little, and one that lies apart from the data, or
among vectors with no structure, reads on.

Each round needs a bar that about so many scores reach. It is taken from peaks, the lane-wise maxima of
several blocks, which are few.
"""

import numpy as np

from flymem.arrays import Bytes, Floats, Ids
from flymem.codes.block_scan import (
    Owners,
    Rough,
    allowed_only,
    any_allowed,
    count_reaching,
    nth_largest,
    places_reaching,
    rough_scores,
    score_shortlist,
)
from flymem.codes.probes import Shape, round_probes
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.locate import add_row, has_row
from flymem.kernels.simd import load, store, where
from flymem.kernels.vector_type import Vector

_FIRST_LISTS = 10
_GROWTH = 1.4
_FEWEST_CONTENDERS = 60
_MOST_LATE = 0.093  # The share of the contenders that the later half may hold, however much was read.
_LATE_A_BLOCK = 0.0036  # Or this for each block read, over the fourth root of all, if that is less.
_MOST_READ = 0.3  # Past this share of the blocks, a full scan is quicker.


@kernel
def search_lists(
    blocks: Ids,
    shape: Shape,
    owners: Owners,
    mask: Bytes,
    centres: Ids,
    starts: Ids,
    ids: Ids,
    probes: Floats,
    by_sixes: bool,
    shortlist: int,
    effort: float,
    best_ids: Ids,
    best_scores: Floats,
) -> int:
    """Returns for how many queries it gave up, because a full scan is quicker. Their best id is set to -1.

    `centres` are blocks of the lists' centres, and `starts` the lists' first slots. Slots from the last
    start on are in no list yet, and are always read.
    """
    lists, contenders, given_up = (
        len(starts) - 1,
        max(_FEWEST_CONTENDERS, shortlist, 6 * best_ids.shape[1]),
        0,
    )
    most, only = signed(len(blocks) * _MOST_READ), (signed(0),)
    nearness, near = np.empty(64 * len(centres), np.uint16), np.empty(64 * len(centres), np.int64)
    scanned, is_scanned = np.empty(most, np.int64), np.empty(len(blocks) // 8 + 1, np.uint8)
    rough, peaks = np.empty(64 * most, np.uint16), np.empty(64 * min(most + 1, contenders // 8), np.uint16)
    near_peaks = np.empty(64 * (len(centres) // 8 + 2), np.uint16)
    for query in range(len(probes)):
        tables, weights = round_probes(probes[query : query + 1], shape[0], shape[1], by_sixes)
        for block in range(len(centres)):
            following = min(block + 2, len(centres) - 1)
            store(nearness, 64 * block, rough_scores(centres, shape, block, following, tables, weights, only))
        nearness[lists:], is_scanned[:], peaks[:], near_peaks[:] = 0, 0, 0, 0
        for block in range(len(centres)):
            _raise_peaks(near_peaks, block, load(nearness, 64 * block, 64))
        waiting = count = _add_blocks(starts[-1], 64 * len(blocks), mask, is_scanned, scanned, signed(0))
        done, bar, wanted, is_sure = 0, signed(1), _FIRST_LISTS * effort, False
        while not is_sure and wanted < lists:
            bound = nth_largest(near_peaks, len(near_peaks), signed(wanted) + 1, signed(1))
            for found in near[: places_reaching(nearness, len(nearness), bound, near)]:
                count = _add_blocks(starts[found], starts[found + 1], mask, is_scanned, scanned, count)
                nearness[found] = 0
            if count == most:
                break
            for place in range(done, count):
                block, following = scanned[place], scanned[min(place + 2, count - 1)]
                scores = rough_scores(blocks, shape, block, following, tables, weights, only)
                store(rough, 64 * place, allowed_only(mask, block, scores))
                _raise_peaks(peaks, place, load(rough, 64 * place, 64))
            done, bar, half = (
                count,
                nth_largest(peaks, len(peaks), contenders, bar),
                64 * ((waiting + count) // 2),
            )
            early, late = count_reaching(rough[:half], bar), count_reaching(rough[half : 64 * count], bar)
            bearable = min(_MOST_LATE, _LATE_A_BLOCK * (count - waiting) / len(blocks) ** 0.25)
            is_sure = bar > 1 and (late + 0.5) * effort < bearable * (early + late)
            wanted = wanted * _GROWTH + 1
        if not is_sure:
            best_ids[query, 0], given_up = -1, given_up + 1
        length, best = shortlist if is_sure else 0, (best_ids[query], best_scores[query])
        while length:
            low, read = bar if length <= contenders else signed(1), rough[: 64 * count]
            length = score_shortlist(
                blocks, shape, owners, ids, probes[query], scanned, read, low, length, shortlist, best
            )
    return given_up


@inlined
def _raise_peaks(peaks: Rough, number: int, scores: Vector) -> None:
    at = 64 * (number % (len(peaks) // 64))
    store(peaks, at, where(scores > load(peaks, at, 64), scores, load(peaks, at, 64)))


@inlined
def _add_blocks(first: int, stop: int, mask: Bytes, is_scanned: Bytes, scanned: Ids, count: int) -> int:
    """Add these slots' new blocks with a live code to `scanned`, while it has room. Returns its new count."""
    for block in range(first >> 6, (stop + 63) >> 6):
        if count < len(scanned) and not has_row(is_scanned, block) and any_allowed(mask, block):
            add_row(is_scanned, block)
            scanned[count] = block
            count += 1
    return count
