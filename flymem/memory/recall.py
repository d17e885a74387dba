"""From queries to hits: take a view, embed, search it, fetch the rows and check that they still hold."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from flymem.arrays import Bytes, Floats, Ids, positive_int
from flymem.errors import InputError, LimitError
from flymem.index.conditions import passing, rows_matching
from flymem.index.following import View
from flymem.index.segment import LAYERS, SEARCH
from flymem.index.snapshot import SearchIndex
from flymem.memory.engine import Engine
from flymem.memory.filters import parse_filters
from flymem.memory.limits import MAX_K, MAX_QUERY_CHARS
from flymem.memory.records import Hit, is_live
from flymem.memory.stream import as_stream
from flymem.memory.succession import Succession, may_apply
from flymem.memory.times import as_datetime, as_instant, clock
from flymem.memory.validation import checked_names, checked_similarity, checked_text
from flymem.ranking import RERANK_DEPTH, Query, Ranker, Ranking, read_query, rerank, shipped_ranker
from flymem.store import Reader, Row
from flymem.threads import workers

_RETRIES = 3
_DEEPER = 3  # Where hits have been replaced, this many times as many are read, to take the places of some.
_MOST_CHANGES = 100_000


@dataclass(slots=True)
class Search:
    """One query, read against one view of a namespace."""

    reader: Reader
    view: View
    index: SearchIndex
    ranker: Ranker
    allowed: Bytes | None
    query: Query
    vector: Floats

    def ranking(self, k: int, also: Iterable[Row] = ()) -> Ranking:
        """The k best, with those of the memories in `also` that the view has among the candidates."""
        rows = self.index.rows_of([row.key for row in also if row.codes])
        return self.ranker.search(
            self.query, self.vector, self.index, k, self.allowed, self.index.indexed_among(rows)
        )


class Found(NamedTuple):
    """One query's hits in one namespace, and how they were reached."""

    hits: list[Hit]
    search: Search
    ranking: Ranking
    succession: Succession | None


class Recall:
    """One call: its checked arguments, and the query vectors that it has made so far."""

    def __init__(self, engine: Engine, namespace: str, k: int, options: Mapping[str, Any]) -> None:
        self.filters = filters = dict(options)
        now, namespaces = filters.pop("now", None), filters.pop("namespaces", None)
        self.min_similarity = checked_similarity(filters.pop("min_similarity", None))
        self._stream = as_stream(filters.pop("stream", None))
        self._engine = engine
        self.k = positive_int(k, "k")
        if self.k > MAX_K:
            raise LimitError(f"k is {k:,}, and the limit is {MAX_K:,}; `list` pages through everything")
        self._kept = max(self.k, self._stream.candidates) if self._stream else self.k
        self.depth = max(self._kept, RERANK_DEPTH) if engine.reranker else self._kept
        self.condition = parse_filters(filters)
        self.now = datetime.now().astimezone() if now is None else as_datetime(now, "now")
        as_instant(self.now, "now")  # It may be stored, as the time of a use.
        self.namespaces = [namespace] if namespaces is None else checked_names(namespaces, "a namespace")
        self._vectors: dict[tuple[int, str], Floats] = {}

    def hits(self, queries: Sequence[str]) -> list[list[Hit]]:
        found = list(map(self.best_of, self.search(queries)))
        self.record_use(hit for hits in found for hit in hits)
        return found

    def search(self, queries: Sequence[str]) -> list[list[Found]]:
        """For each query, what each namespace that has memories gave."""
        for query in queries:
            if not checked_text(query, "the query", MAX_QUERY_CHARS).strip():
                raise InputError("the query is blank; `list` gives memories without one")
        with workers:
            found = [self._in_namespace(namespace, queries) for namespace in self.namespaces]
        return [[each[n] for each in found if each] for n in range(len(queries))]

    def best_of(self, found: Sequence[Found]) -> list[Hit]:
        hits = found[0].hits if len(found) == len(self.namespaces) == 1 else _merged(found)[: self._kept]
        if self._stream:
            hits = self._stream.ranked(hits, [*map(self._engine.usage.last_use, hits)], self.now)
            for each in found:
                hits = each.succession.arranged(hits) if each.succession else hits
        return hits[: self.k]

    def record_use(self, hits: Iterable[Hit]) -> None:
        if self._stream and self._stream.record:
            self._engine.usage.add(hits, self.now)

    def _in_namespace(self, namespace: str, queries: Sequence[str]) -> list[Found]:
        """A result for each query, or none at all if the namespace has nothing to search."""
        found: dict[int, Found] = {}
        for attempt in count():
            if not (waiting := [n for n in range(len(queries)) if n not in found]):
                break
            # Where a query costs a round trip, the fetch alone tells whether anything has changed.
            guess = self._engine.store.database.remote and not attempt
            searches = self._prepare(namespace, [queries[n] for n in waiting], guess)
            if not searches and not guess:
                return []
            for n, search in zip(waiting, searches, strict=False):
                if result := self._found(search, guess, settle=attempt >= _RETRIES):
                    found[n] = result
        return [found[n] for n in range(len(queries))]

    def _prepare(self, namespace: str, texts: list[str], guess: bool) -> list[Search]:
        engine, layers = self._engine, (SEARCH,) if self.condition is None else LAYERS
        loading = engine.coder.start_loading(namespace)
        view = engine.indexes.view(namespace, layers, guess=guess)
        if view.search and loading and loading.is_alive():
            _load_kernels(view.search, self.now)
        while view.search and (coding := engine.coder.current()).epoch != view.state.epoch:
            engine.coder.latest()  # A reindex has left one of the two behind.
            view = engine.indexes.view(namespace, layers)
        if not (index := view.search):
            return []
        reader, ranker = engine.store.reader(namespace), shipped_ranker(coding.name)
        allowed = (
            None
            if self.condition is None
            else passing(self.condition, view.filters, reader) & index.everything
        )
        queries = [read_query(text, index, self.now, coding.embedder.is_word) for text in texts]
        if new := list(
            {query.to_embed: None for query in queries if (coding.epoch, query.to_embed) not in self._vectors}
        ):
            for text, vector in zip(new, coding.embedder.queries(new), strict=True):
                self._vectors[coding.epoch, text] = vector
        return [
            Search(reader, view, index, ranker, allowed, query, self._vectors[coding.epoch, query.to_embed])
            for query in queries
        ]

    def _found(self, search: Search, guess: bool, settle: bool) -> Found | None:
        """Rank and fetch the hits' rows. None if a write got in the way, and it must be done again."""
        ranking, succession = search.ranking(self.depth), None
        order = ranking.order
        if self.min_similarity > -math.inf:
            order = order[ranking.matches.pool["cosine"][order] >= self.min_similarity]
            ranking = ranking.of(order[: self.depth])
        if (rows := self._fetched(search, ranking.keys, guess, settle)) is None:
            return None
        if may_apply(search.reader, rows.values(), ranking, self.now):
            if (
                rows := self._fetched(search, ranking.of(order[: _DEEPER * self.depth]).keys, True, settle)
            ) is None:
                return None
            succession = Succession(search.reader, list(rows.values()), ranking, self.now, self.condition)
            rows |= {row.key: row for row in succession.rows}
            if not np.isin(list(rows), ranking.matches.pool["key"]).all():
                ranking = search.ranking(self.depth, rows.values())
            ranking = ranking.of(ranking.order)
        if succession or len(rows) < len(ranking.places):
            ranking = ranking.of(ranking.places[np.isin(ranking.keys, list(rows))])
        if self._engine.reranker and rows:
            texts = [_said(rows[key]) for key in ranking.keys.tolist()]
            ranking = rerank(ranking, self._engine.reranker, search.query.text, texts)
        hits = hits_of(search.reader.namespace, ranking, rows)
        return Found(
            (succession.arranged(hits) if succession else hits)[: self._kept], search, ranking, succession
        )

    def _fetched(self, search: Search, keys: Ids, strict: bool, settle: bool) -> dict[int, Row] | None:
        """The rows by key. None if one of them has changed since the view, or with `strict` if anything has.

        With `settle`, a row that was revised meanwhile keeps its place, if it still passes the filters.
        """
        reader, version, wanted = search.reader, search.view.state.version, keys.tolist()
        fetched, seen = reader.fetch(wanted)
        if seen != version and settle:
            fetched = rows_matching([row for row in fetched if row.codes], self.condition)
        elif seen != version:
            changed = None if strict else reader.changed_keys(version, seen, _MOST_CHANGES)
            if changed is None or not set(wanted).isdisjoint(changed):
                return None
        now = clock()
        rows = {row.key: row for row in fetched if is_live(row, now)}
        return rows if settle or len(rows) == len(wanted) else None


def _load_kernels(index: SearchIndex, now: datetime) -> None:
    """A search for nothing in particular, which needs no model."""
    query = read_query("a", index, now, lambda word: True)
    shipped_ranker(None).search(query, np.ones(index.codec.dim, np.float32), index, 1, None)


def hits_of(namespace: str, ranking: Ranking, rows: Mapping[int, Row]) -> list[Hit]:
    columns = ranking.keys.tolist(), ranking.scores.tolist(), ranking.similarities.tolist(), ranking.signals()
    return [
        Hit(namespace, rows[key], score, cosine, signals)
        for key, score, cosine, signals in zip(*columns, strict=True)
    ]


def _said(row: Row) -> str:
    return f"{row.speaker}: {row.text}" if row.speaker else row.text


def _merged(found: Sequence[Found]) -> list[Hit]:
    """Scores do not compare across namespaces, so each one's n-th hit gets its n-th best similarity."""
    for hits, *_ in found:
        for hit, score in zip(hits, sorted((hit.similarity for hit in hits), reverse=True), strict=True):
            hit.score = score
    return sorted((hit for each in found for hit in each.hits), key=lambda hit: -hit.score)
