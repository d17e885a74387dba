"""Step 2: pick the bounded pool of memories that gets scored.

It holds the best matches by meaning and by keyword, those of a named period or speaker, the turns around all
of these, and what a second search finds from the first hits: an update seldom resembles the question, and
often shares a name with the fact that it replaces.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.index.search_index import SearchIndex
from flymem.index.timeline import (
    DAY,
    SESSION,
    SPEAKER,
    Timeline,
)
from flymem.kernels.jit import kernel
from flymem.ranking.pool import Pool, gather
from flymem.ranking.query import Query
from flymem.ranking.repeats import without_repeats
from flymem.ranking.weights import Reading
from flymem.retrievers import BM25Retriever
from flymem.retrievers.bm25_kernels import Documents

DEPTH = 20
"""How many memories each search puts forward, unless more hits are asked for."""
DAYS_TO_TELL = 7
"""People speak of an event for about this long after it."""
DAYS_LATELY = 14
LEADS = 6
"""How many of the best matches are checked for updates."""


_RARE_SPEAKER = 0.25
_RARE_TERMS = 6
_RARE_SHARE = 0.01  # of the memories, at most, hold a rare term
_SECOND_DEPTH = 16
_NO_IDS = np.empty(0, np.int64)


class Candidates(NamedTuple):
    pool: Pool
    searched: int
    """How many memories the filters allow."""


def candidates_for(
    query: Query, vector: Floats, index: SearchIndex, reading: Reading, k: int, allowed: Ids | None
) -> Candidates:
    """`allowed` is ascending. Other memories can be in the pool as context, and are marked."""
    timeline, depth = index.timeline, max(k, DEPTH)
    # A name that is all over the store would fill the keyword hits with greetings.
    rare = query.speakers if query.spoken < _RARE_SPEAKER else []
    terms = index.words.numbered(query.terms + query.names if rare else query.terms)
    near, more_near = without_repeats(partial(index.nearest, vector), timeline, max(k, 3 * DEPTH), allowed)
    matching, more_matching = without_repeats(partial(index.words.matching, terms), timeline, depth, allowed)
    last = _last_time(query, timeline, allowed)
    focused = _focused(query, rare, last, vector, index, reading, allowed)
    second = _second_search(near, matching, index.words, allowed)
    core = [near[:DEPTH], matching[:DEPTH], focused]
    seeds = np.concatenate([*core, near[DEPTH:], matching[DEPTH:], second, more_near, more_matching])
    pool = gather(
        timeline.keys,
        timeline.columns,
        seeds,
        sum(map(len, core)),
        _NO_IDS if allowed is None else allowed,
        allowed is not None,
    )
    if query.last_time:
        pool["last_time"] = np.isin(pool["key"], timeline.keys[last])
    return Candidates(pool, len(index) if allowed is None else len(allowed))


def _last_time(query: Query, timeline: Timeline, allowed: Ids | None) -> Ids:
    """The rows of the last session or day, or of the last days for "lately".

    A session of today may be the present one, so the one before it counts too.
    """
    if not (query.last_time or query.lately):
        return _NO_IDS
    rows = timeline.rows_of(timeline.keys if allowed is None else allowed)
    days, sessions = timeline.columns[DAY, rows], timeline.columns[SESSION, rows]
    wanted = np.zeros(len(rows), bool)
    if query.lately and len(rows):
        wanted = days > days.max() - DAYS_LATELY
    for _ in range(2 if query.last_time else 0):
        if len(left := np.flatnonzero(~wanted)[::-1]):
            last = left[days[left].argmax()]
            wanted |= sessions == sessions[last] if sessions[last] >= 0 else days == days[last]
            if days[last] != query.today:
                break
    return rows[wanted]


def _focused(
    query: Query,
    speakers: list[int],
    last: Ids,
    vector: Floats,
    index: SearchIndex,
    reading: Reading,
    allowed: Ids | None,
) -> Ids:
    """The nearest memories of a named period or speaker, which a search of the whole may not reach."""
    if not (len(query.periods) or speakers or len(last)):
        return _NO_IDS
    timeline, no_topic = index.timeline, query.kind.no_topic
    days = timeline.columns[DAY, : len(timeline.keys)]
    wanted = np.full(len(days), not (len(query.periods) or len(last)))
    wanted[last] = True
    for first, end in query.periods.tolist():
        wanted |= (days >= first) & (days <= end + DAYS_TO_TELL * (no_topic < 0.5))
    if speakers:
        # For a few values, "sort" makes one vectorised comparison each; the default builds a table.
        wanted &= np.isin(timeline.columns[SPEAKER, : len(days)], np.array(speakers, np.int32), kind="sort")
    keys: Ids = timeline.keys[wanted]
    if 2 * len(keys) > len(timeline) and no_topic < 0.5:
        return _NO_IDS
    if allowed is not None:
        keys = keys[np.isin(keys, allowed, assume_unique=True)]
    if len(keys) <= 2 * DEPTH:
        return keys
    if len(reading.directions):
        vector = vector + 2 * no_topic * reading.directions[1]
    return without_repeats(partial(index.nearest, vector), timeline, DEPTH, keys)[0]


def _second_search(near: Ids, matching: Ids, words: BM25Retriever, allowed: Ids | None) -> Ids:
    """What shares the rarest words of the first hits."""
    if len(near) < DEPTH:
        return _NO_IDS
    first = np.array([key for key in near[:2].tolist() + matching[:1].tolist() if key >= 0])
    common = max(int(_RARE_SHARE * len(words)), DEPTH)
    return words.matching(_rare_terms(words.documents, words.rows_of(first), common), _SECOND_DEPTH, allowed)


@kernel
def _rare_terms(documents: Documents, rows: Ids, common: int) -> Ids:
    """Of each row, the rarest terms that another memory holds too. Terms that tie stay or go together."""
    found, count = np.empty(_RARE_TERMS * len(rows), np.int64), 0
    for row in rows:
        terms = documents.terms[documents.starts[row] : documents.starts[row + 1]]
        rarest = np.full(_RARE_TERMS + 1, common, np.int64)
        for term in terms:
            frequency, at = documents.frequencies[term], _RARE_TERMS
            if 1 < frequency < rarest[at]:
                while at and rarest[at - 1] > frequency:
                    rarest[at] = rarest[at - 1]
                    at -= 1
                rarest[at] = frequency
        for term in terms:
            if 1 < documents.frequencies[term] < rarest[_RARE_TERMS]:
                found[count] = term
                count += 1
    return found[:count]
