"""One interface over every way to search."""

from flymem.retrievers.base import Results, Retriever
from flymem.retrievers.bm25 import BM25Retriever
from flymem.retrievers.coded import CodeRetriever
from flymem.retrievers.registry import load_retriever, make_retriever

__all__ = ["BM25Retriever", "CodeRetriever", "Results", "Retriever", "load_retriever", "make_retriever"]
