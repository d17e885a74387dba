"""The two fits: a listwise softmax over each query's candidates, and the confidence model."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import lsq_linear, minimize
from scipy.special import expit

from benchmarks.ranker.cases import Case
from flymem.memory.search.signals import SETTINGS, SIGNALS

_TOWARDS_ZERO = 0.3
_TOWARDS_OTHER_SETTINGS = 3.0
# These do not look at the query, so they are the likeliest to be a quirk of our data.
_PRIORS = ("statement", "first_person", "specifics", "opens_session", "substance")

STORED_CLUES = (
    *("bias", "similarity", "best_similarity", "standout"),
    *("keyword_strength", "date", "speaker", "store_size"),
)


class Listwise:
    """Weights are never negative, so a better match cannot lower a score on data unlike ours."""

    def __init__(self, cases: Sequence[Case]) -> None:
        cases = [case for case in cases if case.weight and case.holders.any()]
        parts = [_examples(case) for case in cases]
        self._values, self._settings, self._targets = map(np.concatenate, zip(*parts, strict=True))
        self._sizes = np.array([len(targets) for _, _, targets in parts])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._folds = np.repeat([case.fold for case in cases], self._sizes)
        self._owners = np.repeat(np.arange(len(cases)), self._sizes)
        self._rows = [np.flatnonzero(self._settings == setting) for setting in range(len(SETTINGS))]
        self._blocks = [self._values[rows] for rows in self._rows]

    def fit(
        self, held_out: Sequence[int] = (), without: Sequence[str] = (), start: np.ndarray | None = None
    ) -> np.ndarray:
        """Projected Newton steps. The loss is convex, so `start` changes only the time taken."""
        targets = np.where(np.isin(self._folds, held_out), 0, self._targets)
        free = np.tile([name not in without for name in SIGNALS], len(SETTINGS))
        floor = np.tile([-np.inf if name == "setting" else 0 for name in SIGNALS], len(SETTINGS))
        weights = np.zeros(len(free)) if start is None else start.ravel() * free
        loss, chances = self._loss(weights, targets)
        while True:
            gradient, hessian = self._derivatives(weights, targets, chances)
            root = np.linalg.cholesky(hessian[free][:, free])
            step = np.zeros_like(weights)
            bounds = ((floor - weights)[free], np.inf)
            step[free] = lsq_linear(root.T, -np.linalg.solve(root, gradient[free]), bounds, method="bvls").x
            if np.abs(step).max() < 0.01:
                return np.maximum(weights + step, floor).reshape(len(SETTINGS), -1).astype(np.float32)
            while (tried := self._loss(weights + step, targets))[0] > loss + 0.01:
                step /= 2
            weights, (loss, chances) = weights + step, tried

    def _loss(self, weights: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.empty(len(targets))
        for rows, block, own in zip(
            self._rows, self._blocks, weights.reshape(len(SETTINGS), -1), strict=True
        ):
            scores[rows] = block @ own.astype(np.float32)
        scores -= np.log(np.add.reduceat(np.exp(scores), self._starts))[self._owners]
        return weights @ _PENALTY @ weights / 2 - targets @ scores, np.exp(scores)

    def _derivatives(
        self, weights: np.ndarray, targets: np.ndarray, chances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        masses = np.add.reduceat(targets, self._starts)
        expected = (chances * masses[self._owners]).astype(np.float32)
        gradients, blocks, means = [], [], []
        for rows, block in zip(self._rows, self._blocks, strict=True):
            weighted = block * expected[rows, None]
            gradients.append((expected - targets)[rows].astype(np.float32) @ block)
            blocks.append(weighted.T @ block)
            owners, starts = np.unique(self._owners[rows], return_index=True)
            means.append(np.zeros((len(masses), len(SIGNALS))))
            means[-1][owners] = np.add.reduceat(weighted, starts)
        mean = np.hstack(means)
        hessian = block_diag(*blocks) - mean.T @ (mean / np.maximum(masses, 1e-9)[:, None])
        return np.concatenate(gradients) + _PENALTY @ weights, hessian + _PENALTY


_PENALTY = np.kron(
    _TOWARDS_ZERO * np.eye(len(SETTINGS))
    + _TOWARDS_OTHER_SETTINGS * (np.eye(len(SETTINGS)) - 1 / len(SETTINGS)),
    np.diag([0.1 if name == "setting" else 8 if name in _PRIORS else 1 for name in SIGNALS]),
)


def _examples(case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each piece of evidence has an equal share of the case's weight."""
    holders = case.holders
    targets = (holders / np.maximum(holders.sum(axis=1, keepdims=True), 1)).mean(axis=0) * case.weight
    return case.measured.values, case.measured.settings, targets


def fit_confidence(
    clues: list[dict[str, float]], stored: np.ndarray, complete: np.ndarray, weights: np.ndarray
) -> tuple[dict[str, float], dict[str, float]]:
    """The product of the two models is fitted to `complete`, and the first also, lightly, to `stored`."""
    names = list(clues[0])
    second = np.array([list(row.values()) for row in clues])
    first = second[:, [names.index(name) for name in STORED_CLUES]]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        a, b = expit(first @ flat[: len(STORED_CLUES)]), expit(second @ flat[len(STORED_CLUES) :])
        both = np.clip(a * b, 1e-9, 1 - 1e-9)
        pull = weights * (both - complete) / (1 - both)
        total = -weights @ np.log(np.where(complete, both, 1 - both))
        total -= 0.1 * weights @ np.log(np.where(stored, a, 1 - a) + 1e-12)
        gradient = np.r_[(pull * (1 - a) + 0.1 * weights * (a - stored)) @ first, (pull * (1 - b)) @ second]
        return total + 0.02 * flat @ flat, gradient + 0.04 * flat

    flat = minimize(loss, np.zeros(len(STORED_CLUES) + len(names)), jac=True, method="BFGS", tol=0.05).x
    flat = flat.round(3).tolist()
    return dict(zip(STORED_CLUES, flat, strict=False)), dict(
        zip(names, flat[len(STORED_CLUES) :], strict=True)
    )
