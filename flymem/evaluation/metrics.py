"""How well a conversation's questions were served: a value a question, for each metric and k."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids, Mask
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Question

Values = NDArray[np.float64]


def recall(relevant: Mask, wanted: Ids, k: int) -> Values:
    return np.asarray(relevant[:, :k].sum(axis=1) / wanted)


def recall_all(relevant: Mask, wanted: Ids, k: int) -> Values:
    return np.asarray(relevant[:, :k].sum(axis=1) == wanted, np.float64)


def recall_any(relevant: Mask, wanted: Ids, k: int) -> Values:
    return np.asarray(relevant[:, :k].any(axis=1), np.float64)


def ndcg(relevant: Mask, wanted: Ids, k: int) -> Values:
    """With LongMemEval's discount, 1 / log2(rank), under which the first two ranks both count in full."""
    top = relevant[:, :k]
    ranks = np.arange(1, max(top.shape[1], int(wanted.max())) + 1)
    discounts = 1 / np.log2(np.maximum(ranks, 2))
    ideal = np.cumsum(discounts)[np.minimum(wanted, min(k, len(ranks))) - 1]
    return np.asarray(top @ discounts[: top.shape[1]] / ideal)


class Metric(NamedTuple):
    measure: Callable[[Mask, Ids, int], Values]
    by_session: bool = False


TURN_METRICS = {"recall": Metric(recall), "all-evidence": Metric(recall_all)}
SESSION_METRICS = {
    f"{level}_{measure.__name__}": Metric(measure, level == "session")
    for level in ("session", "turn")
    for measure in (recall_all, recall_any, ndcg)
}


def metrics_for(by_session: bool) -> dict[str, Metric]:
    """The first is the headline."""
    return SESSION_METRICS if by_session else TURN_METRICS


def reason_left_out(question: Question, by_session: bool) -> str | None:
    if by_session and question.unanswerable:
        return "abstention questions"
    if question.evidence or question.evidence_sessions:
        return None
    return "evidence not in the conversation" if question.unusable_ids else "no evidence listed"


class _Targets:
    """What each question should find, among items numbered from 0."""

    def __init__(self, wanted: Sequence[Collection[int]]) -> None:
        self.counts = np.array([len(items) for items in wanted])
        self._pairs = np.array([(row << 32) + item for row, items in enumerate(wanted) for item in items])

    def relevant(self, ranked: Ids) -> Mask:
        return np.isin((np.arange(len(ranked))[:, None] << 32) + ranked, self._pairs)


class Scorer:
    def __init__(self, corpus: Corpus, ks: Sequence[int], by_session: bool) -> None:
        turns, questions = corpus.conversation.turns, corpus.conversation.questions
        self._ks, self._metrics = ks, metrics_for(by_session)
        self._scored = np.array([reason_left_out(question, by_session) is None for question in questions])
        self._targets = {False: _Targets([[corpus.positions[id_] for id_ in q.evidence] for q in questions])}
        self.worth_searching = bool(turns) and bool(self._scored.any())
        self.depth = max(ks)
        """How many turns must be ranked."""
        if by_session:
            sizes = Counter(turn.session for turn in turns)
            names = dict.fromkeys([*sizes, *(name for q in questions for name in q.evidence_sessions)])
            numbers = {name: number for number, name in enumerate(names)}
            self._session_of = np.array([*(numbers[turn.session] for turn in turns), -1])
            self._targets[True] = _Targets(
                [[numbers[name] for name in q.evidence_sessions] for q in questions]
            )
            # Enough to reach k sessions even if the largest ones fill the top.
            self.depth = max(self.depth, 1 + sum(size for _, size in sizes.most_common(max(ks) - 1)))

    def score(self, turns: Ids) -> Values:
        """Of shape (questions, metrics, ks), with NaN where a metric leaves a question out."""
        relevant = {
            by_session: targets.relevant(self._sessions(turns) if by_session else turns)
            for by_session, targets in self._targets.items()
        }
        values = np.empty((len(turns), len(self._metrics), len(self._ks)))
        for column, (measure, by_session) in enumerate(self._metrics.values()):
            counts = self._targets[by_session].counts
            values[:, column] = np.transpose(
                [measure(relevant[by_session], np.maximum(counts, 1), k) for k in self._ks]
            )
            values[(counts == 0) | ~self._scored, column] = np.nan
        return values

    def _sessions(self, turns: Ids) -> Ids:
        """Sessions in the order of their best turns."""
        ranked = np.full_like(turns, -1)
        for row, sessions in zip(ranked, self._session_of[turns].tolist(), strict=True):
            distinct = list(dict.fromkeys(sessions))
            row[: len(distinct)] = distinct
        return ranked
