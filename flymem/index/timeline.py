"""A page of memories or of sessions in the order of time, from the filter layer and with no row read."""

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from flymem.arrays import Bytes, Ids
from flymem.index.facts import UNDATED, label_field
from flymem.index.layer import POSTINGS, TERM_STARTS, TIME, Layer
from flymem.index.rows import FIRST_ROW, PLACE
from flymem.index.snapshot import Snapshot, rows_in

_NAME, _FIRST, _LAST, _COUNT, _LAST_KEY = range(5)
_NEVER = 2**63 - 1  # The first time of what is undated, so that any date comes before it.


def keys_by_time(
    filters: Snapshot, among: Bytes, limit: int | None, offset: int, newest_first: bool
) -> list[int]:
    """A page of these rows' keys: undated first, then by time, then as remembered; or the reverse."""
    times, rows = np.empty(8 * len(among), np.int64), rows_in(among)
    for layer, first in zip(filters.layers, filters.columns[:, PLACE, FIRST_ROW], strict=False):
        times[first : first + layer.header.rows] = layer.column(TIME)
    keys: list[int] = filters.keys_of(rows[_page(times[rows], rows, limit, offset, newest_first)]).tolist()
    return keys


def sessions(
    filters: Snapshot, limit: int | None, offset: int
) -> list[tuple[int | None, int | None, int, int]]:
    """A page of sessions, the last to end first: each one's first and last time, count, and last key."""
    whole = _sessions_of(filters)
    page = whole[_FIRST:, _page(whole[_LAST], whole[_LAST_KEY], limit, offset, True)]
    return [
        (None, None, count, key) if last == UNDATED else (first, last, count, key)
        for first, last, count, key in page.T.tolist()
    ]


def _sessions_of(filters: Snapshot) -> Ids:
    """A column for each session, joined from its parts in the segments. The snapshot keeps it."""
    if filters.sessions is None:
        parts = np.concatenate([np.empty((5, 0), np.int64), *map(_sessions_in, filters.layers)], axis=1)
        parts = parts.take(parts[_NAME].argsort(), axis=1)
        starts = np.flatnonzero(np.diff(parts[_NAME], prepend=~parts[_NAME, :1]))
        filters.sessions = _summed(starts, parts[_NAME, starts], *parts[_FIRST:])
    return filters.sessions


def _sessions_in(layer: Layer) -> Ids:
    """A column for each session that the segment has a part of, named by a hash. The layer keeps it."""
    if layer.sessions is None:
        facts, field = layer.facts.view(f"S{layer.header.fact_bytes}"), label_field("session")
        first, stop = facts.searchsorted([field, field + b"\xff"])
        starts = layer.column(TERM_STARTS)[first : stop + 1]
        rows = layer.column(POSTINGS)[starts[0] : starts[-1]]
        names = np.fromiter(map(xxh3_64_intdigest, facts[first:stop].tolist()), np.uint64).view(np.int64)
        times = layer.column(TIME)[rows]
        firsts = np.where(times == UNDATED, _NEVER, times)
        layer.sessions = _summed(
            starts[:-1] - starts[0], names, firsts, times, np.ones_like(rows), layer.keys()[rows]
        )
    return layer.sessions


def _summed(starts: Ids, names: Ids, firsts: Ids, lasts: Ids, counts: Ids, keys: Ids) -> Ids:
    """One session from each run of parts that begins at one of `starts`."""
    ways = (np.minimum, firsts), (np.maximum, lasts), (np.add, counts), (np.maximum, keys)
    return np.array([names, *(way.reduceat(values, starts) for way, values in ways)])


def _page(values: Ids, ties: Ids, limit: int | None, offset: int, descending: bool) -> Ids:
    """The places of one page of the values in order, sorting no others. `ties` are distinct."""
    if descending:
        values, ties = ~values, ~ties
    stop = len(values) if limit is None else min(offset + limit, len(values))
    if offset >= stop:
        return np.empty(0, np.int64)
    places = np.flatnonzero(_least(values, ties, stop)) if stop < len(values) else np.arange(stop)
    if offset:
        places = places[~_least(values[places], ties[places], offset)]
    return places[np.lexsort((ties[places], values[places]))]


def _least(values: Ids, ties: Ids, count: int) -> NDArray[np.bool_]:
    """Marks the first `count` in order, which are fewer than all."""
    border = np.partition(values, count)[count]
    least: NDArray[np.bool_] = values < border
    level, wanted = np.flatnonzero(values == border), count - np.count_nonzero(least)
    least[level] = ties[level] < np.partition(ties[level], wanted)[wanted]
    return least
