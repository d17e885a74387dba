"""What a benchmark measured, and the questions that can be put to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from flymem.errors import InputError
from flymem.evaluation.bootstrap import Bootstrap, Estimate, estimate
from flymem.evaluation.datasets import OVERALL, Dataset, Question
from flymem.evaluation.indexes import Size
from flymem.evaluation.metrics import METRICS, Values

WITH_ADVERSARIAL = "with adversarial"


@dataclass(frozen=True)
class Results:
    """In its calls, `metric` defaults to the data set's headline metric and `k` to the largest."""

    dataset: Dataset
    ks: tuple[int, ...]
    seeds: int
    center: bool
    sizes: dict[str, Size]
    questions: list[Question] = field(repr=False)
    values: Values = field(repr=False)
    """Of shape (questions, methods, metrics, ks): means over the seeds, NaN where not scored."""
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
        return estimate(self._gap(method, baseline, metric, k, self._pooled(category)))

    def excess(
        self, method: str, baseline: str, metric: str | None = None, k: int | None = None, *, category: str
    ) -> Estimate:
        """The difference in `category` minus that in the rest of overall: below 0, it loses more there."""
        inside = self._pooled(category)
        rest = [name for name in self.groups[OVERALL] if name not in inside]
        gaps = [self._gap(method, baseline, metric, k, pooled) for pooled in (inside, rest)]
        return estimate(gaps[0] - gaps[1])

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.values, [question.category for question in self.questions])

    def _gap(
        self, method: str, baseline: str, metric: str | None, k: int | None, pooled: list[str]
    ) -> Values:
        ours, theirs = (self._bootstrap.means(pooled, self._cell(m, metric, k)) for m in (method, baseline))
        return ours - theirs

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
