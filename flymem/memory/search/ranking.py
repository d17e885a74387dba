"""The result of one search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flymem.arrays import Floats, Ids

RERANK_DEPTH = 30


@dataclass(frozen=True)
class Ranking:
    keys: Ids
    scores: Floats
    similarities: Floats

    def explain(self, position: int) -> dict[str, float]:
        return {"meaning": float(self.scores[position])}

    def confidence(self, rendered: Sequence[int]) -> float | None:
        return None


def rerank(
    ranking: Ranking, reranker: Callable[[str, Sequence[str]], Floats], query: str, texts: Sequence[str]
) -> Ranking:
    scores = ranking.scores + reranker(query, texts)
    order = np.argsort(-scores, kind="stable")
    return Ranking(ranking.keys[order], scores[order], ranking.similarities[order])
