"""Step 4: the signals. Each looks at one candidate, and is higher where it is likelier to be the answer.

To add one, write a function under `@signal`, and fit the weights again.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.index.terms import NO_DAY
from flymem.kernels.jit import all_of, inlined, kernel
from flymem.ranking.candidates import DAYS_LATELY, DAYS_TO_TELL
from flymem.ranking.pool import Entry, Pool
from flymem.text.traits import ENDS_ASKING, FIRST_PERSON, HOLDS_QUESTION, SPECIFIC, TELLS_CHANGE, TELLS_TIME

SETTINGS = ("dialogue", "monologue", "note")
"""A memory's session has several speakers, or one, or it has no neighbour. Each has its own weights."""


class Case(NamedTuple):
    """A candidate among its neighbours, and what the signals need of the query."""

    it: Entry
    before: Entry
    after: Entry
    two_before: Entry
    two_after: Entry
    session: Entry
    shares: Floats
    periods: Ids
    rarity: float
    """From 1 to 2: the less that the named speakers said, the more their name tells."""
    hits: int


Signal = Callable[[Case], float]


SIGNALS: dict[str, Signal] = {}
TWO_WAY: set[str] = set()


def signal(function: Signal) -> Signal:
    SIGNALS[function.__name__] = function
    return function


def two_way_signal(function: Signal) -> Signal:
    """One that counts for a memory in some kinds of question, and against it in others."""
    TWO_WAY.add(function.__name__)
    return signal(function)


@inlined
def _share(terms: int, shares: Floats) -> float:
    total, bit = 0.0, 0
    while terms >> bit:
        total += shares[bit] * (terms >> bit & 1)
        bit += 1
    return total


@inlined
def _has(entry: Entry, trait: int) -> float:
    return 1.0 if entry["traits"] & trait else 0.0


@inlined
def _match(entry: Entry) -> float:
    return float(max(entry["meaning"], 0.0) + entry["keywords"])


@signal
def meaning(c: Case) -> float:
    return float(c.it["meaning"])


@signal
def keywords(c: Case) -> float:
    """BM25, as a share of the best."""
    return float(c.it["keywords"])


@signal
def keyword_strength(c: Case) -> float:
    """BM25, as a share of a perfect match, so that the best of a poor lot counts for little."""
    return float(c.it["saturation"])


@signal
def all_keywords(c: Case) -> float:
    """It holds each keyword that any candidate does, where its look-alikes lack one."""
    return float(c.it["coverage"] ** 4)


@signal
def exact_term(c: Case) -> float:
    """It holds the query's number, version or code, which an embedder cannot tell from the next."""
    return float(c.it["exact"])


@signal
def either_match(c: Case) -> float:
    """An exact code means nothing to an embedder, and a paraphrase nothing to BM25: one match is enough."""
    return float(max(c.it["meaning"], c.it["keywords"]))


@signal
def like_best(c: Case) -> float:
    """It resembles the best matches, as the members of a list do."""
    return float(c.it["likeness"])


@two_way_signal
def tells_of_change(c: Case) -> float:
    return float(c.it["change"] + _has(c.it, TELLS_CHANGE) / 4)


@two_way_signal
def later(c: Case) -> float:
    return float(c.it["lateness"] - 0.5)


@signal
def answers_question(c: Case) -> float:
    """The turn before asked something that matches."""
    return _has(c.before, HOLDS_QUESTION) * _match(c.before)


@signal
def follows_match(c: Case) -> float:
    return _match(c.before)


@signal
def draws_reply(c: Case) -> float:
    return _match(c.after)


@signal
def continues_topic(c: Case) -> float:
    """Two turns back is, in a dialogue, the same speaker's last."""
    return _match(c.two_before)


@signal
def exchange_keywords(c: Case) -> float:
    return _share(c.it["terms"] | c.before["terms"], c.shares)


@signal
def window_keywords(c: Case) -> float:
    near = c.two_before["terms"] | c.before["terms"] | c.after["terms"] | c.two_after["terms"]
    return _share(c.it["terms"] | near, c.shares)


@signal
def window_meaning(c: Case) -> float:
    near = max(c.two_before["meaning"], c.before["meaning"], c.after["meaning"], c.two_after["meaning"])
    return float(max(c.it["meaning"], near, 0.0))


@signal
def session_meaning(c: Case) -> float:
    return float(c.session["session_meaning"])


@signal
def session_keywords(c: Case) -> float:
    return float(c.session["session_keywords"] + _share(c.session["session_terms"], c.shares) ** 2) / 2


@signal
def session_hits(c: Case) -> float:
    """The share of the searches' hits that fell in this session."""
    return math.log1p(20 * c.session["session_hits"] / c.hits) / 3


@signal
def speaker(c: Case) -> float:
    return c.rarity if c.it["named"] else 0.0


@signal
def about_speaker(c: Case) -> float:
    """It holds the name of a speaker whom the query names, and is not just addressing them."""
    return (
        c.rarity if c.it["mentions"] and not (c.it["named"] or c.before["named"] or c.after["named"]) else 0.0
    )


@two_way_signal
def by_assistant(c: Case) -> float:
    return 1.0 if c.it["assistant"] else 0.0


@signal
def date(c: Case) -> float:
    """Said in a period that the query names. It fades slowly after the period, and quickly before it."""
    best = 0.0
    for at in range(len(c.periods)):
        early, late = c.periods[at, 0] - c.it["day"], c.it["day"] - c.periods[at, 1]
        best = max(best, math.exp(-max(early, late / DAYS_TO_TELL + 0.2 * (late > 0), 0.0)))
    return best


@signal
def within_period(c: Case) -> float:
    for at in range(len(c.periods)):
        if c.periods[at, 0] <= c.it["day"] <= c.periods[at, 1]:
            return 1.0
    return 0.0


@signal
def said_by_then(c: Case) -> float:
    """What held at a time was often said before it."""
    return 1.0 if len(c.periods) and NO_DAY < c.it["day"] <= c.periods[0, 1] + DAYS_TO_TELL else 0.0


@signal
def last_time(c: Case) -> float:
    """It is of the last session, and the query asks for that."""
    return 1.0 if c.it["last_time"] else 0.0


@signal
def fresh(c: Case) -> float:
    return math.exp(-c.it["age"] / DAYS_LATELY)


@signal
def tells_when(c: Case) -> float:
    return _has(c.it, TELLS_TIME)


@signal
def statement(c: Case) -> float:
    return -_has(c.it, ENDS_ASKING)


@signal
def first_person(c: Case) -> float:
    return _has(c.it, FIRST_PERSON)


@signal
def specifics(c: Case) -> float:
    """It holds a figure or a proper name."""
    return _has(c.it, SPECIFIC)


@signal
def opens_session(c: Case) -> float:
    """People lead with their news, unless they lead with a greeting."""
    return float(min(c.it["length"] / 8, 1.0)) if c.it["opens"] else 0.0


@signal
def substance(c: Case) -> float:
    """It reads as a fact worth keeping, and not as small talk."""
    return float(c.it["substance"])


@signal
def length(c: Case) -> float:
    return math.log((min(c.it["length"], 30) + 2) / 32)


@signal
def brevity(c: Case) -> float:
    """A text of many pieces can match by luck."""
    return -math.log(min(c.it["pieces"], 8))


@two_way_signal
def setting(c: Case) -> float:
    return 1.0


_COUNT, _all_signals = len(SIGNALS), all_of(list(SIGNALS.values()))


@kernel
def measure(pool: Pool, shares: Floats, periods: Ids, spoken: float) -> tuple[Floats, Ids]:
    """Every candidate's signals, in the order of SIGNALS, and its place among SETTINGS."""
    rarity = min(max(0.75 - math.log2(spoken + 1e-9) / 4, 1.0), 2.0)
    count = len(pool) - 1
    values, settings = np.empty((count, _COUNT), np.float32), np.empty(count, np.int64)
    hits = 1
    for at in range(count):
        hits += pool[at]["hit"]
    for at in range(count):
        it = pool[at]
        before, after, session = pool[it["before"]], pool[it["after"]], pool[it["leader"]]
        two_before, two_after = pool[before["before"]], pool[after["after"]]
        case = Case(it, before, after, two_before, two_after, session, shares, periods, rarity, hits)
        for column, value in enumerate(_all_signals(case)):
            values[at, column] = value
        settings[at] = 2 if it["alone"] else 0 if session["dialogue"] else 1
    return values, settings
