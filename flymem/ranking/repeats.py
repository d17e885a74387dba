"""Keeps repeats from crowding out other memories: among the candidates, and then among the hits."""

from collections.abc import Callable

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.index.timeline import PIECES, WORDING, Ints, Timeline, place
from flymem.kernels.jit import kernel
from flymem.ranking.pool import Pool, first_place, table_for
from flymem.text.traits import SPECIFIC, TELLS_CHANGE

Search = Callable[[int, Ids | None], Ids]
"""From a depth and the keys allowed to that many keys, best first and padded with -1."""

_WIDENING = 8
_REWORDED = 0.8  # the likeness from which a memory may only say a lead again
_REWORDINGS_KEPT = 3


def without_repeats(search: Search, timeline: Timeline, depth: int, among: Ids | None) -> tuple[Ids, Ids]:
    """The best memories that say different things, looking deeper if need be; and the best as found."""
    best = found = search(depth, among)
    distinct = _distinct(timeline.keys, timeline.columns, found)
    if found[-1] >= 0 and 4 * len(distinct) < 3 * depth:
        found = search(_WIDENING * depth, among)
        distinct = _distinct(timeline.keys, timeline.columns, found)
        if found[-1] >= 0 and 2 * len(distinct) < depth:
            keys = timeline.keys if among is None else among
            distinct = search(depth, np.sort(_distinct(timeline.keys, timeline.columns, keys)))
    return distinct[:depth], best


@kernel
def _distinct(keys: Ids, columns: Ints, found: Ids) -> Ids:
    """One of each speaker's copies of a wording, the last remembered, in the place of the first found."""
    table = table_for(len(found))
    kept, count = np.empty(len(found), np.int64), 0
    for key in found:
        row = place(keys, key)
        if key >= 0 and columns[PIECES, row]:
            first = first_place(table, columns[WORDING, row], count)
            kept[first] = key if first == count else max(kept[first], key)
            count += first == count
    return kept[:count]


@kernel
def repeats_last(pool: Pool, order: Ids, scores: Floats, likeness: Floats) -> Ids:
    """The allowed places in `order`, and after them the repeats, whose scores are lowered to match.

    A repeat has the wording and speaker of a better hit; or it is the fourth or a later one to be very like
    one lead, and has no name, figure or word of change that could set it apart.
    """
    count = len(order)
    while count and scores[order[count - 1]] == -np.inf:
        count -= 1
    drop = np.float32(1 + scores[order[0]] - scores[order[count - 1]] if count else 0)
    wordings, alike = table_for(count), np.zeros(len(likeness), np.int64)
    ordered, repeats = np.empty(count, np.int64), np.empty(count, np.int64)
    kept = 0
    for number in range(count):
        at = order[number]
        repeat = first_place(wordings, pool[at]["wording"], number) != number
        for lead in range(0 if repeat or pool[at]["traits"] & (SPECIFIC | TELLS_CHANGE) else len(likeness)):
            alike[lead] += likeness[lead, at] > _REWORDED
            repeat |= likeness[lead, at] > _REWORDED and alike[lead] > _REWORDINGS_KEPT
        if repeat:
            repeats[number - kept], scores[at] = at, scores[at] - drop
        else:
            ordered[kept], kept = at, kept + 1
    for number in range(kept, count):
        ordered[number] = repeats[number - kept]
    return ordered
