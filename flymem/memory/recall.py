"""From queries to hits: catch up, embed, search in RAM, fetch the rows and check that they still hold."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple

from flymem.arrays import Floats, positive_int
from flymem.errors import InputError, LimitError
from flymem.memory.columns import rows_matching
from flymem.memory.engine import Engine
from flymem.memory.filters import parse_filters
from flymem.memory.limits import MAX_K, MAX_QUERY_CHARS
from flymem.memory.loaded import LoadedNamespace, Searchable
from flymem.memory.records import Hit, is_live
from flymem.memory.stream import as_stream
from flymem.memory.times import as_datetime, as_instant, clock
from flymem.memory.validation import checked_names, checked_text
from flymem.ranking import RERANK_DEPTH, Query, Ranking, read_query, rerank
from flymem.store import Row

_RETRIES = 3


class _Asked(NamedTuple):
    query: Query
    vector: Floats
    epoch: int  # of the coding that the vector is for
    version: int  # of the namespace that the query was read against


class Recall:
    """One call: its checked arguments, and the query vectors that it has made so far."""

    def __init__(self, engine: Engine, namespace: str, k: int, options: Mapping[str, Any]) -> None:
        filters = dict(options)
        now, namespaces = filters.pop("now", None), filters.pop("namespaces", None)
        self._stream = as_stream(filters.pop("stream", None))
        self._engine = engine
        self._k = positive_int(k, "k")
        if self._k > MAX_K:
            raise LimitError(f"k is {k:,}, and the limit is {MAX_K:,}; `list` pages through everything")
        self._wanted = self._k
        if self._stream:
            self._k = max(self._k, self._stream.candidates)
        self._depth = max(self._k, RERANK_DEPTH) if engine.reranker else self._k
        self._condition = parse_filters(filters)
        self._now = datetime.now().astimezone() if now is None else as_datetime(now, "now")
        as_instant(self._now, "now")  # It may be stored, as the time of a use.
        self._namespaces = [namespace] if namespaces is None else checked_names(namespaces, "a namespace")
        self._vectors: dict[tuple[int, str], Floats] = {}

    def hits(self, queries: Sequence[str], *, used: bool = True) -> list[list[Hit]]:
        found = self._by_relevance(queries)
        if self._stream is None:
            return found
        last_use = self._engine.usage.last_use
        found = [self._stream.ranked(hits, [*map(last_use, hits)], self._now) for hits in found]
        found = [hits[: self._wanted] for hits in found]
        if used:
            self.record_use(hit for hits in found for hit in hits)
        return found

    def record_use(self, hits: Iterable[Hit]) -> None:
        if self._stream and self._stream.record:
            self._engine.usage.add(hits, self._now)

    def _by_relevance(self, queries: Sequence[str]) -> list[list[Hit]]:
        for query in queries:
            if not checked_text(query, "the query", MAX_QUERY_CHARS).strip():
                raise InputError("the query is blank; `list` gives memories without one")
        found = [self._in_namespace(namespace, queries) for namespace in self._namespaces]
        if len(found) == 1:
            return found[0]
        return [_merged([hits[n] for hits in found])[: self._k] for n in range(len(queries))]

    def _in_namespace(self, namespace: str, queries: Sequence[str]) -> list[list[Hit]]:
        loaded = self._engine.cache.get(namespace)
        # Where a query costs a round trip, the fetch alone tells whether anything has changed.
        guess = self._engine.store.database.remote and not loaded.behind and loaded.version > 0
        found: list[list[Hit] | None] = [None] * len(queries)
        for attempt in count():
            waiting = [n for n, hits in enumerate(found) if hits is None]
            if not waiting:
                break
            checked = attempt > 0 or not guess
            prepared = self._prepare(loaded, [queries[n] for n in waiting], checked)
            for n, asked in zip(waiting, prepared, strict=True):
                if asked:
                    found[n] = self._search(loaded, asked, checked, attempt >= _RETRIES)
                elif checked:
                    found[n] = []
        return [hits or [] for hits in found]

    def _prepare(self, loaded: LoadedNamespace, texts: list[str], checked: bool) -> Sequence[_Asked | None]:
        """Read the queries against the namespace, and then embed them with no lock held."""
        with loaded.lock:
            if checked:
                loaded.catch_up()
            searchable, version = loaded.searchable(), loaded.version
            self._engine.cache.account_for(loaded)
            if searchable is None:
                return [None] * len(texts)
            queries = [self._read(text, searchable) for text in texts]
        epoch, embedder = searchable.coding.epoch, searchable.coding.embedder
        if new := list(
            {query.to_embed: None for query in queries if (epoch, query.to_embed) not in self._vectors}
        ):
            for text, vector in zip(new, embedder.queries(new), strict=True):
                self._vectors[epoch, text] = vector
        return [_Asked(query, self._vectors[epoch, query.to_embed], epoch, version) for query in queries]

    def _read(self, text: str, searchable: Searchable) -> Query:
        return read_query(text, searchable.index, self._now, searchable.coding.embedder.is_word)

    def _search(
        self, loaded: LoadedNamespace, asked: _Asked, checked: bool, settle: bool
    ) -> list[Hit] | None:
        """Rank in RAM and fetch the hits' rows. None if a write got in the way, and it must be done again.

        With `settle`, hits that were revised meanwhile keep their places instead.
        """
        with loaded.lock:
            searchable, version = loaded.searchable(), loaded.version
            if searchable is None or searchable.coding.epoch != asked.epoch:
                return None
            query = asked.query if asked.version == version else self._read(asked.query.text, searchable)
            allowed = self._condition and loaded.select(self._condition, indexed=True)
            ranking = searchable.ranker.search(query, asked.vector, searchable.index, self._depth, allowed)
            self._engine.cache.account_for(loaded)
        keys = ranking.keys.tolist()
        fetched, seen = loaded.reader.fetch(keys)
        if seen != version and settle:
            fetched = rows_matching([row for row in fetched if row.codes is not None], self._condition)
        elif seen != version:
            changed = loaded.reader.changed_keys(version, seen) if checked else None
            if changed is None or not set(keys).isdisjoint(changed):
                return None
        now = clock()
        rows = {row.key: row for row in fetched if is_live(row, now)}
        if len(rows) < len(keys) and not settle:
            return None
        if self._engine.reranker and keys and len(rows) == len(keys):
            ranking = rerank(ranking, self._engine.reranker, query.text, [_said(rows[key]) for key in keys])
        return _hits(loaded.reader.namespace, ranking, rows)[: self._k]


def _said(row: Row) -> str:
    return f"{row.speaker}: {row.text}" if row.speaker else row.text


def _hits(namespace: str, ranking: Ranking, rows: Mapping[int, Row]) -> list[Hit]:
    ranked = zip(ranking.keys.tolist(), ranking.scores.tolist(), ranking.similarities.tolist(), strict=True)
    return [
        Hit(namespace, rows[key], score, similarity, ranking, position)
        for position, (key, score, similarity) in enumerate(ranked)
        if key in rows
    ]


def _merged(rankings: Sequence[list[Hit]]) -> list[Hit]:
    """Scores do not compare across namespaces, so each one's n-th hit gets its n-th best similarity."""
    for hits in rankings:
        for hit, score in zip(hits, sorted((hit.similarity for hit in hits), reverse=True), strict=True):
            hit.score = score
    return sorted((hit for hits in rankings for hit in hits), key=lambda hit: -hit.score)
