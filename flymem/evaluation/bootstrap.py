"""95% intervals: Wilson's for a share, and those from resampling questions within their categories.

Every method, metric and k sees the same resamples, which is what makes differences paired. Sums are
kept by category, so the mean over any set of categories comes from the one set of draws.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from flymem.evaluation.metrics import Values

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def estimate(draws: Values, comparisons: int = 1) -> Estimate:
    """From a statistic's observed value, then one value a resample. Bonferroni's rule widens the interval."""
    resampled = draws[1:][np.isfinite(draws[1:])]
    if not np.isfinite(draws[0]) or not resampled.size:
        return Estimate(np.nan, np.nan, np.nan)
    low, high = np.percentile(resampled, [2.5 / max(comparisons, 1), 100 - 2.5 / max(comparisons, 1)])
    return Estimate(float(draws[0]), float(low), float(high))


def wilson(count: int, total: int) -> Interval | None:
    if total == 0:
        return None
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return 0.0 if count == 0 else centre - half, 1.0 if count == total else centre + half


class Bootstrap:
    def __init__(self, values: Values, categories: Sequence[str]) -> None:
        """`values` has a row for each question, and NaN where the question does not count."""
        labels = np.array(categories)
        counted = ~np.isnan(values)
        totals = np.stack([np.nan_to_num(values), counted], axis=1)
        scored = counted.reshape(len(values), -1).any(axis=1)
        rng = np.random.default_rng(0)
        self._sums = {
            name: _resampled_sums(totals[scored & (labels == name)], rng)
            for name in dict.fromkeys(labels[scored].tolist())
        }

    def totals(self, categories: Iterable[str], cell: tuple[int, int, int]) -> tuple[Values, Values]:
        """The sum of one cell's values and the number of questions in it: observed, then resampled."""
        method, metric, k = cell
        both = np.zeros((1 + RESAMPLES, 2))
        for name in categories:
            both += self._sums[name][:, :, method, metric, k]
        return both[:, 0], both[:, 1]

    def means(self, categories: Iterable[str], cell: tuple[int, int, int]) -> Values:
        sums, counts = self.totals(categories, cell)
        return sums / np.where(counts > 0, counts, np.nan)


def _resampled_sums(rows: Values, rng: np.random.Generator) -> Values:
    count = len(rows)
    sums = [rows.sum(axis=0, keepdims=True)]
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        times_drawn = rng.multinomial(count, np.full(count, 1 / count), size=_RESAMPLES_AT_ONCE)
        sums.append(np.tensordot(times_drawn.astype(np.float64), rows, axes=1))
    return np.concatenate(sums)
