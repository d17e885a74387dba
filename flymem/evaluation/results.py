"""What a benchmark measured, and the questions that can be put to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from flymem.errors import InputError
from flymem.evaluation.bootstrap import Bootstrap, Estimate, estimate
from flymem.evaluation.datasets import OVERALL, Dataset, Question
from flymem.evaluation.indexes import Size
from flymem.evaluation.metrics import METRICS, Values

WITH_ADVERSARIAL = "with adversarial"
_UNSEEN = 4  # So many questions of a kind may be due though none was seen, and resampling cannot show that.


class Models(NamedTuple):
    """What the benchmark gave a method, by name."""

    embedder: str | None = None
    reranker: str | None = None


@dataclass(frozen=True)
class Results:
    """In its calls, `metric` defaults to the data set's headline metric and `k` to the largest."""

    dataset: Dataset
    ks: tuple[int, ...]
    seeds: int
    center: bool
    sizes: dict[str, Size]
    models: dict[str, Models]
    questions: list[Question] = field(repr=False)
    values: Values = field(repr=False)
    """Of shape (questions, methods, metrics, ks): means over the seeds, NaN where not scored."""
    rankings: dict[str, dict[str, list[str | None]]] = field(repr=False)
    """By method and question id, the turns up to the largest k under seed 0. None holds an empty place."""
    notes: list[str]

    @property
    def methods(self) -> list[str]:
        return list(self.sizes)

    @property
    def metrics(self) -> list[str]:
        return list(METRICS[self.dataset.format])

    def ks_of(self, metric: str) -> tuple[int, ...]:
        """The values of k at which a metric was taken: just 1 for those about the first hit."""
        position_of(metric, self.metrics, "metric")
        return (1,) if METRICS[self.dataset.format][metric].first_only else self.ks

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """What can be passed as `category`, and the categories that each one pools."""
        scored = [q for q, row in zip(self.questions, self.values, strict=True) if not np.isnan(row).all()]
        present = dict.fromkeys(question.category for question in scored)
        names = [name for name in dict.fromkeys([*self.dataset.categories, *present]) if name in present]
        apart = {question.category for question in scored if question.unanswerable}
        groups = {OVERALL: [name for name in names if name not in apart]} | {name: [name] for name in names}
        return groups | ({WITH_ADVERSARIAL: names} if apart else {})

    def count(self, metric: str | None = None, category: str = OVERALL) -> int:
        """How many questions a figure is the mean of."""
        cell = self._cell(self.methods[0], metric, None)
        return int(self._bootstrap.totals(self._pooled(category), cell)[1][0])

    def score(
        self, method: str, metric: str | None = None, k: int | None = None, category: str = OVERALL
    ) -> Estimate:
        return estimate(self._bootstrap.means(self._pooled(category), self._cell(method, metric, k)))

    def difference(
        self,
        method: str,
        baseline: str,
        metric: str | None = None,
        k: int | None = None,
        category: str = OVERALL,
    ) -> Estimate:
        """`method` minus `baseline`, on the same questions."""
        pooled = self._pooled(category)
        ours, theirs = (self._bootstrap.means(pooled, self._cell(m, metric, k)) for m in (method, baseline))
        return estimate(ours - theirs)

    def excess(
        self, method: str, baseline: str, metric: str | None = None, k: int | None = None, *, category: str
    ) -> Estimate:
        """The score in `category`, minus what the rest of overall predicts: below 0, it loses more there.

        Were all categories alike, it would keep the same share of the baseline's hits in each, or of its
        misses, or something between. The intervals of all categories hold together at 95%.
        """
        inside = self._pooled(category)
        rest = [name for name in self.groups[OVERALL] if name not in inside]
        cells = [self._cell(name, metric, k) for name in (method, baseline)]
        ours, theirs = (self._bootstrap.means(inside, cell) for cell in cells)
        ours_elsewhere, theirs_elsewhere = (self._bootstrap.means(rest, cell) for cell in cells)
        with np.errstate(divide="ignore", invalid="ignore"):
            by_hits = theirs * ours_elsewhere / theirs_elsewhere
            by_misses = 1 - (1 - theirs) * (1 - ours_elsewhere) / (1 - theirs_elsewhere)
        expected = ours.clip(np.fmin(by_hits, by_misses), np.fmax(by_hits, by_misses))
        mean, low, high = estimate(ours - expected, comparisons=len(self.groups[OVERALL]))
        fewest = min(self._bootstrap.totals(pooled, cells[0])[1][0] for pooled in (inside, rest))
        margin = _UNSEEN / max(float(fewest), 1)
        return Estimate(mean, min(low, mean - margin), max(high, mean + margin))

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.values, [question.category for question in self.questions])

    def _pooled(self, category: str) -> list[str]:
        position_of(category, list(self.groups), "category")
        return self.groups[category]

    def _cell(self, method: str, metric: str | None, k: int | None) -> tuple[int, int, int]:
        metric = self.metrics[0] if metric is None else metric
        return (
            position_of(method, self.methods, "method"),
            position_of(metric, self.metrics, "metric"),
            -1 if k is None else position_of(k, self.ks_of(metric), "k"),
        )


def position_of(value: Any, choices: Sequence[Any], name: str) -> int:
    if value not in choices:
        raise InputError(
            f"the {name} {value!r} is not in this benchmark, which has {', '.join(map(str, choices))}"
        )
    return choices.index(value)
