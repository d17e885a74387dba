"""Step 2: pick the bounded pool of memories that gets scored.

It holds the best matches by meaning and by keyword, those of a named period or speaker, the turns around all
of these, and what a second search finds from the first hits: an update seldom resembles the question, and
often shares a name with the fact that it replaces.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from flymem.arrays import Bytes, Floats, Ids
from flymem.index.keywords import Words, distinct_words, words_of
from flymem.index.rows import latest
from flymem.index.snapshot import SearchIndex, count_in, rows_in
from flymem.index.terms import NO_SESSION
from flymem.kernels.jit import kernel
from flymem.ranking.pool import Pool, gather
from flymem.ranking.query import Query
from flymem.ranking.repeats import without_repeats
from flymem.ranking.weights import Reading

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
    query: Query,
    vector: Floats,
    index: SearchIndex,
    reading: Reading,
    k: int,
    allowed: Bytes | None,
    also: Ids,
) -> Candidates:
    """`allowed` holds only indexed rows. Others can be in the pool as context, and are marked.

    The rows in `also` join the pool whether or not a search finds them.
    """
    depth, among = max(k, DEPTH), index.everything if allowed is None else allowed
    # A name that is all over the store would fill the keyword hits with greetings.
    rare = query.speakers if query.spoken < _RARE_SPEAKER else _NO_IDS
    terms = query.terms if len(rare) else query.terms[: len(query.keywords)]
    near, more_near = without_repeats(partial(index.nearest, vector), index, max(k, 3 * DEPTH), allowed)
    matching, more_matching = without_repeats(partial(index.matching, terms), index, depth, allowed)
    last = _last_time(query, index, among)
    focused = _focused(query, rare, last, vector, index, reading, among)
    second = _second_search(near, matching, index, allowed)
    core = [near[:DEPTH], matching[:DEPTH], focused]
    seeds = np.concatenate([*core, near[DEPTH:], matching[DEPTH:], second, more_near, more_matching, also])
    pool = gather(index.columns, seeds, sum(map(len, core)), among)
    if query.last_time and last is not None:
        rows = pool["row"][:-1]
        pool["last_time"][:-1] = last[rows >> 3] >> (rows & 7) & 1
    return Candidates(pool, len(index) if allowed is None else count_in(allowed))


def _last_time(query: Query, index: SearchIndex, among: Bytes) -> Bytes | None:
    """The rows of the last session or day, or of the last days for "lately".

    A session of today may be the present one, so the one before it counts too.
    """
    if not (query.last_time or query.lately) or not among.any():
        return None
    wanted = index.no_rows()
    if query.lately:
        _, day, _ = latest(index.columns, among)
        wanted |= index.during(day - DAYS_LATELY + 1, day)
    for _ in range(2 if query.last_time else 0):
        found, day, session = latest(index.columns, among & ~wanted)
        if found:
            wanted |= index.during(day, day) if session == NO_SESSION else index.holding(np.array([session]))
        if day != query.today:
            break
    return wanted & among


def _focused(
    query: Query,
    speakers: Ids,
    last: Bytes | None,
    vector: Floats,
    index: SearchIndex,
    reading: Reading,
    among: Bytes,
) -> Ids:
    """The nearest memories of a named period or speaker, which a search of the whole may not reach."""
    timed, no_topic = len(query.periods) or last is not None, query.kind.no_topic
    if not (timed or len(speakers)):
        return _NO_IDS
    wanted = (index.no_rows() if timed else index.everything) if last is None else last
    for first, end in query.periods.tolist():
        wanted = wanted | index.during(first, end + DAYS_TO_TELL * (no_topic < 0.5))
    wanted = wanted & (index.holding(speakers) if len(speakers) else index.everything)
    if 2 * count_in(wanted) > len(index) and no_topic < 0.5:
        return _NO_IDS
    if count_in(wanted := wanted & among) <= 2 * DEPTH:
        return rows_in(wanted)
    if len(reading.directions):
        vector = vector + 2 * no_topic * reading.directions[1]
    return without_repeats(partial(index.nearest, vector), index, DEPTH, wanted)[0]


def _second_search(near: Ids, matching: Ids, index: SearchIndex, allowed: Bytes | None) -> Ids:
    """What shares the rarest words of the first hits."""
    if len(near) < DEPTH:
        return _NO_IDS
    first = np.array([row for row in near[:2].tolist() + matching[:1].tolist() if row >= 0])
    words = distinct_words(words_of(index.columns, first), np.arange(len(first)))
    rare = _rare_terms(words, index.frequencies(words[1]), max(int(_RARE_SHARE * len(index)), DEPTH))
    return index.matching(rare, _SECOND_DEPTH, allowed)


@kernel
def _rare_terms(words: Words, frequencies: Ids, common: int) -> Ids:
    """Of each memory, the rarest terms that another holds too. Terms that tie stay or go together."""
    starts, terms = words
    found, count, rarest = np.empty(len(terms), np.int64), 0, np.empty(_RARE_TERMS + 1, np.int64)
    for number in range(len(starts) - 1):
        for at in range(len(rarest)):
            rarest[at] = common
        for place in range(starts[number], starts[number + 1]):
            frequency, at = frequencies[place], _RARE_TERMS
            if 1 < frequency < rarest[at]:
                while at and rarest[at - 1] > frequency:
                    rarest[at] = rarest[at - 1]
                    at -= 1
                rarest[at] = frequency
        for place in range(starts[number], starts[number + 1]):
            if 1 < frequencies[place] < rarest[_RARE_TERMS]:
                found[count] = terms[place]
                count += 1
    return found[:count]
