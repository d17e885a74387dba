"""The figures for a set of verdicts, with 95% intervals.

A share of questions gets a Wilson interval. Every figure gets a percentile bootstrap interval, from
resampling questions. Each figure is a function of event counts, so all resamples are one matrix product.
A figure that is not defined, such as a share of nothing, is None.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flymem.evaluation.agreement.outcomes import Verdict
from flymem.evaluation.bootstrap import RESAMPLES, Interval, estimate, wilson
from flymem.evaluation.metrics import Values

_EVENTS = (
    *("questions", "a_right", "b_right", "a_abstained", "b_abstained", "both_wrong"),
    *("agreed", "agreed_wrong", "agreed_answer", "agreed_answer_wrong"),
)
_SHARES = {
    "accuracy_a": ("a_right", "questions"),
    "accuracy_b": ("b_right", "questions"),
    "abstained_a": ("a_abstained", "questions"),
    "abstained_b": ("b_abstained", "questions"),
    "agreement": ("agreed", "questions"),
    "wrong_when_agreed": ("agreed_answer_wrong", "agreed_answer"),
    "wrong_when_agreed_with_abstentions": ("agreed_wrong", "agreed"),
    "agreed_wrong_answers": ("agreed_answer_wrong", "questions"),
    "both_wrong": ("both_wrong", "questions"),
}


@dataclass(frozen=True)
class Estimate:
    value: float | None
    bootstrap: Interval | None = None
    wilson: Interval | None = None
    count: int | None = None
    of: int | None = None


Figures = Mapping[str, Estimate]


def share(count: int, total: int, bootstrap: Interval | None = None) -> Estimate:
    return Estimate(count / total if total else None, bootstrap, wilson(count, total), count, total)


def summarise(verdicts: Sequence[Verdict], seed: int = 0) -> Figures:
    events = _events(verdicts)
    counts = dict(zip(_EVENTS, map(int, events.sum(axis=0)), strict=True))
    figures = {name: _estimate(values) for name, values in _figures(_resampled(events, seed)).items()}
    for name, (part, whole) in _SHARES.items():
        figures[name] = share(counts[part], counts[whole], figures[name].bootstrap)
    return figures


def paired_differences(first: Sequence[Verdict], second: Sequence[Verdict], seed: int = 0) -> Figures:
    """`second` minus `first`, which are verdicts on the same questions and are resampled together."""
    counts = _resampled(np.hstack([_events(first), _events(second)]), seed)
    before, after = map(_figures, np.hsplit(counts, 2))
    return {name: _estimate(after[name] - before[name]) for name in before}


def _events(verdicts: Sequence[Verdict]) -> Values:
    rows = []
    for verdict in verdicts:
        a, b, agreed = verdict.a, verdict.b, verdict.agree
        wrong, answer = not (a.right or b.right), agreed and not a.abstained
        singly = (True, a.right, b.right, a.abstained, b.abstained, wrong)
        rows.append((*singly, agreed, agreed and wrong, answer, answer and wrong))
    return np.array(rows, dtype=np.float64).reshape(len(rows), len(_EVENTS))


def _resampled(events: Values, seed: int) -> Values:
    """Event counts: row 0 as observed, and then a row for each resample."""
    if not len(events):
        return np.zeros((1, events.shape[1]))
    patterns, counts = np.unique(events, axis=0, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(events), counts / len(events), size=RESAMPLES)
    resampled: Values = np.vstack([counts, draws]) @ patterns
    return resampled


def _figures(counts: Values) -> dict[str, Values]:
    of = dict(zip(_EVENTS, counts.T, strict=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        figures = {name: of[part] / of[whole] for name, (part, whole) in _SHARES.items()}
        wrong_a, wrong_b = 1 - figures["accuracy_a"], 1 - figures["accuracy_b"]
        excess = figures["both_wrong"] - wrong_a * wrong_b
        phi = excess / np.sqrt(wrong_a * (1 - wrong_a) * wrong_b * (1 - wrong_b))
    return {
        **figures,
        "both_wrong_if_independent": wrong_a * wrong_b,
        "both_wrong_excess": excess,
        "phi": phi,
    }


def _estimate(values: Values) -> Estimate:
    value, low, high = estimate(values)
    return Estimate(None) if math.isnan(value) else Estimate(value, (low, high))
