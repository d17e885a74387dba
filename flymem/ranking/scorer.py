"""Step 6: turn matches into scores, and put the pool in order."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from flymem.arrays import Floats, Ids, Mask
from flymem.kernels.jit import kernel
from flymem.ranking import updates
from flymem.ranking.matches import Matches
from flymem.ranking.pool import Pool
from flymem.ranking.query import Kind
from flymem.ranking.repeats import repeats_last
from flymem.ranking.signals import SETTINGS, SIGNALS, TWO_WAY, measure
from flymem.ranking.weights import Weights

DIRECTIONS = ("forward", "back")

_PARTS = len(SIGNALS) + len(updates.PARTS)


class Scorer(Protocol):
    names: Sequence[str]

    def parts(self, matches: Matches) -> Floats:
        """A row for each candidate, whose sum is its score, and a column for each of `names`."""


class WeightedSum:
    """Each signal times a weight that depends on the kind of question and the setting; then updates.

    Most weights are the softplus of a sum of terms, so never negative: a better match cannot lower a score.
    """

    names: Sequence[str] = (*SIGNALS, *updates.PARTS)

    def __init__(self, weights: Weights) -> None:
        self._by_setting = _table(weights.signals, SIGNALS, SETTINGS)
        self._by_kind = _table(weights.signals, SIGNALS, Kind._fields)
        self._two_way = np.array([name in TWO_WAY for name in SIGNALS])
        self._by_pair = _table(weights.updates, updates.Pair._fields, DIRECTIONS)
        self._biases = _table(weights.updates, ("bias", *Kind._fields), DIRECTIONS)

    def parts(self, matches: Matches) -> Floats:
        pool, query, kind = matches.pool, matches.query, np.array((1, *matches.kind), np.float32)
        values, settings = measure(pool, matches.shares, query.periods, query.spoken)
        parts, scores = _weighed(
            pool, values, settings, self._by_setting + kind[1:] @ self._by_kind, self._two_way
        )
        found = updates.pairs(
            pool, scores, matches.leads, matches.likeness, matches.overlap, matches.kind.foreign
        )
        updates.pass_on(pool, scores, *found, self._by_pair, self._biases @ kind, parts[:, len(SIGNALS) :])
        return parts


def _table(terms: Mapping[str, Mapping[str, float]], columns: Iterable[str], rows: Iterable[str]) -> Floats:
    return np.array([[terms[column].get(row, 0) for column in columns] for row in rows], np.float32)


@kernel
def _weighed(pool: Pool, values: Floats, settings: Ids, sums: Floats, two_way: Mask) -> tuple[Floats, Floats]:
    """The signals' parts, with room for the updates'; and each total less the best that is allowed."""
    for setting in range(len(sums)):
        for column in range(len(two_way)):
            if not two_way[column]:
                sums[setting, column] = math.log1p(math.exp(sums[setting, column]))
    parts, scores = np.empty((len(values), _PARTS), np.float32), np.empty(len(values), np.float32)
    best = np.float32(-np.inf)
    for at in range(len(values)):
        total = np.float32(0)
        for column in range(len(two_way)):
            parts[at, column] = values[at, column] * sums[settings[at], column]
            total += parts[at, column]
        scores[at] = total if pool[at]["allowed"] else -np.inf
        best = max(best, scores[at])
    for at in range(len(values)):
        scores[at] -= best if pool[at]["allowed"] else 0
    return parts, scores


class Signals(NamedTuple):
    """What makes up one hit's score. It shares nothing with the pool, so that can be freed."""

    names: Sequence[str]
    parts: bytes  # float32
    score: float  # their sum, less what it lost as a repeat
    reranked: float

    def named(self) -> dict[str, float]:
        """What each signal added, leaving out those that added nothing."""
        named = dict(zip(self.names, np.frombuffer(self.parts, np.float32).tolist(), strict=True))
        lost = self.score - sum(named.values())
        named |= {"repeat": lost if lost < -0.5 else 0.0, "reranker": self.reranked}
        return {name: part for name, part in named.items() if part}


@dataclass(slots=True)
class Ranking:
    """The result of one search."""

    matches: Matches
    places: Ids
    """Where each hit is in the pool, best first."""
    scores: Floats
    names: Sequence[str]
    parts: Floats
    pool_scores: Floats
    """Of every candidate, with what it lost as a repeat, and minus infinity if a filter excludes it."""
    order: Ids
    """The places of all the candidates that are allowed, best first."""

    @property
    def keys(self) -> Ids:
        return self.matches.pool["key"][self.places]

    @property
    def similarities(self) -> Floats:
        return self.matches.pool["cosine"][self.places]

    def signals(self) -> list[Signals]:
        own = self.pool_scores[self.places]
        parts, size = self.parts[self.places].tobytes(), self.parts[0].nbytes if len(own) else 0
        return [
            Signals(self.names, parts[at * size : (at + 1) * size], *scores)
            for at, scores in enumerate(zip(own.tolist(), (self.scores - own).tolist(), strict=True))
        ]

    def of(self, places: Ids) -> "Ranking":
        """With other candidates as its hits."""
        return replace(self, places=places, scores=self.pool_scores[places])

    def boosted(self, boosts: Floats) -> "Ranking":
        scores = self.scores + boosts
        order = np.argsort(-scores, kind="stable")
        return replace(self, places=self.places[order], scores=scores[order])


def rank(matches: Matches, scorer: Scorer, k: int) -> Ranking:
    """The k best that are allowed, repeats last. Of two that tie, the one remembered first wins."""
    pool, kind, parts = matches.pool, matches.kind, scorer.parts(matches)
    scores = _totals(parts, pool)
    # In a list or a period, memories that are much alike are what was asked for.
    rewordings = matches.likeness[: 0 if max(kind.several, kind.period, kind.foreign) > 0.5 else None]
    order = repeats_last(pool, np.lexsort((pool["key"][:-1], -scores)), scores, rewordings)
    return Ranking(matches, order[:k], scores[order[:k]], scorer.names, parts, scores, order)


@kernel
def _totals(parts: Floats, pool: Pool) -> Floats:
    totals = np.empty(len(parts), np.float32)
    for at in range(len(parts)):
        total = 0.0
        for column in range(parts.shape[1]):
            total += parts[at, column]
        totals[at] = total if pool[at]["allowed"] else -np.inf
    return totals
