"""The steps of a search, put together for one embedder."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from flymem.arrays import Bytes, Floats, Ids
from flymem.embedders import TUNED_INT8_MODEL, TUNED_MODEL
from flymem.index.snapshot import SearchIndex
from flymem.ranking.candidates import candidates_for
from flymem.ranking.confidence import Models
from flymem.ranking.matches import match
from flymem.ranking.query import Query
from flymem.ranking.scorer import Ranking, Scorer, WeightedSum, rank
from flymem.ranking.weights import Reading, shipped_reading, shipped_weights

_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Ranker:
    reading: Reading
    scorer: Scorer
    calibration: Models | None

    def search(
        self,
        query: Query,
        vector: Floats,
        index: SearchIndex,
        k: int,
        allowed: Bytes | None,
        also: Ids = _NONE,
    ) -> Ranking:
        """The k best of the rows `allowed`, with those in `also` among the candidates.

        Other memories still count as context, but are never returned.
        """
        found = candidates_for(query, vector, index, self.reading, k, allowed, also)
        return rank(match(query, vector, found, index, self.reading), self.scorer, k)


@cache
def shipped_ranker(embedder: str | None) -> Ranker:
    weights, embedder = shipped_weights(), TUNED_MODEL if embedder == TUNED_INT8_MODEL else embedder
    return Ranker(shipped_reading(embedder), WeightedSum(weights), weights.confidence.get(embedder or ""))
