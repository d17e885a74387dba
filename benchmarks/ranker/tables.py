"""The cross-validated tables. `folds[n]` holds the weights that were fitted without fold n."""

from dataclasses import replace

import numpy as np

from benchmarks.ranker import kinds
from benchmarks.ranker.cases import FOLDS, SESSION_DEPTH, Case
from benchmarks.ranker.fitting import Listwise
from benchmarks.timing import print_table
from flymem.memory.search.weights import Weights

_CATEGORIES = ("multi-hop", "temporal", "open-domain", "single-hop", "adversarial")
_GROUPS = {
    "meaning of any kind": "meaning either_match small_store draws_reply window_meaning session_meaning "
    "answers_question continues_topic",
    "keywords of any kind": "keywords keyword_strength either_match small_store exchange_keywords "
    "window_keywords session_keywords answers_question continues_topic",
    "neighbours": "answers_question draws_reply continues_topic exchange_keywords "
    "window_keywords window_meaning",
    "session": "session_meaning session_keywords session_hits",
    "speaker": "speaker about_speaker",
    "dates": "date tells_when dated_event",
    "kind of text": "statement first_person specifics opens_session substance brevity",
}


def _mean(values: list[float] | np.ndarray) -> str:
    return f"{np.mean(values):.3f}"


def recalls(cases: list[Case], folds: list[Weights], k: int = 10) -> list[float]:
    return [case.recall(case.ranked(folds[case.fold], k).keys) for case in cases]


def _fused(cases: list[Case], k: int = 10) -> list[float]:
    return [case.recall(case.fused[:k]) for case in cases]


def _sessions(cases: list[Case], folds: list[Weights]) -> list[float]:
    return [case.all_sessions_found(case.ranked(folds[case.fold], SESSION_DEPTH).keys) for case in cases]


def print_locomo(cases: dict[str, list[Case]], folds: list[Weights], reranked: list[float] | None) -> None:
    every = cases[kinds.LOCOMO] + cases[kinds.ADVERSARIAL]
    rows = {
        "Plain fusion, 48 bytes": _fused(every),
        "Ranker, 16 bytes": recalls(cases[kinds.LOCOMO_16], folds),
        "Ranker, 48 bytes": recalls(every, folds),
    } | ({"Ranker, 48 bytes, cross-encoder": reranked} if reranked else {})
    categories = np.array([case.query.category for case in every])
    columns = {"1-4": categories != "adversarial", "1-5": categories != ""}
    columns |= {name: categories == name for name in _CATEGORIES}
    print_table(
        ["LoCoMo recall@10", *columns],
        ([name, *(_mean(np.array(own)[mask]) for mask in columns.values())] for name, own in rows.items()),
    )


def print_longmemeval(cases: list[Case], folds: list[Weights]) -> None:
    fused = [case.all_sessions_found(case.fused) for case in cases]
    print_table(
        [f"LongMemEval, {len(cases)} questions", "Session recall_all@5"],
        [["Plain fusion", _mean(fused)], ["Ranker", _mean(_sessions(cases, folds))]],
    )


def print_kinds(cases: dict[str, list[Case]], folds: list[Weights]) -> None:
    rows = []
    for name, all_cases in cases.items():
        if name not in (*kinds.UNANSWERABLE, kinds.LOCOMO_16, kinds.ADVERSARIAL):
            own = [case for case in all_cases if case.query.evidence]
            figures = [_mean(found) for k in (1, 10) for found in (_fused(own, k), recalls(own, folds, k))]
            rows.append([name, len(own), "yes" if own[0].weight else "no", *figures])
    print_table(
        ["Store", "Questions", "In the fit", "Fusion @1", "Ranker @1", "Fusion @10", "Ranker @10"], rows
    )


def print_ablation(cases: dict[str, list[Case]], model: Listwise, final: Weights) -> None:
    """Each row is fitted afresh. Two folds do, as the rows are only compared with each other."""
    rows = []
    for group, names in ({"nothing": ""} | _GROUPS).items():
        halves = [model.fit(FOLDS[half::2], names.split(), final.signals) for half in (0, 1)]
        folds = [replace(final, signals=halves[fold % 2]) for fold in FOLDS]
        found = recalls(cases[kinds.LOCOMO], folds), _sessions(cases[kinds.LONGMEMEVAL], folds)
        rows.append([group, *map(_mean, found)])
    print_table(["Signals left out", "LoCoMo recall@10", "LongMemEval recall_all@5"], rows)
