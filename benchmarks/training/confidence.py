"""Fits the two logistic models of confidence."""

import random
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.training.cases import Case
from flymem.ranking.confidence import clues
from flymem.ranking.scorer import Scorer, rank

STORED_CLUES = (
    *(
        "bias",
        "similarity",
        "best_similarity",
        "standout",
        "keyword_strength",
        "terms_in_one",
        "terms_unknown",
    ),
    *("substance", "updated", "no_topic", "foreign", "foreign_keywords", "period", "speaker", "past", "when"),
    *("several", "small_store", "query_length"),
)


def fit_confidence(scored: Sequence[tuple[Case, float, Scorer]]) -> dict[str, dict[str, float]]:
    """The product of the two models is fitted to whole evidence, and the first also to there being any.

    Each question is seen with its top 10, and again with fewer or more, as under a token budget.
    """
    rng, rows, outcomes = random.Random(0), [], []
    for case, weight, scorer in scored:
        for k, share in ((10, 1.0), (rng.choice([1, 2, 3, 5, 7, 15, 20]), 0.4)):
            ranking = rank(case.matches, scorer, k)
            rows.append(clues(ranking, range(len(ranking.places))))
            outcomes.append(
                (bool(case.question.evidence), case.is_answered_by(case.ids[ranking.places]), weight * share)
            )
    names, (stored, complete, weights) = list(rows[0]), np.array(outcomes, float).T
    second = np.array([list(row.values()) for row in rows])
    first = second[:, [names.index(name) for name in STORED_CLUES]]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        a, b = expit(first @ flat[: len(STORED_CLUES)]), expit(second @ flat[len(STORED_CLUES) :])
        both = np.clip(a * b, 1e-9, 1 - 1e-9)
        pull = weights * (both - complete) / (1 - both)
        total = -weights @ np.log(np.where(complete, both, 1 - both))
        total -= 0.3 * weights @ np.log(np.where(stored, a, 1 - a) + 1e-12)
        gradient = np.r_[(pull * (1 - a) + 0.3 * weights * (a - stored)) @ first, (pull * (1 - b)) @ second]
        return total + 0.1 * flat @ flat, gradient + 0.2 * flat

    flat = (
        minimize(loss, np.zeros(len(STORED_CLUES) + len(names)), jac=True, method="L-BFGS-B")
        .x.round(3)
        .tolist()
    )
    return {
        "stored": dict(zip(STORED_CLUES, flat, strict=False)),
        "complete": dict(zip(names, flat[len(STORED_CLUES) :], strict=True)),
    }
