"""Figures for each group, where every case is scored by weights that were fitted on the other half."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.quality import SETS
from benchmarks.quality.scoring import SURE
from benchmarks.timing import print_table
from benchmarks.training.cases import Case
from benchmarks.training.groups import Group
from flymem.ranking.confidence import Models, confidence
from flymem.ranking.scorer import Scorer, rank

KINDS = ("changed", "stable", "past", "list", "recent", "typo")
HEADER = [
    "All",
    *(f"{kind.title()}, top 10 / first" if kind in KINDS[:2] else kind.title() for kind in KINDS),
]


def _named(measured: Sequence[Group], name: str) -> Iterator[tuple[Case, int]]:
    return ((case, group.half) for group in measured if group.name == name for case in group.cases)


def _recall(case: Case, scorer: Scorer, name: str) -> tuple[float, float]:
    """The share of the evidence in the top 10, or LongMemEval's own measure; and whether some is first."""
    question, hits = case.question, case.hits(scorer, SETS[name].depth if name in SETS else 10)
    found = len(set(hits).intersection(question.evidence))
    if name == "longmemeval":
        session_of = {turn.id: turn.session for turn in case.store.turns}
        return set(question.evidence_sessions) <= set(
            list(dict.fromkeys(map(session_of.get, hits)))[:5]
        ), False
    return min(found, 1) if question.any_evidence else found / len(question.evidence), hits[
        0
    ] in question.evidence


def figures(measured: Sequence[Group], scorers: Sequence[Scorer], name: str) -> list[str]:
    cases = [
        (case, half)
        for case, half in _named(measured, name)
        if case.question.evidence or name == "longmemeval"
    ]
    values = np.array([_recall(case, scorers[half], name) for case, half in cases], float)
    kinds = np.array([case.question.category for case, _ in cases])
    cells = [f"{values[:, 0].mean():.3f}"]
    for kind in KINDS:
        means = values[kinds == kind].mean(axis=0)[: 1 + (kind in KINDS[:2])] if kind in kinds else []
        cells.append(" / ".join(f"{mean:.2f}" for mean in means))
    return cells


def print_groups(measured: Sequence[Group], scorers: Sequence[Scorer]) -> None:
    names = dict.fromkeys(group.name for group in measured)
    print_table(["Stores", *HEADER], ([name, *figures(measured, scorers, name)] for name in names))


def print_ablation(measured: Sequence[Group], scorers: Mapping[str, Sequence[Scorer]]) -> None:
    print_table(
        ["Signals left out", *HEADER],
        ([name, *figures(measured, own, "written")] for name, own in scorers.items()),
    )


def print_confidence(
    measured: Sequence[Group], scorers: Sequence[Scorer], models: Sequence[Mapping[str, Models]]
) -> None:
    rows = []
    for name, model in dict.fromkeys((group.name, group.model) for group in measured if group.model):
        outcomes = []
        for case, half in _named(measured, name):
            if case.question.evidence or case.question.unanswerable:
                ranking = rank(case.matches, scorers[half], 10)
                said = confidence(ranking, range(len(ranking.places)), models[half][model])
                outcomes.append((said, case.is_answered_by(case.ids[ranking.places])))
        said, right = np.array(outcomes)[:, 0], np.array(outcomes)[:, 1] == 1
        auroc = mannwhitneyu(said[right], said[~right]).statistic / (right.sum() * (~right).sum())
        rows.append(
            [name, *(f"{x:.3f}" for x in (right.mean(), said.mean(), auroc, right[said >= SURE].mean()))]
        )
    print_table(["Stores", "Right", "Mean confidence", "AUROC", f"Right at {SURE} or more"], rows)
