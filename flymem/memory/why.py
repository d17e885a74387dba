"""Why a memory was recalled, or why it was not."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flymem.index.conditions import rows_matching
from flymem.memory.filters import parse_filters
from flymem.memory.recall import Recall, hits_of
from flymem.memory.records import Hit
from flymem.store import Row


@dataclass(frozen=True)
class Why:
    """`rank` counts from 1, and is past k for a candidate that lost. `signals` is what `Hit.explain` gives.

    A memory that no search put forward has signals and no rank. One that `excluded_by` names a cause for
    has no rank either: that is the name of a filter, or "index" if it is not indexed.
    """

    reason: str
    rank: int | None = None
    score: float | None = None
    similarity: float | None = None
    signals: dict[str, float] = field(default_factory=dict)
    excluded_by: str | None = None

    def __str__(self) -> str:
        return self.reason


def why(recall: Recall, query: str, namespace: str, row: Row) -> Why:
    found = recall.search([query])[0]
    for rank, hit in enumerate(recall.best_of(found), 1):
        if (hit.namespace, hit.id) == (namespace, row.id):
            return _measured(f"It is hit number {rank}.", rank, hit)
    if row.codes is None:
        return Why("It is not indexed, so no recall finds it.", excluded_by="index")
    if namespace not in recall.namespaces:
        return Why(f"Its namespace {namespace!r} is not among those searched.", excluded_by="namespaces")
    for name, value in _single_filters(recall.filters):
        if not rows_matching([row], parse_filters({name: value})):
            return Why(f"The filter {name}={value!r} shuts it out.", excluded_by=name)
    for own in (each for each in found if each.search.reader.namespace == namespace):
        candidate = row.key in own.ranking.matches.pool["key"]
        ranking = own.ranking if candidate else own.search.ranking(recall.depth, [row])
        for at in np.flatnonzero(ranking.of(ranking.order).keys == row.key).tolist():
            [hit] = hits_of(namespace, ranking.of(ranking.order[at : at + 1]), {row.key: row})
            if hit.similarity < recall.min_similarity:
                reason = f"Its similarity of {hit.similarity:.2f} is below min_similarity."
                return _measured(reason, None, hit, "min_similarity")
            if not candidate:
                return _measured(
                    "It is too far from the query in meaning and words to be a candidate.", None, hit
                )
            rank = max(at, recall.k) + 1
            return _measured(f"It ranks number {rank}, and k is {recall.k}.", rank, hit)
    return Why("It was changed or forgotten during the search.")


def _single_filters(filters: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in filters.items():
        yield from ((name, {key: value[key]}) for key in value or ()) if name == "where" else [(name, value)]


def _measured(reason: str, rank: int | None, hit: Hit, excluded_by: str | None = None) -> Why:
    return Why(reason, rank, hit.score, hit.similarity, hit.explain(), excluded_by)
