"""Fits `confidence`, and measures it on questions that neither it nor the ranker was fitted on."""

import random
from dataclasses import replace

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.ranker import kinds
from benchmarks.ranker.cases import FOLDS, Case
from benchmarks.ranker.fitting import fit_confidence
from benchmarks.timing import print_table
from flymem.memory.search.confidence import probability
from flymem.memory.search.weights import Weights

_WEIGHTS = {
    kinds.LOCOMO: 1.0,
    kinds.LONGMEMEVAL: 1.5,
    kinds.NEVER_STORED: 0.7,
    kinds.LEFT_OUT: 0.4,
    kinds.TINY: 4.0,
    kinds.SMALL: 0.5,
}
_OTHER_WEIGHT = 0.1


def fit_and_print(cases: dict[str, list[Case]], folds: list[Weights]) -> dict[str, dict[str, float]]:
    """Each question is seen with its top 10, and again with fewer or more, as under a token budget."""
    rng = random.Random(0)
    used = [(name, case) for name, own in cases.items() for case in own if _counts(name, case)]
    shown = [(name, case, k) for name, case in used for k in (10, rng.choice([1, 2, 3, 5, 7, 15, 20, 40]))]
    rankings = [case.ranked(folds[case.fold], k) for _, case, k in shown]
    clues = np.array([ranking.clues(range(len(ranking.keys))) for ranking in rankings])
    complete = np.array([case.recall(r.keys) == 1 for (_, case, _), r in zip(shown, rankings, strict=True)])
    names, fold_of, sizes = map(
        np.array, zip(*((name, case.fold, k) for name, case, k in shown), strict=True)
    )
    weights = np.array([_WEIGHTS.get(name, _OTHER_WEIGHT) for name in names])

    def fit(rows: np.ndarray) -> dict[str, dict[str, float]]:
        models = fit_confidence(
            clues[rows], ~np.isin(names[rows], kinds.UNANSWERABLE), complete[rows], weights[rows]
        )
        return dict(zip(("stored", "complete"), models, strict=True))

    said = np.zeros(len(shown))
    for fold in FOLDS:
        without = replace(folds[fold], **fit(fold_of != fold))
        said[fold_of == fold] = [probability(row, without) for row in clues[fold_of == fold]]
    groups = {f"{kinds.LOCOMO}, 1 to 40 hits": (names == kinds.LOCOMO) & (sizes != 10)}
    reported = (kinds.LOCOMO, kinds.LONGMEMEVAL, "Plain notes", kinds.SMALL, kinds.TINY, *kinds.UNANSWERABLE)
    groups = {name: (names == name) & (sizes == 10) for name in reported} | groups
    print_table(
        ["Confidence", "All evidence found", "Mean confidence", "AUROC", "Calibration error"],
        ([name, *_figures(said[rows], complete[rows])] for name, rows in groups.items()),
    )
    return fit(fold_of >= 0)


def _counts(name: str, case: Case) -> bool:
    return bool(case.query.evidence and (case.weight or name in kinds.UNANSWERABLE))


def _figures(said: np.ndarray, complete: np.ndarray) -> list[str]:
    """The calibration error is the mean gap over ten bins of equal width."""
    pairs = complete.sum() * (~complete).sum()
    auroc = f"{mannwhitneyu(said[complete], said[~complete]).statistic / pairs:.3f}" if pairs else ""
    error = np.abs(np.bincount(np.minimum(said * 10, 9).astype(int), said - complete)).sum() / len(said)
    return [f"{complete.mean():.3f}", f"{said.mean():.3f}", auroc, f"{error:.3f}"]
