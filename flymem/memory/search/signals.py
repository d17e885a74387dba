"""The signals. Each looks at one candidate, and is higher where it is likelier to be what was asked for."""

import math
from typing import Any, NamedTuple

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.codes.jit import inlined, kernel
from flymem.memory.search.candidates import DAYS_TO_TELL, Pool
from flymem.memory.search.traits import ENDS_ASKING, FIRST_PERSON, HOLDS_QUESTION, SPECIFIC, TELLS_TIME

Entry = Any
"""One record of a pool."""

SETTINGS = ("dialogue", "monologue", "note")
"""A memory's session has several speakers, or one, or it has no neighbour. Each has its own weights."""


class Measured(NamedTuple):
    """A query's candidates, before any weight is applied."""

    query: str
    searched: int
    pool: Pool
    values: Floats
    settings: Ids


@inlined
def _share(terms: int, shares: Floats) -> float:
    total = 0.0
    for bit in range(len(shares)):
        total += shares[bit] * (terms >> bit & 1)
    return total


@inlined
def _has(entry: Entry, trait: int) -> float:
    return 1.0 if entry["traits"] & trait else 0.0


@inlined
def _match(entry: Entry) -> float:
    return float(max(entry["meaning"], 0.0) + entry["keywords"])


@inlined
def meaning(it: Entry) -> float:
    return float(it["meaning"])


@inlined
def keywords(it: Entry) -> float:
    """BM25, as a share of the best."""
    return float(it["keywords"])


@inlined
def keyword_strength(it: Entry) -> float:
    """BM25, as a share of a perfect match, so that the best of a poor lot counts for little."""
    return float(it["saturation"])


@inlined
def either_match(it: Entry) -> float:
    """An exact code means nothing to an embedder, and a paraphrase nothing to BM25: one match is enough."""
    return float(max(it["meaning"], it["keywords"]))


@inlined
def small_store(it: Entry, pool_size: int) -> float:
    """Among a few memories, a match is seldom chance."""
    return float(it["meaning"] + it["saturation"]) / (1 + (pool_size / 20) ** 2)


@inlined
def answers_question(before: Entry) -> float:
    """The turn before asked something that matches."""
    return _has(before, HOLDS_QUESTION) * _match(before)


@inlined
def draws_reply(after: Entry) -> float:
    return float(max(after["meaning"], 0.0))


@inlined
def continues_topic(earlier: Entry) -> float:
    """Two turns back is, in a dialogue, the same speaker's last."""
    return _match(earlier)


@inlined
def exchange_keywords(it: Entry, before: Entry, shares: Floats) -> float:
    return _share(it["terms"] | before["terms"], shares)


@inlined
def window_keywords(window: tuple[Entry, ...], shares: Floats) -> float:
    terms = 0
    for entry in window:
        terms |= entry["terms"]
    return _share(terms, shares)


@inlined
def window_meaning(window: tuple[Entry, ...]) -> float:
    best = 0.0
    for entry in window:
        best = max(best, entry["meaning"])
    return best


@inlined
def session_meaning(session: Entry) -> float:
    return float(session["session_meaning"])


@inlined
def session_keywords(session: Entry, shares: Floats) -> float:
    return float(session["session_keywords"] + _share(session["session_terms"], shares) ** 2) / 2


@inlined
def session_hits(session: Entry, hits: int) -> float:
    """The share of the retrievers' hits that fell in this session."""
    return math.log1p(20 * session["session_hits"] / hits) / 3


@inlined
def speaker(it: Entry, rarity: float) -> float:
    return rarity if it["named"] else 0.0


@inlined
def about_speaker(it: Entry, before: Entry, after: Entry, rarity: float) -> float:
    """It holds the name of a speaker whom the query names, and is not just addressing them."""
    return rarity if it["mentions"] and not (it["named"] or before["named"] or after["named"]) else 0.0


@inlined
def date(it: Entry, periods: Ids) -> float:
    """Said in a period that the query names. It fades slowly after the period, and quickly before it."""
    best = 0.0
    for at in range(len(periods)):
        early, late = periods[at, 0] - it["day"], it["day"] - periods[at, 1]
        best = max(best, math.exp(-max(early, late / DAYS_TO_TELL + 0.2 * (late > 0), 0.0)))
    return best


@inlined
def tells_when(it: Entry, asks_when: bool) -> float:
    return _has(it, TELLS_TIME) if asks_when else 0.0


@inlined
def dated_event(it: Entry, periods: Ids) -> float:
    return _has(it, TELLS_TIME) if len(periods) else 0.0


@inlined
def statement(it: Entry) -> float:
    return -_has(it, ENDS_ASKING)


@inlined
def first_person(it: Entry) -> float:
    return _has(it, FIRST_PERSON)


@inlined
def specifics(it: Entry) -> float:
    """It holds a figure or a proper name."""
    return _has(it, SPECIFIC)


@inlined
def opens_session(it: Entry) -> float:
    return 1.0 if it["opens"] else 0.0


@inlined
def substance(it: Entry) -> float:
    return math.log((min(it["length"], 30) + 2) / 32)


@inlined
def brevity(it: Entry, shares: Floats) -> float:
    """A text of many pieces can hold the keywords far apart, by luck."""
    return -math.log(min(it["pieces"], 8)) * _share(it["terms"], shares)


SIGNALS = (
    *("meaning", "keywords", "keyword_strength", "either_match", "small_store"),
    *("answers_question", "draws_reply", "continues_topic", "exchange_keywords", "window_keywords"),
    *("window_meaning", "session_meaning", "session_keywords", "session_hits", "speaker", "about_speaker"),
    *("date", "tells_when", "dated_event", "statement", "first_person", "specifics", "opens_session"),
    *("substance", "brevity", "setting"),
)
_COUNT = len(SIGNALS)


@kernel
def measure(pool: Pool, shares: Floats, periods: Ids, asks_when: bool, spoken: float) -> tuple[Floats, Ids]:
    """Every candidate's signals, in the order of SIGNALS, and its setting.

    `spoken` is the share of the store that the named speakers said: the less, the more their name tells.
    """
    rarity = min(max(0.75 - math.log2(spoken + 1e-9) / 4, 1.0), 2.0)
    count = len(pool) - 1
    values, settings = np.empty((count, _COUNT), np.float32), np.empty(count, np.int64)
    hits = 1
    for at in range(count):
        hits += pool[at]["hit"]
    for at in range(count):
        it, row = pool[at], values[at]
        before, after, session = pool[it["before"]], pool[it["after"]], pool[it["leader"]]
        window = (pool[before["before"]], before, it, after, pool[after["after"]])
        row[0] = meaning(it)
        row[1] = keywords(it)
        row[2] = keyword_strength(it)
        row[3] = either_match(it)
        row[4] = small_store(it, count)
        row[5] = answers_question(before)
        row[6] = draws_reply(after)
        row[7] = continues_topic(window[0])
        row[8] = exchange_keywords(it, before, shares)
        row[9] = window_keywords(window, shares)
        row[10] = window_meaning(window)
        row[11] = session_meaning(session)
        row[12] = session_keywords(session, shares)
        row[13] = session_hits(session, hits)
        row[14] = speaker(it, rarity)
        row[15] = about_speaker(it, before, after, rarity)
        row[16] = date(it, periods)
        row[17] = tells_when(it, asks_when)
        row[18] = dated_event(it, periods)
        row[19] = statement(it)
        row[20] = first_person(it)
        row[21] = specifics(it)
        row[22] = opens_session(it)
        row[23] = substance(it)
        row[24] = brevity(it, shares)
        row[25] = 1.0
        settings[at] = 2 if it["alone"] else 0 if session["dialogue"] else 1
    return values, settings
