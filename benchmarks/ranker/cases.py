"""Runs a store's questions through the shipped index, and scores rankings against their evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.ranker.stores import Query, Store
from flymem.codes import Codec, load_codec
from flymem.embedders import Embedder
from flymem.memory.coding import new_profile
from flymem.memory.search import UNDATED, Ranking, SearchIndex, split_pieces
from flymem.memory.search.ranking import rank
from flymem.memory.search.signals import Measured
from flymem.memory.search.weights import Weights
from flymem.retrievers import BM25Retriever

FOLDS = range(10)
SESSION_DEPTH = 40
"""How many hits are asked for in order to rank five sessions."""


@dataclass(frozen=True)
class Case:
    store: Store
    query: Query
    measured: Measured
    holders: np.ndarray
    """For each piece of evidence, which candidates hold it."""
    fused: np.ndarray
    """The keys in the order of plain fusion."""
    weight: float

    @property
    def fold(self) -> int:
        return self.store.fold

    def ranked(self, weights: Weights, k: int) -> Ranking:
        return rank(self.measured, weights, k, calibrated=True)

    def recall(self, keys: np.ndarray) -> float:
        held = frozenset().union(*(self.store.items[key].holds for key in keys))
        return float(np.mean([label in held for label in self.query.evidence]))

    def all_sessions_found(self, keys: np.ndarray, k: int = 5) -> float:
        sessions = list(dict.fromkeys(self.store.items[key].session for key in keys))
        return float(set(self.query.sessions) <= set(sessions[:k]))


def cases_of(store: Store, embedder: Embedder, code: str, weight: float, k: int = 10) -> Iterator[Case]:
    codec = _codec(embedder, code)
    pieces = [split_pieces(item.text) for item in store.items]
    vectors = embedder([piece for own in pieces for piece in own])
    starts = np.cumsum([0, *map(len, pieces[:-1])])
    codes = codec.pack(vectors)
    index = _index(store, codec, [own.tobytes() for own in np.split(codes, starts[1:])])
    texts = [query.text for query in store.queries]
    cosines = np.maximum.reduceat(embedder.queries(texts) @ codec.unpack(codes).T, starts, axis=1)
    asked = embedder.queries(map(index.text_to_embed, texts))
    for query, vector, fused in zip(store.queries, asked, _plain_fusion(store, cosines), strict=True):
        measured = index.measure(query.text, vector, k, None, store.now)
        holds = [store.items[key].holds for key in measured.pool["key"][:-1].tolist()]
        holders = np.array([[label in own for own in holds] for label in query.evidence], bool)
        yield Case(store, query, measured, holders.reshape(len(query.evidence), len(holds)), fused, weight)


@cache
def _codec(embedder: Embedder, code: str) -> Codec:
    return load_codec(new_profile(embedder, code).codec)


def _index(store: Store, codec: Codec, codes: list[bytes]) -> SearchIndex:
    items, index = store.items, SearchIndex(codec, None)
    instants = np.array([int(item.at.timestamp()) * 10**6 if item.at else UNDATED for item in items])
    texts, speakers, sessions = ([getattr(i, name) for i in items] for name in ("text", "speaker", "session"))
    index.add(np.arange(len(items)), texts, codes, speakers, sessions, instants, np.zeros_like(instants))
    return index


def _plain_fusion(store: Store, cosines: np.ndarray) -> Iterator[np.ndarray]:
    """The baseline: z-scores of the cosine and of BM25, added, over the whole store and the same codes."""
    keys, bm25 = np.arange(len(store.items)), BM25Retriever()
    bm25.add(keys, texts=[f"{item.speaker or ''} {item.text}" for item in store.items])
    for query, near in zip(store.queries, cosines, strict=True):
        scores = sum(own / (own.std() or 1) for own in (near, bm25.score(query.text, keys)))
        yield np.argsort(-scores, kind="stable")[:300]
