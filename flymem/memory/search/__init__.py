from flymem.memory.search.index import UNDATED, SearchIndex
from flymem.memory.search.pieces import split_pieces
from flymem.memory.search.ranking import RERANK_DEPTH, Ranking, rerank

__all__ = ["RERANK_DEPTH", "UNDATED", "Ranking", "SearchIndex", "rerank", "split_pieces"]
