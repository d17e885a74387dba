"""From a query to ordered hits: query, candidates, matches, signals, updates, scorer and confidence."""

from flymem.ranking.query import Query, read_query
from flymem.ranking.ranker import Ranker, shipped_ranker
from flymem.ranking.reranking import RERANK_DEPTH, rerank
from flymem.ranking.scorer import Ranking, Signals
from flymem.ranking.weights import shipped_weights

__all__ = [
    "RERANK_DEPTH",
    "Query",
    "Ranker",
    "Ranking",
    "Signals",
    "read_query",
    "rerank",
    "shipped_ranker",
    "shipped_weights",
]
