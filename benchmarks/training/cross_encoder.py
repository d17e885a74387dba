"""Fits how much a cross-encoder's opinion counts. Its scores are slow to make, so they are kept on disk."""

import hashlib
from collections.abc import Sequence

import apsw
import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from benchmarks.training.cases import Case
from flymem.arrays import Floats
from flymem.embedders import load_reranker
from flymem.embedders.cache import cache_folder
from flymem.ranking import RERANK_DEPTH
from flymem.ranking.reranking import opinions_of, reranking_signals
from flymem.ranking.scorer import Scorer, rank

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


class CachedReranker:
    def __init__(self) -> None:
        self._model = load_reranker(MODEL)
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._database = apsw.Connection(str(cache_folder() / "reranker.db"))
        self._database.set_busy_timeout(60_000)
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("CREATE TABLE IF NOT EXISTS scores (key BLOB PRIMARY KEY, score REAL)")

    def __call__(self, query: str, texts: Sequence[str]) -> Floats:
        keys = [hashlib.sha256(f"{MODEL}\0{query}\0{text}".encode()).digest() for text in texts]
        select = "SELECT key, score FROM scores WHERE key = ?"
        scores = dict(self._database.executemany(select, [(key,) for key in keys]))
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in scores}:
            scores |= zip(missing, self._model(query, list(missing.values())).tolist(), strict=True)
            with self._database:
                self._database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", scores.items())
        return np.array([scores[key] for key in keys], np.float32)


def fit_reranker(scored: Sequence[tuple[Case, Scorer]]) -> dict[str, float]:
    """A softmax over the hits, with the weights given in units of the ranker's own score."""
    model, signals, targets = CachedReranker(), [], []
    for case, scorer in scored:
        ranking = rank(case.matches, scorer, RERANK_DEPTH)
        evidence = case.among(case.question.evidence)[ranking.places]
        if evidence.any() and len(evidence) == RERANK_DEPTH:
            turns = [case.store.turns[key] for key in ranking.keys]
            texts = [f"{turn.speaker}: {turn.content}" if turn.speaker else turn.content for turn in turns]
            signals.append(
                {"score": ranking.scores}
                | reranking_signals(ranking, opinions_of(model, case.question.text, texts))
            )
            targets.append(evidence / evidence.sum())
    values = np.array([list(own.values()) for own in signals])

    def loss(weights: np.ndarray) -> float:
        return -(np.array(targets) * log_softmax(weights @ values, axis=1)).sum()

    weights = minimize(loss, np.zeros(values.shape[1]), method="L-BFGS-B").x
    return dict(list(zip(signals[0], (weights / weights[0]).round(3).tolist(), strict=True))[1:])
