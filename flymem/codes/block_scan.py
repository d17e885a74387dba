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
from flymem.kernels.jit import inlined, kernel, signed, step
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
from flymem.kernels.tables import first_place, table_for
from flymem.kernels.vector_type import Vector

Rough = NDArray[np.uint16]
Owners = NDArray[np.int32]
"""The row of the head in each slot of the blocks. It is empty where every head is in the slot of its row."""

_TILE_BYTES = 1 << 18  # A batch rereads this much from the level 2 cache.
_DOUBT = 0.12  # The share of the top k that the shortlist's weaker half may be expected to hold.
_RENEWED_DOUBT = 0.03  # Where one was too short, doubt falls slowly, and much of it lies further out.
_LONGEST = 32  # How many times longer a shortlist may grow.


@inlined
def rough_scores(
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
def any_allowed(mask: Bytes, block: int) -> bool:
    return bool(bits(load(mask, 8 * block, 8) > 0))


@inlined
def allowed_only(mask: Bytes, block: int, scores: Vector) -> Vector:
    """Zero for the others. The mask is loaded late: to keep one across a loop, AVX2 takes it apart."""
    return where(load_mask(mask, 8 * block, 64), scores, 0)


@inlined
def _second_next(mask: Bytes, block: int, stop: int) -> int:
    """The block worth fetching now: the second after this one that has an allowed code."""
    found = 0
    while found < 2 and block + 1 < stop:
        block += 1
        found += any_allowed(mask, block)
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
                if any_allowed(mask, block):
                    four = (query, query + 1, query + 2, query + 3)
                    scores = rough_scores(blocks, shape, block, block, tables, weights, four)
                    maxima[query, block] = largest(allowed_only(mask, block, part(scores, 0, 64)))
                    maxima[query + 1, block] = largest(allowed_only(mask, block, part(scores, 1, 64)))
                    maxima[query + 2, block] = largest(allowed_only(mask, block, part(scores, 2, 64)))
                    maxima[query + 3, block] = largest(allowed_only(mask, block, part(scores, 3, 64)))
        for query in range(in_fours, len(tables)):
            for block in range(start, end):
                if any_allowed(mask, block):
                    following = _second_next(mask, block, stop)
                    single = rough_scores(blocks, shape, block, following, tables, weights, (query,))
                    maxima[query, block] = largest(allowed_only(mask, block, single))


@inlined
def nth_largest(values: Rough, count: int, nth: int, low: int) -> int:
    """A bar that just the `nth` largest and their ties reach, or else `low`. `count` is a multiple of 64."""
    highest = splat(np.uint16(0), 64)
    for at in range(0, count, 64):
        highest = where(load(values, at, 64) > highest, load(values, at, 64), highest)
    high = signed(largest(highest))
    while low < high:
        trial = (low + high + 1) >> 1
        reaching = count_reaching(values[:count], trial)
        if reaching == nth:
            return trial
        low, high = (trial, high) if reaching > nth else (low, trial - 1)
    return low


@inlined
def count_reaching(values: Rough, bar: int) -> int:
    count = 0
    for at in range(0, len(values), 64):
        count += count_bits(bits(load(values, at, 64) >= bar))
    return count


@inlined
def places_reaching(values: Rough, count: int, bar: int, places: Ids) -> int:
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
    owners: Owners,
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
    """Find each query's shortlist in the blocks with the highest maxima, and the top k in that."""
    chosen = np.empty(maxima.shape[1], np.int64)
    for query in range(len(probes)):
        wanted = shortlist
        while wanted:
            bar = nth_largest(maxima[query], maxima.shape[1], wanted, signed(1))
            count = places_reaching(maxima[query], maxima.shape[1], bar, chosen)
            rough = np.empty(64 * count, np.uint16)
            for place in range(count):
                following = chosen[min(place + 1, count - 1)]
                scores = rough_scores(blocks, shape, chosen[place], following, tables, weights, (query,))
                store(rough, 64 * place, allowed_only(mask, chosen[place], scores))
            best = best_ids[query], best_scores[query]
            wanted = score_shortlist(
                blocks, shape, owners, ids, probes[query], chosen, rough, bar, wanted, shortlist, best
            )


@step
def score_shortlist(
    blocks: Ids,
    shape: Shape,
    owners: Owners,
    ids: Ids,
    probe: Floats,
    chosen: Ids,
    rough: Rough,
    bar: int,
    wanted: int,
    usual: int,
    best: tuple[Ids, Floats],
) -> int:
    """Score in full the `wanted` best codes of the chosen blocks, and any that tie with them, into `best`.

    `rough` has those blocks' rough scores, and the wanted ones reach `bar`. Returns 0, or a greater number
    to want if the shortlist's weaker half still competes for the top k. The `usual` number is the first.
    """
    (top_ids, top_scores), slots = best, np.empty(len(rough), np.int64)
    reaching = places_reaching(
        rough, len(rough), bar if bar > 1 else nth_largest(rough, len(rough), wanted, bar), slots
    )
    listed, found = np.zeros(reaching + 64, np.uint16), 0
    for place in range(reaching):
        listed[place] = rough[slots[place]]
    bar = nth_largest(listed, (reaching + 63) // 64 * 64, wanted, bar)
    for place in range(reaching):
        listed[found], slots[found] = listed[place], 64 * chosen[slots[place] >> 6] + (slots[place] & 63)
        found += listed[found] >= bar
    rows = _distinct_rows(owners, slots[:found], listed) if len(owners) else slots[:found]
    for row in rows:
        for byte in range(0, shape[2] + 63 if shape[2] else 0, 64):
            prefetch(bytes_at(*tail_of(blocks, shape, row)), min(byte, shape[2] - 1))
    scores, k = np.empty(len(rows), np.float32), len(top_ids)
    doubt = _score_in_full(blocks, shape, probe, slots, rows, listed, scores, top_ids, top_scores)
    if len(ids):
        _choose_by_ids(ids, rows, scores, top_ids, top_scores)
    top_k.finish(top_ids, top_scores)
    bearable = k * (_DOUBT if wanted == usual else _RENEWED_DOUBT)
    return 0 if usual == k or found < wanted or doubt < bearable or wanted >= _LONGEST * usual else 2 * wanted


@step
def _distinct_rows(owners: Owners, slots: Ids, rough: Rough) -> Ids:
    """The rows of these slots, each once. The slots that are kept, and their scores, move to the front."""
    rows, seen, kept = np.empty(len(slots), np.int64), table_for(len(slots)), 0
    for place in range(len(slots)):  # Apart from the next loop, so that these reads wait for memory together.
        rows[place] = owners[slots[place]]
    for place in range(len(slots)):
        rows[kept], slots[kept], rough[kept] = rows[place], slots[place], rough[place]
        kept += first_place(seen, rows[place], place) == place
    return rows[:kept]


@inlined
def _score_in_full(
    blocks: Ids,
    shape: Shape,
    probe: Floats,
    slots: Ids,
    rows: Ids,
    rough: Rough,
    scores: Floats,
    top_ids: Ids,
    top_scores: Floats,
) -> float:
    """Returns how many of the top k the weaker half of the rows, by rough score, is expected to hold."""
    store(rough, len(rows), splat(np.uint16(0), 64))
    halfway = nth_largest(rough, (len(rows) + 63) // 64 * 64, len(rows) // 2, signed(1))
    weak, total, squares = 0, 0.0, 0.0
    top_k.start(top_ids, top_scores)
    for place in range(len(rows)):
        score = scores[place] = exact_score(blocks, shape, probe, slots[place], rows[place])
        top_k.offer(top_ids, top_scores, rows[place], score)
        counted = np.float64(score) * (rough[place] < halfway)
        weak, total, squares = weak + (rough[place] < halfway), total + counted, squares + counted * counted
    return _expected_above(weak, total, squares, top_scores[0])


@inlined
def _choose_by_ids(ids: Ids, rows: Ids, scores: Floats, top_ids: Ids, top_scores: Floats) -> None:
    """Redo a heap of rows with their ids, which settle ties. Each id is a cache miss, so few are read."""
    least = top_scores[0]
    for place in range(len(rows)):
        prefetch(ids, rows[place] if scores[place] >= least else 0)
    top_k.start(top_ids, top_scores)
    for place in range(len(rows)):
        if scores[place] >= least:
            top_k.offer(top_ids, top_scores, ids[rows[place]], scores[place])


@inlined
def _expected_above(count: int, total: float, squares: float, score: float) -> float:
    """How many of these scores would pass `score`, were they Gaussian."""
    if count < 2:
        return 0.0
    mean = total / count
    return count * math.erfc((score - mean) / math.sqrt(2 * max(squares / count - mean * mean, 1e-12))) / 2
