"""Figures for rankings, wherever they came from, by the metrics of `flymem bench`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.quality.asking import Ranked
from benchmarks.quality.sets import SETS, QualitySet
from flymem.evaluation.datasets import OVERALL, Conversation, Format
from flymem.evaluation.metrics import METRICS, Scorer, Values

SURE = 0.8


class Figure(NamedTuple):
    mean: float
    questions: int


class ConfidenceFigures(NamedTuple):
    """A context is right if it holds all the evidence that is needed, so never for a question with none."""

    auroc: float
    """The chance that a right context is given more confidence than a wrong one."""
    right_when_sure: Figure
    """The share that is right, of the contexts with a confidence of `SURE` or more."""


def score(
    name: str, stores: Sequence[Conversation], rankings: Mapping[str, Ranked]
) -> dict[tuple[str, str], Figure]:
    """A set's figures by measure and kind of question, such as `("recall@10", "overall")`.

    `stores` may be any part of the set, and `rankings` must hold each of their question ids.
    """
    chosen = SETS[name]
    values = _values(chosen, stores, rankings, chosen.format)
    kinds = np.array([question.category for store in stores for question in store.questions])
    figures: dict[tuple[str, str], Figure] = {}
    for metric in chosen.metrics:
        measure = metric if METRICS[chosen.format][metric].first_only else f"{metric}@{chosen.k}"
        scored = ~np.isnan(values[metric])
        groups = {OVERALL: scored} | {kind: scored & (kinds == kind) for kind in sorted(set(kinds.tolist()))}
        figures |= {
            (measure, kind): _figure(values[metric][own]) for kind, own in groups.items() if own.any()
        }
    return figures


def confidence_figures(
    name: str, stores: Sequence[Conversation], rankings: Mapping[str, Ranked]
) -> ConfidenceFigures:
    """How well confidence tells right contexts from wrong ones, among the rankings that have one.

    A question that merely lacks labels is left out, since nobody knows whether its context is right.
    """
    questions = [question for store in stores for question in store.questions]
    said = np.array([rankings[question.qid].confidence for question in questions], np.float64)
    counted = ~np.isnan(said) & [bool(question.evidence) or question.unanswerable for question in questions]
    right = _values(SETS[name], stores, rankings, "flymem")["all-evidence"] == 1
    said, right = said[counted], right[counted]
    wins = (np.sign(said[right, None] - said[~right]) + 1) / 2
    return ConfidenceFigures(_figure(wins).mean, _figure(right[said >= SURE]))


def _values(
    chosen: QualitySet, stores: Sequence[Conversation], rankings: Mapping[str, Ranked], format: Format
) -> dict[str, Values]:
    """For each metric, a value a question, which is NaN where the question lacks the labels."""
    values = []
    for store in stores:
        positions, found = store.positions(), np.full((len(store.questions), chosen.depth), -1)
        for row, question in zip(found, store.questions, strict=True):
            ids = list(dict.fromkeys(rankings[question.qid].ids))[: chosen.depth]
            row[: len(ids)] = [positions[id_] for id_ in ids]
        values.append(Scorer(store, [chosen.k], format).score(found)[..., 0])
    return dict(zip(METRICS[format], np.concatenate(values).T, strict=True))


def _figure(values: np.ndarray) -> Figure:
    return Figure(float(values.mean()) if values.size else np.nan, values.size)
