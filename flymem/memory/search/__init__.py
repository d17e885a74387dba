from flymem.memory.search.index import UNDATED, SearchIndex
from flymem.memory.search.pieces import split_pieces
from flymem.memory.search.ranking import Ranking
from flymem.memory.search.reranking import RERANK_DEPTH, rerank
from flymem.memory.search.weights import shipped_weights

__all__ = ["RERANK_DEPTH", "UNDATED", "Ranking", "SearchIndex", "rerank", "shipped_weights", "split_pieces"]
