"""LangGraph's two queries: items under a prefix, and namespaces."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from langgraph.store.base import ListNamespacesOp, MatchCondition, SearchOp

from flymem.errors import InputError
from flymem.integrations.langgraph.filters import compile_filter, narrowing_where
from flymem.integrations.langgraph.items import namespace_labels, namespace_name, value_of
from flymem.memory import Hit, Memory, Record, limits

_WIDENING = 8
_LEAST_RANKED = 40  # So that the scores on the first pages do not depend on `limit`.


class Search:
    """Ranked matches first, if there is a query; then the rest, by namespace and in the order put."""

    def __init__(self, memory: Memory, op: SearchOp, fields: Sequence[str]) -> None:
        _check_page(op)
        self._memory, self._op = memory, op
        self._wanted = op.offset + op.limit
        self._test = compile_filter(op.filter or {})
        self._where = narrowing_where(op.filter or {}, fields)
        prefix = namespace_name(op.namespace_prefix)
        self._names = [n for n in memory.namespaces(prefix) if not prefix or f"{n}/".startswith(f"{prefix}/")]

    def page(self) -> list[Record]:
        if not self._names or not self._op.limit:
            return []
        query = (self._op.query or "").strip()[: limits.MAX_QUERY_CHARS]  # langmem sends whole messages.
        ranked = _scored(self._ranked(query)) if query else []
        return list(islice(chain(ranked, self._unranked(ranked)), self._op.offset, self._wanted))

    def _ranked(self, query: str) -> list[Hit]:
        """Looks deeper while a test that `where` cannot express, such as `$ne`, leaves too few."""
        k = min(max(self._wanted, _LEAST_RANKED), limits.MAX_K)
        while True:
            hits = self._memory.recall(query, k, namespaces=self._names, where=self._where)
            matches = [hit for hit in hits if self._matches(hit)]
            if len(matches) >= self._wanted or len(hits) < k or k == limits.MAX_K:
                return matches
            k = min(k * _WIDENING, limits.MAX_K)

    def _unranked(self, ranked: list[Hit]) -> Iterator[Record]:
        taken = {(record.namespace, record.id) for record in ranked}
        for name in self._names:
            for record in self._listed(self._memory.scope(name)):
                if (name, record.id) not in taken and self._matches(record):
                    yield record

    def _listed(self, scope: Memory) -> Iterator[Record]:
        offset, size = 0, self._wanted
        while True:
            records = scope.list(limit=size, offset=offset, where=self._where)
            yield from records
            if len(records) < size:
                return
            offset, size = offset + size, size * 2

    def _matches(self, record: Record) -> bool:
        return not self._op.filter or self._test(value_of(record, self._memory))


def _scored(hits: list[Hit]) -> list[Hit]:
    """Scores each hit, from 0 to 1, with the best similarity among itself and those ranked below it.

    So scores fall down the list, and a threshold keeps whatever the ranker prefers to a hit that passes it.
    """
    best = 0.0
    for hit in reversed(hits):
        hit.score = best = max(best, min(hit.similarity, 1.0))
    return hits


def list_namespaces(memory: Memory, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    _check_page(op)
    found = {
        labels[: op.max_depth]
        for labels in map(namespace_labels, memory.namespaces())
        if all(_meets(labels, condition) for condition in op.match_conditions or ())
    }
    return sorted(found)[op.offset : op.offset + op.limit]


def _meets(labels: tuple[str, ...], condition: MatchCondition) -> bool:
    size = len(condition.path)
    if size > len(labels):
        return False
    end = labels[:size] if condition.match_type == "prefix" else labels[len(labels) - size :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, end, strict=True))


def _check_page(op: SearchOp | ListNamespacesOp) -> None:
    if min(op.limit, op.offset) < 0:
        raise InputError(f"limit and offset cannot be negative, but are {op.limit} and {op.offset}")
