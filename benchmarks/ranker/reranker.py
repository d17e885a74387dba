"""Fits how much the cross-encoder's opinion counts."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from benchmarks.ranker import kinds
from benchmarks.ranker.cases import FOLDS, Case, cases_of
from benchmarks.ranker.cross_encoder import CachedReranker
from flymem.embedders import CachedEmbedder, load_embedder
from flymem.memory.search import RERANK_DEPTH, Ranking, rerank
from flymem.memory.search.reranking import opinions_of, reranking_signals
from flymem.memory.search.weights import Weights


def cross_validate(
    cases: dict[str, list[Case]], folds: list[Weights]
) -> tuple[dict[str, float], list[float]]:
    """The weights, and each LoCoMo question's recall with weights fitted on the other folds."""
    stores = {id(case.store): case.store for case in cases[kinds.LOCOMO] + cases[kinds.ADVERSARIAL]}
    embedder, model = CachedEmbedder(load_embedder()), CachedReranker()
    deep = [
        case for store in stores.values() for case in cases_of(store, embedder, "compact-48", 0, RERANK_DEPTH)
    ]
    answerable = [case for case in deep if case.query.category != "adversarial"]
    examples = [(case.fold, *_example(case, folds[case.fold], model)) for case in answerable]
    fold_of, signals, targets = map(np.array, zip(*examples, strict=True))
    without = [
        replace(folds[fold], reranker=_fit(signals[fold_of != fold], targets[fold_of != fold]))
        for fold in FOLDS
    ]
    return _fit(signals, targets), [_recall(case, without[case.fold], model) for case in deep]


def _texts(case: Case, ranking: Ranking) -> list[str]:
    return [f"{item.speaker}: {item.text}" for item in (case.store.items[key] for key in ranking.keys)]


def _example(case: Case, weights: Weights, model: CachedReranker) -> tuple[dict[str, np.ndarray], np.ndarray]:
    ranking = case.ranked(weights, RERANK_DEPTH)
    signals = reranking_signals(ranking, opinions_of(model, case.query.text, _texts(case, ranking)))
    return {"score": ranking.scores} | signals, case.holders[:, ranking.places].mean(axis=0)


def _fit(signals: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """A softmax over the hits, with the weights given in units of the ranker's own score."""
    values = np.array([list(own.values()) for own in signals])

    def loss(weights: np.ndarray) -> float:
        return -(targets * log_softmax(weights @ values, axis=1)).sum()

    weights = minimize(loss, np.zeros(values.shape[1]), method="L-BFGS-B").x
    return dict(list(zip(signals[0], (weights / weights[0]).round(3).tolist(), strict=True))[1:])


def _recall(case: Case, weights: Weights, model: CachedReranker) -> float:
    ranking = case.ranked(weights, RERANK_DEPTH)
    return case.recall(rerank(ranking, model, case.query.text, _texts(case, ranking)).keys[:10])
