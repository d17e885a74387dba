"""Step 5: let a memory that may update a good match inherit that match's odds.

A score is log odds. Each pair of a lead and another candidate gets, from a logistic model, the chance that
the later updates the earlier. By that chance the later gains the earlier's odds and the earlier loses them,
so an update is first only where the chance is high. In a question about the past, odds flow back instead.
This only orders hits: nothing is hidden.
"""

import math
from typing import NamedTuple

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.index.terms import NO_DAY
from flymem.kernels.jit import inlined, kernel
from flymem.ranking.pool import Entry, Pool
from flymem.text.traits import ENDS_ASKING, SPECIFIC, TELLS_CHANGE

PARTS = ("outdated", "update", "earlier_value")
INHERITED = 3.0
"""A certain update gets this many times the odds of what it updates..."""
LOST = 0.9
"""...and that loses this share of its own."""
FAR_BEHIND = 8.0

_UNRELATED = 0.15


class Pair(NamedTuple):
    """What speaks for or against a later memory being an update of an earlier one."""

    old_score: float
    new_score: float
    alike: float
    nearly_the_same: float
    shared_words: float
    reads_as_change: float
    alike_and_change: float
    change_words: float
    old_reads_as_change: float
    meaning: float
    keywords: float
    old_meaning: float
    old_keywords: float
    lacks_exact_term: float
    look_alike: float
    substance: float
    both_specific: float
    same_session: float
    same_speaker: float
    asks: float
    by_assistant: float
    foreign_alike: float
    foreign_shared_words: float


_CLUES = len(Pair._fields)


@inlined
def _pair(
    old: Entry, new: Entry, scores: tuple[float, float], alike: float, shared: float, foreign: float
) -> Pair:
    """Each value is a float64, so that a kernel can loop over them."""
    return Pair(
        old_score=max(scores[0] / FAR_BEHIND, -1.0),
        new_score=max(scores[1] / FAR_BEHIND, -1.0),
        alike=min(alike, 0.6),
        nearly_the_same=max(alike - 0.6, 0.0),
        shared_words=1.0 * shared,
        reads_as_change=math.sqrt(1.0 * new["change"]),
        alike_and_change=1.0 * alike * new["change"],
        change_words=1.0 * (new["traits"] & TELLS_CHANGE > 0),
        old_reads_as_change=math.sqrt(1.0 * old["change"]),
        meaning=min(new["meaning"], 1.5),
        keywords=1.0 * new["keywords"],
        old_meaning=min(old["meaning"], 2.5),
        old_keywords=1.0 * old["keywords"],
        lacks_exact_term=max(old["exact"] - new["exact"], 0.0),
        look_alike=max(alike - 0.3, 0.0) * max(old["coverage"] - new["coverage"], 0.0),
        substance=1.0 * min(new["substance"], old["substance"]),
        both_specific=1.0 * (new["traits"] & old["traits"] & SPECIFIC > 0),
        same_session=1.0 * (new["leader"] == old["leader"]),
        same_speaker=1.0 * (new["speaker"] == old["speaker"]),
        asks=1.0 * ((new["traits"] | old["traits"]) & ENDS_ASKING > 0),
        by_assistant=1.0 * (new["assistant"] | old["assistant"]),
        foreign_alike=1.0 * foreign * alike,
        foreign_shared_words=1.0 * foreign * shared,
    )


@inlined
def _follows(new: Entry, old: Entry) -> bool:
    """By the day, and within one day or without dates by the order remembered."""
    by_day = new["day"] != old["day"] and new["day"] != NO_DAY and old["day"] != NO_DAY
    return bool(new["day"] > old["day"] if by_day else new["key"] > old["key"])


@kernel
def pairs(
    pool: Pool, scores: Floats, leads: Ids, likeness: Floats, overlap: Floats, foreign: float
) -> tuple[Ids, Floats]:
    """Rows of the places of an earlier and a later memory, one of them a lead; and each row's `Pair`.

    `scores` are at most 0, for the best.
    """
    places = np.empty((len(leads) * len(scores), 2), np.int64)
    values, count = np.empty((len(places), _CLUES), np.float32), 0
    for number, lead in enumerate(leads):
        for at in range(len(scores)):
            it, alike, shared = pool[at], likeness[number, at], overlap[number, at]
            related = (
                alike + shared + it["change"] / 2 > _UNRELATED and it["wording"] != pool[lead]["wording"]
            )
            old, new = (lead, at) if _follows(it, pool[lead]) else (at, lead)
            # Two leads meet twice, and count once.
            if related and it["allowed"] and not (it["lead"] and new == lead):
                places[count, 0], places[count, 1] = old, new
                for column, value in enumerate(
                    _pair(pool[old], pool[new], (scores[old], scores[new]), alike, shared, foreign)
                ):
                    values[count, column] = value
                count += 1
    return places[:count], values[:count]


@kernel
def pass_on(
    pool: Pool, scores: Floats, places: Ids, values: Floats, weights: Floats, biases: Floats, parts: Floats
) -> None:
    """Write what each candidate's score loses and gains, as the columns PARTS, and note its `updates`.

    `weights` and `biases` have a row for odds that flow forward in time, and one for those that flow back.
    """
    odds, flows = np.empty(len(scores)), np.zeros((len(scores), 3))
    for at in range(len(scores)):
        odds[at], pool[at]["updates"] = math.exp(max(scores[at], -60.0)), 0
    for row in range(len(places)):
        old, new, forward, back = places[row, 0], places[row, 1], biases[0], biases[1]
        for column in range(_CLUES):
            forward += values[row, column] * weights[0, column]
            back += values[row, column] * weights[1, column]
        chance = 1 / (1 + math.exp(-forward))
        flows[old, 0] = max(flows[old, 0], chance)
        flows[new, 1] += INHERITED * odds[old] * chance
        flows[old, 2] += INHERITED * odds[new] / (1 + math.exp(-back))
        pool[new]["updates"] = max(pool[new]["updates"], odds[old] * chance)
    for at in range(len(scores)):
        kept = odds[at] * (1 - LOST * flows[at, 0])
        parts[at, 0] = math.log(kept / odds[at])
        parts[at, 1] = math.log1p(flows[at, 1] / kept)
        parts[at, 2] = math.log1p(flows[at, 2] / (kept + flows[at, 1]))
