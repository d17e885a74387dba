"""The result of one search. It holds its own copy of what it needs, so later writes do not touch it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.codes.jit import kernel
from flymem.memory.search.candidates import Pool
from flymem.memory.search.confidence import clues, probability
from flymem.memory.search.signals import SIGNALS, Measured
from flymem.memory.search.weights import Weights


@dataclass(slots=True)
class Ranking:
    keys: Ids
    scores: Floats
    similarities: Floats
    places: Ids
    """Where each hit is in the pool."""
    pool_scores: Floats
    measured: Measured
    weights: Weights
    calibrated: bool
    reranked: Floats | None = None

    def explain(self, position: int) -> dict[str, float]:
        """What each signal added to the hit's score, leaving out those that added nothing."""
        place = self.places[position]
        parts = self.measured.values[place] * self.weights.signals[self.measured.settings[place]]
        named = dict(zip(SIGNALS, parts.tolist(), strict=True))
        if self.reranked is not None:
            named["reranker"] = float(self.reranked[position])
        return {name: part for name, part in named.items() if part}

    def clues(self, rendered: Sequence[int]) -> dict[str, float]:
        return clues(self.measured, self.pool_scores, self.places[list(rendered)])

    def confidence(self, rendered: Sequence[int]) -> float | None:
        """The probability that the hits at these positions hold all the evidence."""
        if not self.calibrated:
            return None
        return probability(self.clues(rendered), self.weights) if len(rendered) else 0.0

    def boosted(self, boosts: Floats) -> "Ranking":
        scores = self.scores + boosts
        order = np.argsort(-scores, kind="stable")
        moved = {name: getattr(self, name)[order] for name in ("keys", "similarities", "places")}
        return replace(self, scores=scores[order], reranked=boosts[order], **moved)


def rank(measured: Measured, weights: Weights, k: int, calibrated: bool) -> Ranking:
    best = _best(
        measured.pool, measured.values, measured.settings, weights.signals, min(k, len(measured.pool))
    )
    keys, scores, similarities, places, pool_scores = best
    return Ranking(keys, scores, similarities, places, pool_scores, measured, weights, calibrated)


@kernel
def _best(
    pool: Pool, values: Floats, settings: Ids, weights: Floats, k: int
) -> tuple[Ids, Floats, Floats, Ids, Floats]:
    """The k best that are allowed. Of two that tie, the one remembered first wins."""
    totals = np.full(len(values), -np.inf, np.float32)
    keys, places = np.empty(k + 1, np.int64), np.empty(k + 1, np.int64)
    scores, cosines = np.empty(k + 1, np.float32), np.empty(k + 1, np.float32)
    count = 0
    for at in range(len(values)):
        if not pool[at]["allowed"]:
            continue
        total = 0.0
        for signal in range(values.shape[1]):
            total += values[at, signal] * weights[settings[at], signal]
        totals[at] = total
        score, key, to = totals[at], pool[at]["key"], count
        while to and (scores[to - 1] < score or (scores[to - 1] == score and keys[to - 1] > key)):
            keys[to], scores[to], places[to] = keys[to - 1], scores[to - 1], places[to - 1]
            to -= 1
        keys[to], scores[to], places[to] = key, score, at
        count = min(count + 1, k)
    for to in range(count):
        cosines[to] = min(max(pool[places[to]]["cosine"], -1.0), 1.0)
    return keys[:count], scores[:count], cosines[:count], places[:count], totals
