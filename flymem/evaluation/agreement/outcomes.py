"""From trials to outcomes: both models answer apart, and then the pair is graded."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from flymem.evaluation.agreement.calls import Caller, Failure, Progress, ask_all
from flymem.evaluation.agreement.grading import Verdict, verdict_by_f1
from flymem.evaluation.agreement.judging import Hearing, parse_ruling
from flymem.evaluation.agreement.record import Record
from flymem.evaluation.agreement.trials import Trial
from flymem.llm import LanguageModel

_PROMPT = """\
Memories:
{fence}
{context}
{fence}

Answer the question from the memories in a few words, not a sentence. \
If they do not hold the answer, say "unanswerable".
{today}Question: {question}
Short answer:"""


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


def answer_prompt(trial: Trial) -> str:
    context, asked_at = trial.context, trial.question.asked_at
    # Longer than any run of quotes in the memories, so that none of them can close it.
    fence = '"' * (max(map(len, re.findall('"{3,}', context)), default=2) + 1)
    today = f"Today is {asked_at:%Y-%m-%d}.\n" if asked_at else ""
    return _PROMPT.format(fence=fence, context=context, today=today, question=trial.question.text)


@dataclass(frozen=True)
class Panel:
    a: LanguageModel
    b: LanguageModel
    judge: LanguageModel | None
    record: Record
    concurrency: int
    seed: int
    progress: Progress

    def run(self, trials: Sequence[Trial]) -> list[Outcome]:
        twin = int(self.a.identity == self.b.identity)
        a, b = Caller(self.a, self.record), Caller(self.b, self.record, twin)
        prompts = [answer_prompt(trial) for trial in trials]
        ask_all([a, b], prompts, self.concurrency, "Answering", self.progress)
        outcomes = [_answered(t, a.result(p), b.result(p)) for t, p in zip(trials, prompts, strict=True)]
        return self._judged(outcomes, self.judge) if self.judge else outcomes

    def _judged(self, outcomes: list[Outcome], model: LanguageModel) -> list[Outcome]:
        judge = Caller(model, self.record, check=parse_ruling)
        hearings = [self._hearing(outcome) for outcome in outcomes]
        prompts = [hearing.prompt for hearing in hearings if hearing]
        ask_all([judge], prompts, self.concurrency, "Judging", self.progress)
        return [
            _ruled(outcome, hearing, judge.result(hearing.prompt)) if hearing else outcome
            for outcome, hearing in zip(outcomes, hearings, strict=True)
        ]

    def _hearing(self, outcome: Outcome) -> Hearing | None:
        if outcome.a is None or outcome.b is None:
            return None
        hearing = Hearing(outcome.trial.question, outcome.a, outcome.b, self.seed)
        return hearing if hearing.needs_judge else None


def _answered(trial: Trial, a: str | Failure, b: str | Failure) -> Outcome:
    if isinstance(a, str) and isinstance(b, str):
        return Outcome(trial, a, b, verdict_by_f1(trial.question, a, b))
    failures = tuple(result.reason for result in (a, b) if isinstance(result, Failure))
    return Outcome(
        trial, a if isinstance(a, str) else None, b if isinstance(b, str) else None, None, failures
    )


def _ruled(outcome: Outcome, hearing: Hearing, reply: str | Failure) -> Outcome:
    if isinstance(reply, Failure):
        return replace(outcome, verdict=None, failures=(reply.reason,))
    return replace(outcome, verdict=hearing.verdict(reply))
