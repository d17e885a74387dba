"""Fits how much the cross-encoder's opinion counts."""

from dataclasses import replace

import numpy as np

from benchmarks.ranker import kinds
from benchmarks.ranker.cases import FOLDS, Case, cases_of
from benchmarks.ranker.cross_encoder import CachedReranker
from flymem.embedders import CachedEmbedder, load_embedder
from flymem.memory.search import RERANK_DEPTH, rerank
from flymem.memory.search.weights import Weights

_GRID = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0)


def cross_validate(cases: dict[str, list[Case]], folds: list[Weights]) -> tuple[float, list[float]]:
    """The best weight, and each LoCoMo question's recall with the weight that suits the other folds."""
    stores = {id(case.store): case.store for case in cases[kinds.LOCOMO] + cases[kinds.ADVERSARIAL]}
    embedder, model = CachedEmbedder(load_embedder()), CachedReranker()
    deep = [
        case for store in stores.values() for case in cases_of(store, embedder, "compact-48", 0, RERANK_DEPTH)
    ]
    recalls = np.array([_recalls(case, folds[case.fold], model) for case in deep])
    fold_of = np.array([case.fold for case in deep])
    answerable = np.array([case.query.category != "adversarial" for case in deep])
    chosen = np.array([recalls[answerable & (fold_of != fold)].mean(axis=0).argmax() for fold in FOLDS])
    return _GRID[recalls[answerable].mean(axis=0).argmax()], recalls[
        range(len(deep)), chosen[fold_of]
    ].tolist()


def _recalls(case: Case, weights: Weights, model: CachedReranker) -> list[float]:
    rankings = [case.ranked(replace(weights, reranker=weight), RERANK_DEPTH) for weight in _GRID]
    texts = [f"{item.speaker}: {item.text}" for item in (case.store.items[key] for key in rankings[0].keys)]
    return [case.recall(rerank(ranking, model, case.query.text, texts).keys[:10]) for ranking in rankings]
