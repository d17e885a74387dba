"""How well a conversation's questions were served: a value a question, for each metric and k."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids, Mask
from flymem.evaluation.datasets import Conversation, Format, Question

Values = NDArray[np.float64]


def recall(relevant: Mask, wanted: Ids, k: int) -> Values:
    return np.asarray(relevant[:, :k].sum(axis=1) / wanted).clip(max=1)


def recall_all(relevant: Mask, wanted: Ids, k: int) -> Values:
    return np.asarray(relevant[:, :k].sum(axis=1) >= wanted, np.float64)


def recall_any(relevant: Mask, wanted: Ids, k: int) -> Values:
    return np.asarray(relevant[:, :k].any(axis=1), np.float64)


def ndcg(relevant: Mask, wanted: Ids, k: int) -> Values:
    """With LongMemEval's discount, 1 / log2(rank), under which the first two ranks both count in full."""
    top = relevant[:, :k]
    ranks = np.arange(1, max(top.shape[1], int(wanted.max())) + 1)
    discounts = 1 / np.log2(np.maximum(ranks, 2))
    ideal = np.cumsum(discounts)[np.minimum(wanted, min(k, len(ranks))) - 1]
    return np.asarray(top @ discounts[: top.shape[1]] / ideal)


Target = Literal["evidence", "stale", "ranked sessions", "sessions of the hits"]
"""What a metric looks for. Sessions either rank where their best turns do, or stand in for their turns."""


class Metric(NamedTuple):
    measure: Callable[[Mask, Ids, int], Values]
    target: Target = "evidence"
    first_only: bool = False
    """It looks at the first hit, whatever k is."""


_TURN_METRICS = {"recall": Metric(recall), "all-evidence": Metric(recall_all)}
_LEVELS: dict[str, Target] = {"session": "ranked sessions", "turn": "evidence"}
METRICS: dict[Format, dict[str, Metric]] = {
    "locomo": _TURN_METRICS,
    "longmemeval": {
        f"{level}_{measure.__name__}": Metric(measure, target)
        for level, target in _LEVELS.items()
        for measure in (recall_all, recall_any, ndcg)
    },
    "flymem": {
        **_TURN_METRICS,
        "first": Metric(recall_any, first_only=True),
        "stale-first": Metric(recall_any, "stale", first_only=True),
        "session-recall": Metric(recall, "sessions of the hits"),
    },
}
"""Each format's first metric is its headline."""


def reason_left_out(question: Question, by_session: bool) -> str | None:
    if by_session and question.unanswerable:
        return "abstention questions"
    if question.evidence or question.evidence_sessions:
        return None
    return "evidence not in the conversation" if question.unusable_ids else "no evidence listed"


class _Targets:
    """What each question should find, among items numbered from 0, and how many of them it needs."""

    def __init__(self, wanted: Sequence[Collection[int]], one_is_enough: Sequence[bool]) -> None:
        sizes = np.array([len(items) for items in wanted], np.int64)
        self.counts = np.where(one_is_enough, sizes.clip(max=1), sizes)
        self._pairs = np.array([(row << 32) + item for row, items in enumerate(wanted) for item in items])

    def relevant(self, ranked: Ids) -> Mask:
        return np.isin((np.arange(len(ranked))[:, None] << 32) + ranked, self._pairs)


class Scorer:
    def __init__(self, conversation: Conversation, ks: Sequence[int], format: Format) -> None:
        turns, questions, positions = conversation.turns, conversation.questions, conversation.positions()
        by_session = format == "longmemeval"
        self._ks, self._metrics = ks, METRICS[format]
        self._scored = np.array([reason_left_out(question, by_session) is None for question in questions])
        sizes = Counter(turn.session for turn in turns)
        names = dict.fromkeys([*sizes, *(name for q in questions for name in q.evidence_sessions)])
        numbers = {name: number for number, name in enumerate(names)}
        self._session_of = np.array([*(numbers[turn.session] for turn in turns), -1])
        enough = [question.any_evidence for question in questions]
        sessions = _Targets([[numbers[name] for name in q.evidence_sessions] for q in questions], enough)
        self._targets: dict[Target, _Targets] = {
            "evidence": _Targets([[positions[id_] for id_ in q.evidence] for q in questions], enough),
            "stale": _Targets([[positions[id_] for id_ in q.stale] for q in questions], enough),
            "ranked sessions": sessions,
            "sessions of the hits": sessions,
        }
        self.worth_searching = bool(turns) and bool(self._scored.any())
        self.depth = max(ks)
        """How many turns must be ranked."""
        if by_session:
            # Enough to reach k sessions even if the largest ones fill the top.
            self.depth = max(self.depth, 1 + sum(size for _, size in sizes.most_common(max(ks) - 1)))

    def score(self, turns: Ids) -> Values:
        """Of shape (questions, metrics, ks), with NaN where a metric leaves a question out."""
        relevant = {
            target: self._targets[target].relevant(self._ranking(turns, target))
            for target in {metric.target for metric in self._metrics.values()}
        }
        values = np.empty((len(turns), len(self._metrics), len(self._ks)))
        for column, (measure, target, first_only) in enumerate(self._metrics.values()):
            counts = self._targets[target].counts
            values[:, column] = np.transpose(
                [measure(relevant[target], np.maximum(counts, 1), 1 if first_only else k) for k in self._ks]
            )
            values[(counts == 0) | ~self._scored, column] = np.nan
        return values

    def _ranking(self, turns: Ids, target: Target) -> Ids:
        """The hits as the items that `target` counts. A session stands once, for the best of its turns."""
        if target in ("evidence", "stale"):
            return turns
        ranked = np.full_like(turns, -1)
        for row, sessions in zip(ranked, self._session_of[turns], strict=True):
            places = np.sort(np.unique(sessions, return_index=True)[1])
            row[np.arange(len(places)) if target == "ranked sessions" else places] = sessions[places]
        return ranked
