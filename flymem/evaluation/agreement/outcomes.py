"""Two models' graded answers to one trial, and whether they are the same answer."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from flymem.evaluation.answering.answers import Answer, Examination
from flymem.evaluation.answering.calls import Failure
from flymem.evaluation.answering.grading import MIN_F1, Grade, token_f1
from flymem.evaluation.answering.prompts import read_sameness, sameness_prompt
from flymem.evaluation.answering.sampling import digest
from flymem.evaluation.answering.trials import Trial


@dataclass(frozen=True)
class Verdict:
    a: Grade
    b: Grade
    agree: bool


@dataclass(frozen=True)
class Outcome:
    """A trial with a failed call has no verdict, and counts in no figure."""

    trial: Trial
    a: str | None
    b: str | None
    verdict: Verdict | None = None
    failures: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        trial, question = self.trial, self.trial.question
        return {
            "file": trial.file,
            "arm": trial.arm,
            "qid": question.qid,
            "category": question.category,
            "question": question.text,
            "reference": question.answer,
            "evidence": trial.evidence,
            "confidence": trial.confidence,
            "answer_a": self.a,
            "answer_b": self.b,
            "verdict": asdict(self.verdict) if self.verdict else None,
            "failures": self.failures,
        }


def compare(
    first: Sequence[Answer], second: Sequence[Answer], examination: Examination, seed: int
) -> list[Outcome]:
    pairs = list(zip(first, second, strict=True))
    prompts = {
        number: _prompt(a, b, seed)
        for number, (a, b) in enumerate(pairs)
        if examination.judge and _needs_judge(a, b)
    }
    replies = examination.rulings(list(prompts.values()), read_sameness) if prompts else []
    rulings = dict(zip(prompts, replies, strict=True))
    return [_outcome(a, b, rulings.get(number)) for number, (a, b) in enumerate(pairs)]


def _needs_judge(a: Answer, b: Answer) -> bool:
    return bool(a.grade and b.grade and a.text != b.text and not (a.grade.abstained or b.grade.abstained))


def _prompt(a: Answer, b: Answer, seed: int) -> str:
    """The order of the answers comes from their text, so exchanging the models changes no prompt."""
    question = a.trial.question
    return sameness_prompt(
        question, *sorted((str(a.text), str(b.text)), key=lambda text: digest(seed, question.qid, text))
    )


def _outcome(a: Answer, b: Answer, ruling: str | Failure | None) -> Outcome:
    """Two abstentions agree, however worded, and an abstention never agrees with an answer."""
    if isinstance(ruling, Failure):
        return Outcome(a.trial, a.text, b.text, failures=(ruling.reason,))
    if not (a.text and b.text and a.grade and b.grade):
        return Outcome(a.trial, a.text, b.text, failures=tuple(filter(None, (a.failure, b.failure))))
    same = read_sameness(ruling) if ruling else a.text == b.text or token_f1(a.text, b.text) >= MIN_F1
    agree = a.grade.abstained == b.grade.abstained and (a.grade.abstained or same)
    return Outcome(a.trial, a.text, b.text, Verdict(a.grade, b.grade, agree))
