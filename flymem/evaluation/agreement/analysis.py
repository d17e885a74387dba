"""One file's outcomes, broken down: by category, by evidence, by confidence, and in the causal test.

Unanswerable questions reward abstaining, so they have their own row and are in no other figure.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from flymem.evaluation.agreement.outcomes import Outcome, Verdict
from flymem.evaluation.agreement.statistics import Estimate, Figures, paired_differences, share, summarise
from flymem.evaluation.answering.trials import Arm

_WITHHELD_TENTHS = (0, 2, 4, 6, 8)


@dataclass(frozen=True)
class Threshold:
    """What is left when questions with less confidence than `threshold` get no answer."""

    threshold: float
    questions_kept: Estimate
    agreed_answers_kept: Estimate
    right_agreed_answers_kept: Estimate
    figures: Figures


@dataclass(frozen=True)
class CausalTest:
    forced_in: Figures
    forced_out: Figures
    out_minus_in: Figures
    characters_in: float
    characters_out: float


@dataclass(frozen=True)
class FileResult:
    name: str
    bytes_per_memory: float | None
    failed_trials: int
    all_evidence_retrieved: Estimate
    overall: Figures
    minus_first_file: Figures | None
    by_category: Mapping[str, Figures]
    by_evidence: Mapping[str, Figures]
    thresholds: Sequence[Threshold]
    causal: CausalTest | None


@dataclass(frozen=True)
class Report:
    """`failures` counts the trials left out, by reason. `judge` is None where token F1 graded."""

    dataset: str
    model_a: str
    model_b: str
    judge: str | None
    seed: int
    questions: Sequence[str]
    notes: Sequence[str]
    failures: Mapping[str, int]
    files: Sequence[FileResult]


def analyse(outcomes: Sequence[Outcome], thresholds: Sequence[float], seed: int) -> list[FileResult]:
    files: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        files.setdefault(outcome.trial.file, []).append(outcome)
    first = next(iter(files.values()))
    return [_file_result(own, None if own is first else first, thresholds, seed) for own in files.values()]


def _file_result(
    outcomes: list[Outcome], first: list[Outcome] | None, thresholds: Sequence[float], seed: int
) -> FileResult:
    answerable = _answerable(outcomes)
    sizes = [size for outcome in outcomes if (size := outcome.trial.bytes_per_memory) is not None]
    evidence = {
        status: [outcome for outcome in answerable if outcome.trial.evidence == status]
        for status in ("retrieved", "missed", "unknown")
    }
    return FileResult(
        name=outcomes[0].trial.file,
        bytes_per_memory=fmean(sizes) if sizes else None,
        failed_trials=sum(outcome.verdict is None for outcome in outcomes),
        all_evidence_retrieved=share(len(evidence["retrieved"]), len(answerable) - len(evidence["unknown"])),
        overall=_summary(answerable, seed),
        minus_first_file=_differences(*_paired(_answerable(first), answerable), seed) if first else None,
        by_category={name: _summary(group, seed) for name, group in _by_category(outcomes).items()},
        by_evidence={status: _summary(group, seed) for status, group in evidence.items() if group},
        thresholds=_thresholds(answerable, thresholds, seed),
        causal=_causal(outcomes, seed),
    )


def _by_category(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.trial.question.unanswerable):
        if outcome.trial.arm == "as retrieved":
            groups.setdefault(outcome.trial.category, []).append(outcome)
    return groups


def _thresholds(outcomes: Sequence[Outcome], given: Sequence[float], seed: int) -> list[Threshold]:
    """Retrievers' confidences share no scale, so the default thresholds are the file's own quantiles."""
    scored = [(o.trial.confidence, o) for o in outcomes if o.trial.confidence is not None]
    if not scored:
        return []
    ranked = sorted(confidence for confidence, _ in scored)
    levels = given or [ranked[len(ranked) * tenths // 10] for tenths in _WITHHELD_TENTHS]
    agreed, right = _agreed_answers(_summary([outcome for _, outcome in scored], seed))
    rows = []
    for level in sorted(set(levels)):
        kept = [outcome for confidence, outcome in scored if confidence >= level]
        figures = _summary(kept, seed)
        agreed_kept, right_kept = _agreed_answers(figures)
        shares = share(len(kept), len(scored)), share(agreed_kept, agreed), share(right_kept, right)
        rows.append(Threshold(level, *shares, figures))
    return rows


def _agreed_answers(figures: Figures) -> tuple[int, int]:
    """How many there are, and how many of them are not wrong."""
    wrong, agreed = figures["wrong_when_agreed"].count or 0, figures["wrong_when_agreed"].of or 0
    return agreed, agreed - wrong


def _causal(outcomes: Sequence[Outcome], seed: int) -> CausalTest | None:
    arms = _paired(_answerable(outcomes, "forced in"), _answerable(outcomes, "forced out"))
    if not arms[0]:
        return None
    forced_in, forced_out = (_summary(arm, seed) for arm in arms)
    characters = (fmean(len(outcome.trial.context) for outcome in arm) for arm in arms)
    return CausalTest(forced_in, forced_out, _differences(*arms, seed), *characters)


def _answerable(outcomes: Iterable[Outcome], arm: Arm = "as retrieved") -> list[Outcome]:
    return [o for o in outcomes if o.verdict and o.trial.arm == arm and not o.trial.question.unanswerable]


def _paired(first: Sequence[Outcome], second: Sequence[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    """The outcomes of the questions that are in both, in one order."""
    by_qid = {outcome.trial.question.qid: outcome for outcome in second}
    shared = [outcome for outcome in first if outcome.trial.question.qid in by_qid]
    return shared, [by_qid[outcome.trial.question.qid] for outcome in shared]


def _verdicts(outcomes: Iterable[Outcome]) -> list[Verdict]:
    return [outcome.verdict for outcome in outcomes if outcome.verdict]


def _summary(outcomes: Iterable[Outcome], seed: int) -> Figures:
    return summarise(_verdicts(outcomes), seed)


def _differences(first: Sequence[Outcome], second: Sequence[Outcome], seed: int) -> Figures:
    return paired_differences(_verdicts(first), _verdicts(second), seed)
