"""How well a conversation's questions were served: a value a question, for each metric and k."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids, Mask
from flymem.evaluation.datasets import Conversation, Format, Question

Values = NDArray[np.float64]

RESULTS_A_TURN = 10  # A system may give several results for a turn. Past so many for each, none are read.


class Hits(NamedTuple):
    """A row for each question."""

    relevant: Mask
    """By rank, and false past the cut."""
    cut: Ids
    """How many ranks count."""
    labelled: Ids
    """How many relevant items there are."""
    needed: Ids
    """The same, or 1 where one of them is enough."""


def recall(hits: Hits) -> Values:
    return np.asarray(hits.relevant.sum(axis=1) / hits.needed).clip(max=1)


def recall_all(hits: Hits) -> Values:
    return np.asarray(hits.relevant.sum(axis=1) >= hits.needed, np.float64)


def recall_any(hits: Hits) -> Values:
    return np.asarray(hits.relevant.any(axis=1), np.float64)


def mrr(hits: Hits) -> Values:
    return np.asarray(hits.relevant.any(axis=1) / (1 + hits.relevant.argmax(axis=1)))


def ndcg(hits: Hits, shift: int = 1) -> Values:
    """As trec_eval has it, with the discount 1 / log2(rank + 1)."""
    width, best = hits.relevant.shape[1], np.minimum(hits.labelled, hits.cut)
    discounts = 1 / np.log2(np.maximum(np.arange(1, max(width, best.max()) + 1) + shift, 2))
    return np.asarray(hits.relevant @ discounts[:width] / np.cumsum(discounts)[best - 1])


def longmemeval_ndcg(hits: Hits) -> Values:
    """With the discount 1 / log2(rank), under which the first two ranks both count in full."""
    return ndcg(hits, 0)


Target = Literal["evidence", "stale", "sessions", "marked sessions"]
"""What a metric looks for. A session's evidence turns are one marked session, and the rest another."""


class Metric(NamedTuple):
    measure: Callable[[Hits], Values]
    target: Target = "evidence"
    cut: Literal["turns", "first", "sessions", "marked sessions"] = "turns"
    """What k counts. `first` is the first hit, whatever k is."""
    merged: bool = False
    """Only a session's best turn has a rank."""

    @property
    def first_only(self) -> bool:
        return self.cut == "first"


_TURN_METRICS = {"recall": Metric(recall), "all-evidence": Metric(recall_all)}
_RANK_METRICS = {"ndcg": Metric(ndcg), "mrr": Metric(mrr)}
METRICS: dict[Format, dict[str, Metric]] = {
    "locomo": _TURN_METRICS | _RANK_METRICS,
    "longmemeval": {
        "session_recall_all": Metric(recall_all, "marked sessions", "marked sessions"),
        "session_recall_any": Metric(recall_any, "marked sessions", "marked sessions"),
        "session_ndcg": Metric(longmemeval_ndcg, "evidence", "marked sessions"),
        "lenient_session_recall_all": Metric(recall_all, "sessions", "sessions"),
        "lenient_session_recall_any": Metric(recall_any, "sessions", "sessions"),
        "lenient_session_ndcg": Metric(longmemeval_ndcg, "sessions", merged=True),
        "turn_recall_all": Metric(recall_all),
        "turn_recall_any": Metric(recall_any),
        "turn_ndcg": Metric(longmemeval_ndcg),
        **_RANK_METRICS,
    },
    "flymem": {
        **_TURN_METRICS,
        **_RANK_METRICS,
        "first": Metric(recall_any, cut="first"),
        "stale-first": Metric(recall_any, "stale", "first"),
        "session-recall": Metric(recall, "sessions"),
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
    """What each question should find, among items numbered from 0."""

    def __init__(self, wanted: Sequence[Collection[int]]) -> None:
        self.counts = np.array([len(items) for items in wanted], np.int64)
        self._pairs = np.array([(row << 32) + item for row, items in enumerate(wanted) for item in items])

    def relevant(self, ranked: Ids) -> Mask:
        return np.isin((np.arange(len(ranked))[:, None] << 32) + ranked, self._pairs)


class Scorer:
    """A turn counts once, however often a ranking holds it. Its repeats keep their places."""

    def __init__(self, conversation: Conversation, ks: Sequence[int], format: Format) -> None:
        turns, questions, positions = conversation.turns, conversation.questions, conversation.positions()
        self._ks, self._metrics, self._by_session = ks, METRICS[format], format == "longmemeval"
        self._scored = np.array([reason_left_out(q, self._by_session) is None for q in questions])
        self._one_is_enough = np.array([question.any_evidence for question in questions])
        sizes = Counter(turn.session for turn in turns)
        names = dict.fromkeys([*sizes, *(name for q in questions for name in q.evidence_sessions)])
        numbers = {name: number for number, name in enumerate(names)}
        self._session_of = np.array([*(numbers[turn.session] for turn in turns), -1])
        evidence = [[positions[id_] for id_ in question.evidence] for question in questions]
        self._targets: dict[Target, _Targets] = {
            "evidence": _Targets(evidence),
            "stale": _Targets([[positions[id_] for id_ in q.stale] for q in questions]),
            "sessions": _Targets([[numbers[name] for name in q.evidence_sessions] for q in questions]),
            "marked sessions": _Targets([{2 * self._session_of[at] + 1 for at in own} for own in evidence]),
        }
        self.worth_searching = bool(turns) and bool(self._scored.any())
        self.depth = max(ks)
        """How many turns must be ranked."""
        if self._by_session:
            # Enough to reach k sessions even if the largest ones fill the top.
            self.depth = max(self.depth, 1 + sum(size for _, size in sizes.most_common(max(ks) - 1)))
        self.width = max(1, min(self.depth, RESULTS_A_TURN * len(turns)))
        """How many results are read, where there can be several for one turn."""

    def __len__(self) -> int:
        return len(self._scored)

    def is_short(self, ranking: Ids) -> bool:
        """Whether one question's ranking ends before the largest k of turns, or of LongMemEval's sessions."""
        items = self._session_of if self._by_session else np.arange(len(self._session_of))
        return len(set(items[ranking[ranking >= 0]])) < min(max(self._ks), len(set(items[:-1])))

    def score(self, turns: Ids) -> Values:
        """Of shape (questions, metrics, ks), with NaN where a metric leaves a question out."""
        named = {name for metric in self._metrics.values() for name in (metric.target, metric.cut)}
        items = {target: _once(self._items(turns, target)) for target in self._targets if target in named}
        values = np.empty((len(turns), len(self._metrics), len(self._ks)))
        for column, metric in enumerate(self._metrics.values()):
            ranked, targets = items[metric.target], self._targets[metric.target]
            if metric.merged:
                ranked = np.take_along_axis(ranked, (ranked < 0).argsort(axis=1, kind="stable"), axis=1)
            relevant, labelled = targets.relevant(ranked), np.maximum(targets.counts, 1)
            for place, k in enumerate(self._ks):
                if metric.cut in ("sessions", "marked sessions"):
                    cut = 1 + ((items[metric.cut] >= 0).cumsum(axis=1) < k).sum(axis=1)
                else:
                    cut = np.full(len(turns), 1 if metric.first_only else min(k, 1 << 62))
                top = relevant & (np.arange(turns.shape[1]) < cut[:, None])
                hits = Hits(top, cut, labelled, np.where(self._one_is_enough, 1, labelled))
                values[:, column, place] = metric.measure(hits)
            values[(targets.counts == 0) | ~self._scored, column] = np.nan
        return values

    def _items(self, turns: Ids, target: Target) -> Ids:
        if target == "marked sessions":
            return np.asarray(2 * self._session_of[turns] + self._targets["evidence"].relevant(turns))
        return self._session_of[turns] if target == "sessions" else turns


def _once(ranked: Ids) -> Ids:
    """With -1 in the place of whatever its row has held before."""
    order = ranked.argsort(axis=1, kind="stable")
    ordered, once = np.take_along_axis(ranked, order, axis=1), np.empty_like(ranked)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = -1
    np.put_along_axis(once, order, np.maximum(ordered, -1), axis=1)
    return once
