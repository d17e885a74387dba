"""Keeps repeats from crowding out other memories: among the candidates, and then among the hits."""

from collections.abc import Callable

import numpy as np

from flymem.arrays import Bytes, Floats, Ids
from flymem.index.layer import WORDING
from flymem.index.rows import FIRST_ROW, Columns, locate, value_of
from flymem.index.snapshot import SearchIndex, rows_in
from flymem.kernels.jit import kernel
from flymem.kernels.tables import first_place, table_for
from flymem.ranking.pool import Pool
from flymem.text.traits import SPECIFIC, TELLS_CHANGE

Search = Callable[[int, Bytes | None], Ids]
"""From a depth and the rows allowed to that many rows, best first and padded with -1."""

_WIDENING = 8
_REWORDED = 0.8  # the likeness from which a memory may only say a lead again
_REWORDINGS_KEPT = 3


def without_repeats(search: Search, index: SearchIndex, depth: int, among: Bytes | None) -> tuple[Ids, Ids]:
    """The best memories that say different things, looking deeper if need be; and the best as found."""
    best = found = search(depth, among)
    distinct = _distinct(index.columns, found)
    if found[-1] >= 0 and 4 * len(distinct) < 3 * depth:
        found = search(_WIDENING * depth, among)
        distinct = _distinct(index.columns, found)
        if found[-1] >= 0 and 2 * len(distinct) < depth:
            rows = rows_in(index.everything if among is None else among)
            distinct = search(depth, index.bitmap_of(_distinct(index.columns, rows)))
    return distinct[:depth], best


@kernel
def _distinct(columns: Columns, found: Ids) -> Ids:
    """One of each speaker's copies of a wording, the last remembered, in the place of the first found."""
    table = table_for(len(found))
    kept, count = np.empty(len(found), np.int64), 0
    for place in found:
        if place >= 0:
            segment, row = locate(columns, place, FIRST_ROW)
            first = first_place(table, value_of(columns, segment, WORDING, row), count)
            kept[first] = place if first == count else max(kept[first], place)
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
