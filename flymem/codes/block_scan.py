"""The scan behind SimHash and compact codes.

A code is `anchors` bytes of coordinates, then bytes of two nibbles (together its head), then perhaps a
tail of refining bits. Heads are stored in blocks of shape (byte, 64 codes), so that each SIMD lane holds
one code. A query is a row of floats, its probe:

    [weight of each anchor | its length off the anchors | 16 values a nibble | a weight for each tail bit]

and a code's score is

    sum(anchor weights * coordinates) + sqrt(1 - sum(coordinates^2)) * (nibble values + tail weights).

The scan rounds the nibble values to bytes and looks up 64 codes with one shuffle. Its first pass keeps
only each block's best rough score, so it never branches on the data. The shortlist must lie in the blocks
with the highest of those; they are scored again, and the shortlist is then scored in full. The result
does not depend on the order of the rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats, Ids
from flymem.codes import top_k
from flymem.codes.jit import inlined, kernel
from flymem.codes.lookup import for_each, look_up, spread
from flymem.codes.probes import GROUP, exact_score
from flymem.codes.simd import (
    bits,
    convert,
    count_bits,
    largest,
    load,
    load_mask,
    lowest_bit,
    multiply_high,
    part,
    splat,
    store,
    where,
)
from flymem.codes.vector_type import Vector

Rough = NDArray[np.uint16]

_TILE_BYTES = 1 << 18  # A batch rereads this much from the level 2 cache.
_DOUBT = 0.06  # The share of the top k that the shortlist's weaker half may be expected to hold.


@inlined
def _rough_scores(
    heads: Bytes, block: int, anchors: int, tables: Bytes, weights: Rough, queries: tuple[int, ...]
) -> Vector:
    """64 lanes for each query, all above zero."""
    width = heads.shape[1]
    at = block * width * 64
    scores = for_each(queries, splat(np.uint16(1), 64))
    for anchor in range(anchors):
        level = convert(load(heads, at + 64 * anchor, 64), np.uint16)
        level = for_each(queries, level * level if anchor == 0 else level * 257)
        flip, weight = spread(weights, queries, 2 * anchor), spread(weights, queries, 2 * anchor + 1)
        scores += multiply_high(level ^ flip, weight)
    group = 2 * anchors
    for first in range(anchors, width, GROUP):
        sums = for_each(queries, splat(np.uint8(0), 64))
        for column in range(first, min(first + GROUP, width)):
            pair = load(heads, at + 64 * column, 64)
            table = 32 * (column - anchors)
            sums += look_up(tables, queries, table, pair & 15) + look_up(
                tables, queries, table + 16, pair >> 4
            )
        scores += convert(sums, np.uint16) * spread(weights, queries, group)
        group += 1
    return scores


@kernel
def block_maxima(
    heads: Bytes,
    anchors: int,
    mask: Bytes,
    tables: Bytes,
    weights: Rough,
    maxima: Rough,
    first: int,
    stop: int,
) -> None:
    """Each query's best rough score among the allowed codes of each block from `first` to `stop`."""
    in_fours = len(tables) - len(tables) % 4
    tile = max(1, _TILE_BYTES // (64 * heads.shape[1]))
    for start in range(first, stop, tile):
        end = min(start + tile, stop)
        for query in range(0, in_fours, 4):
            for block in range(start, end):
                allowed = load_mask(mask, 8 * block, 64)
                if bits(allowed):
                    four = (query, query + 1, query + 2, query + 3)
                    scores = _rough_scores(heads, block, anchors, tables, weights, four)
                    maxima[query, block] = largest(where(allowed, part(scores, 0, 64), 0))
                    maxima[query + 1, block] = largest(where(allowed, part(scores, 1, 64), 0))
                    maxima[query + 2, block] = largest(where(allowed, part(scores, 2, 64), 0))
                    maxima[query + 3, block] = largest(where(allowed, part(scores, 3, 64), 0))
        for query in range(in_fours, len(tables)):
            for block in range(start, end):
                allowed = load_mask(mask, 8 * block, 64)
                if bits(allowed):
                    single = _rough_scores(heads, block, anchors, tables, weights, (query,))
                    maxima[query, block] = largest(where(allowed, single, 0))


@inlined
def _nth_largest(values: Rough, count: int, nth: int) -> int:
    """Among the first `count` values, a multiple of 64; never below 1, as zero marks what is not allowed."""
    found = 0
    for bit in range(15, -1, -1):
        trial, reaching = found | 1 << bit, 0
        for at in range(0, count, 64):
            reaching += count_bits(bits(load(values, at, 64) >= trial))
        if reaching >= nth:
            found = trial
        if reaching == nth:
            break
    return max(found, 1)


@kernel
def rescore(
    heads: Bytes,
    tails: Bytes,
    anchors: int,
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
    blocks, k = np.empty(maxima.shape[1], np.int64), best_ids.shape[1]
    rough = np.empty(0, np.uint16)
    for query in range(len(probes)):
        probe, top_ids, top_scores, wanted = probes[query], best_ids[query], best_scores[query], shortlist
        while True:
            count = _blocks_reaching(
                maxima[query], _nth_largest(maxima[query], maxima.shape[1], wanted), blocks
            )
            if len(rough) < 64 * count:
                rough = np.empty(64 * count, np.uint16)
            for place in range(count):
                scores = _rough_scores(heads, blocks[place], anchors, tables, weights, (query,))
                store(rough, 64 * place, where(load_mask(mask, 8 * blocks[place], 64), scores, 0))
            bar, halfway = (
                _nth_largest(rough, 64 * count, wanted),
                _nth_largest(rough, 64 * count, wanted // 2),
            )
            weak, total, squares = 0, 0.0, 0.0
            top_k.start(top_ids, top_scores)
            for place in range(count):
                passing = bits(load(rough, 64 * place, 64) >= bar)
                while passing:
                    lane = lowest_bit(passing)
                    passing &= passing - 1
                    score = exact_score(heads, tails, anchors, probe, 64 * blocks[place] + lane)
                    top_k.offer(top_ids, top_scores, ids[64 * blocks[place] + lane], score)
                    is_weak = rough[64 * place + lane] < halfway
                    weak, total, squares = (
                        weak + is_weak,
                        total + is_weak * np.float64(score),
                        squares + is_weak * np.float64(score) ** 2,
                    )
            if (
                shortlist == k
                or bar == 1
                or _expected_above(weak, total, squares, top_scores[0]) < _DOUBT * k
            ):
                break
            wanted *= 3
        top_k.finish(top_ids, top_scores)


@inlined
def _expected_above(count: int, total: float, squares: float, score: float) -> float:
    """How many of these scores would pass `score`, were they Gaussian."""
    if count < 2:
        return 0.0
    mean = total / count
    return count * math.erfc((score - mean) / math.sqrt(2 * max(squares / count - mean * mean, 1e-12))) / 2


@inlined
def _blocks_reaching(maxima: Rough, bar: int, blocks: Ids) -> int:
    count = 0
    for at in range(0, len(maxima), 64):
        passing = bits(load(maxima, at, 64) >= bar)
        while passing:
            blocks[count] = at + lowest_bit(passing)
            passing &= passing - 1
            count += 1
    return count
