"""The scan behind SimHash and compact codes.

A code is `anchors` bytes of coordinates, then bytes of two nibbles (together its head), then perhaps a
tail of refining bits. Heads are stored in blocks of shape (byte, 64 codes), so that each SIMD lane holds
one code, and blocks are found by their addresses. A query is a row of floats, its probe:

    [weight of each anchor | its length off the anchors | 16 values a nibble | a weight for each tail bit]

and a code's score is

    sum(anchor weights * coordinates) + sqrt(1 - sum(coordinates^2)) * (nibble values + tail weights).

The scan rounds the nibble values to bytes and looks up 64 codes with one shuffle; where each
bit counts by itself and the processor can, it looks up six bits at a time. Its first pass keeps
only each block's best rough score, so it never branches on the data. The shortlist must lie in the blocks
with the highest of those; they are scored again, and the shortlist is then scored in full. The result
does not depend on the order of the rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats, Ids
from flymem.codes.probes import GROUP, Shape, exact_score, head_of, tail_of
from flymem.kernels import top_k
from flymem.kernels.addresses import bytes_at
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.lookup import for_each, look_up, look_up_sixes, spread
from flymem.kernels.simd import (
    bits,
    convert,
    count_bits,
    largest,
    load,
    load_mask,
    lowest_bit,
    multiply_high,
    part,
    prefetch,
    splat,
    store,
    where,
)
from flymem.kernels.vector_type import Vector

Rough = NDArray[np.uint16]

_TILE_BYTES = 1 << 18  # A batch rereads this much from the level 2 cache.
_DOUBT = 0.12  # The share of the top k that the shortlist's weaker half may be expected to hold.
_RENEWED_DOUBT = 0.03  # Where one was too short, doubt falls slowly, and much of it lies further out.
_LONGEST = 32  # How many times longer a shortlist may grow.


@inlined
def _rough_scores(
    blocks: Ids,
    shape: Shape,
    block: int,
    following: int,
    tables: Bytes,
    weights: Rough,
    queries: tuple[int, ...],
) -> Vector:
    """64 lanes for each query, all above zero."""
    (anchors, width, _), head, ahead = (
        shape,
        bytes_at(*head_of(blocks, shape, block)),
        bytes_at(*head_of(blocks, shape, following)),
    )
    lone = len(queries) == 1  # Then the scan waits for memory, so it fetches the following block early.
    scores = spread(weights, queries, 0)
    for anchor in range(anchors):
        level = convert(load(head, 64 * anchor, 64), np.uint16)
        level = (level * level if anchor == 0 else level * 257) ^ 0x8000
        scores += multiply_high(for_each(queries, level), spread(weights, queries, 32 * (1 + anchor)))
        if lone:
            prefetch(ahead, 64 * anchor)
    group, by_sixes = 1 + anchors, tables.shape[1] < 128 * (width - anchors)
    for first in range(anchors, width, GROUP):
        sums, stop = for_each(queries, splat(np.uint8(0), 64)), min(first + GROUP, width)
        if by_sixes:
            table = (first - anchors) // 3 * 256
            for place in range(64 * first, 64 * stop, 192):
                three = load(head, place, 64), load(head, place + 64, 64), load(head, place + 128, 64)
                sums += look_up_sixes(tables, queries, table, three[0], three[1], three[2])
                table += 256
                for line in range(3 if lone else 0):
                    prefetch(ahead, place + 64 * line)
        else:
            for column in range(first, stop):
                sums += look_up(tables, queries, 128 * (column - anchors), load(head, 64 * column, 64))
                if lone:
                    prefetch(ahead, 64 * column)
        scores += convert(sums, np.uint16) * spread(weights, queries, 32 * group)
        group += 1
    return scores


@inlined
def _second_next(mask: Bytes, block: int, stop: int) -> int:
    """The block worth fetching now: the second after this one that has an allowed code."""
    found = 0
    while found < 2 and block + 1 < stop:
        block += 1
        found += bits(load_mask(mask, 8 * block, 64)) != 0
    return block


@kernel
def block_maxima(
    blocks: Ids,
    shape: Shape,
    mask: Bytes,
    tables: Bytes,
    weights: Rough,
    maxima: Rough,
    first: int,
    stop: int,
) -> None:
    """Each query's best rough score among the allowed codes of each block from `first` to `stop`."""
    in_fours = len(tables) - len(tables) % 4
    tile = max(1, _TILE_BYTES // (64 * shape[1]))
    for start in range(first, stop, tile):
        end = min(start + tile, stop)
        for query in range(0, in_fours, 4):
            for block in range(start, end):
                allowed = load_mask(mask, 8 * block, 64)
                if bits(allowed):
                    four = (query, query + 1, query + 2, query + 3)
                    scores = _rough_scores(blocks, shape, block, block, tables, weights, four)
                    maxima[query, block] = largest(where(allowed, part(scores, 0, 64), 0))
                    maxima[query + 1, block] = largest(where(allowed, part(scores, 1, 64), 0))
                    maxima[query + 2, block] = largest(where(allowed, part(scores, 2, 64), 0))
                    maxima[query + 3, block] = largest(where(allowed, part(scores, 3, 64), 0))
        for query in range(in_fours, len(tables)):
            for block in range(start, end):
                allowed = load_mask(mask, 8 * block, 64)
                if bits(allowed):
                    following = _second_next(mask, block, stop)
                    single = _rough_scores(blocks, shape, block, following, tables, weights, (query,))
                    maxima[query, block] = largest(where(allowed, single, 0))


@inlined
def _nth_largest(values: Rough, count: int, nth: int, low: int) -> int:
    """A bar that just the `nth` largest and their ties reach, or else `low`. `count` is a multiple of 64."""
    highest = splat(np.uint16(0), 64)
    for at in range(0, count, 64):
        highest = where(load(values, at, 64) > highest, load(values, at, 64), highest)
    high = signed(largest(highest))
    while low < high:
        trial, reaching = (low + high + 1) >> 1, 0
        for at in range(0, count, 64):
            reaching += count_bits(bits(load(values, at, 64) >= trial))
        if reaching == nth:
            return trial
        low, high = (trial, high) if reaching > nth else (low, trial - 1)
    return low


@inlined
def _places_reaching(values: Rough, count: int, bar: int, places: Ids) -> int:
    found = 0
    for at in range(0, count, 64):
        passing = bits(load(values, at, 64) >= bar)
        while passing:
            places[found] = at + lowest_bit(passing)
            passing &= passing - 1
            found += 1
    return found


@kernel
def rescore(
    blocks: Ids,
    shape: Shape,
    ids: Ids,
    mask: Bytes,
    probes: Floats,
    tables: Bytes,
    weights: Rough,
    maxima: Rough,
    shortlist: int,
    best_ids: Ids,
    best_scores: Floats,
) -> None:
    """Score the `shortlist` best codes by rough score, and any that tie with them, in full.

    Where the shortlist's weaker half still competes for the top k, it is made longer.
    """
    chosen, k = np.empty(maxima.shape[1], np.int64), best_ids.shape[1]
    rough, listed, rows = np.empty(0, np.uint16), np.empty(64, np.uint16), np.empty(0, np.int64)
    for query in range(len(probes)):
        top_ids, top_scores, wanted = best_ids[query], best_scores[query], shortlist
        while True:
            bar = _nth_largest(maxima[query], maxima.shape[1], wanted, signed(1))
            count = 64 * _places_reaching(maxima[query], maxima.shape[1], bar, chosen)
            if len(rough) < count:
                rough, listed, rows = (
                    np.empty(count, np.uint16),
                    np.empty(count + 64, np.uint16),
                    np.empty(count, np.int64),
                )
            for place in range(count >> 6):
                following = chosen[min(place + 1, (count >> 6) - 1)]
                scores = _rough_scores(blocks, shape, chosen[place], following, tables, weights, (query,))
                store(rough, 64 * place, where(load_mask(mask, 8 * chosen[place], 64), scores, 0))
            bar = _nth_largest(rough, count, wanted, bar)
            found = _places_reaching(rough, count, bar, rows)
            for place in range(found):
                listed[place], rows[place] = (
                    rough[rows[place]],
                    64 * chosen[rows[place] >> 6] + (rows[place] & 63),
                )
                prefetch(ids, rows[place])
                for byte in range(0, shape[2] + 63 if shape[2] else 0, 64):
                    prefetch(bytes_at(*tail_of(blocks, shape, rows[place])), min(byte, shape[2] - 1))
            doubt = _score_in_full(
                blocks, shape, ids, probes[query], rows[:found], listed, top_ids, top_scores
            )
            bearable = k * (_DOUBT if wanted == shortlist else _RENEWED_DOUBT)
            if shortlist == k or found < wanted or doubt < bearable or wanted >= _LONGEST * shortlist:
                break
            wanted *= 2
        top_k.finish(top_ids, top_scores)


@inlined
def _score_in_full(
    blocks: Ids,
    shape: Shape,
    ids: Ids,
    probe: Floats,
    rows: Ids,
    rough: Rough,
    top_ids: Ids,
    top_scores: Floats,
) -> float:
    """Returns how many of the top k the weaker half of the rows, by rough score, is expected to hold."""
    store(rough, len(rows), splat(np.uint16(0), 64))
    halfway = _nth_largest(rough, (len(rows) + 63) // 64 * 64, len(rows) // 2, signed(1))
    weak, total, squares = 0, 0.0, 0.0
    top_k.start(top_ids, top_scores)
    for place in range(len(rows)):
        score = exact_score(blocks, shape, probe, rows[place])
        top_k.offer(top_ids, top_scores, ids[rows[place]] if len(ids) else rows[place], score)
        counted = np.float64(score) * (rough[place] < halfway)
        weak, total, squares = weak + (rough[place] < halfway), total + counted, squares + counted * counted
    return _expected_above(weak, total, squares, top_scores[0])


@inlined
def _expected_above(count: int, total: float, squares: float, score: float) -> float:
    """How many of these scores would pass `score`, were they Gaussian."""
    if count < 2:
        return 0.0
    mean = total / count
    return count * math.erfc((score - mean) / math.sqrt(2 * max(squares / count - mean * mean, 1e-12))) / 2
