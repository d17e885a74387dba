"""From trials to graded answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from flymem.arrays import positive_int
from flymem.errors import LimitError
from flymem.evaluation.answering.calls import Caller, Failure, Progress, Record, ask_all
from flymem.evaluation.answering.grading import Grade, grade, grade_by_f1
from flymem.evaluation.answering.prompts import (
    ANSWER_PROMPT,
    JUDGE_PROMPT,
    answer_prompt,
    checked_prompt,
    judge_prompt,
    read_grade,
)
from flymem.evaluation.answering.trials import Trial
from flymem.files import StrPath
from flymem.llm import LanguageModel, Model, load_model

ANSWER_TOKENS = 32
RULING_TOKENS = 64
MAX_CONCURRENCY = 256


@dataclass(frozen=True)
class Answer:
    """If a call failed, it has no grade, and counts in no figure."""

    trial: Trial
    text: str | None
    grade: Grade | None = None
    failure: str | None = None


class Examination:
    """Has models answer, and a judge or token F1 grade. Every reply is kept in `out`, to resume from."""

    def __init__(
        self,
        models: Sequence[str | Model],
        judge: str | Model | None,
        out: StrPath,
        concurrency: int,
        progress: Progress,
        prompt: str = ANSWER_PROMPT,
        judge_prompt: str = JUDGE_PROMPT,
    ) -> None:
        if positive_int(concurrency, "concurrency") > MAX_CONCURRENCY:
            raise LimitError(f"concurrency is limited to {MAX_CONCURRENCY}")
        self._prompt = checked_prompt(prompt, "context", "question")
        self._judge_prompt = checked_prompt(judge_prompt, "reference", "answer")
        self._out, self._concurrency, self._progress = Path(out), concurrency, progress
        # Another prompt may well ask for more than a few words.
        tokens = {"local_max_tokens": ANSWER_TOKENS} if prompt == ANSWER_PROMPT else {}
        self.models = [load_model(model, **tokens) for model in models]
        tokens = {"local_max_tokens": RULING_TOKENS} if judge_prompt == JUDGE_PROMPT else {}
        self.judge: LanguageModel | None = None if judge is None else load_model(judge, **tokens)

    @cached_property
    def _record(self) -> Record:
        return Record(self._out / "calls.jsonl")

    def answers(self, trials: Sequence[Trial]) -> list[list[Answer]]:
        """Each model's answers to the trials. The models are asked side by side."""
        identities = [model.identity for model in self.models]
        callers = [
            Caller(model, self._record, twin=identities[:number].count(model.identity))
            for number, model in enumerate(self.models)
        ]
        prompts = [answer_prompt(self._prompt, trial) for trial in trials]
        ask_all(callers, prompts, self._concurrency, "Answering", self._progress)
        answers = [list(map(_answered, trials, map(caller.result, prompts))) for caller in callers]
        return list(map(self._judged, answers)) if self.judge else answers

    def rulings(self, prompts: Sequence[str], check: Callable[[str], object]) -> list[str | Failure]:
        """The judge's replies. One on which `check` raises is a failure."""
        assert self.judge
        judge = Caller(self.judge, self._record, check=check)
        ask_all([judge], prompts, self._concurrency, "Judging", self._progress)
        return list(map(judge.result, prompts))

    def _judged(self, answers: list[Answer]) -> list[Answer]:
        """The judge has the last word on all but the very word that the prompt offers for abstaining."""
        prompts = {
            number: judge_prompt(self._judge_prompt, answer.trial.question, answer.text)
            for number, answer in enumerate(answers)
            if answer.text and answer.text.lower().strip(" .\"'") != "unanswerable"
        }
        rulings = dict(zip(prompts, self.rulings(list(prompts.values()), read_grade), strict=True))
        return [_ruled(answer, rulings[n]) if n in rulings else answer for n, answer in enumerate(answers)]


def _answered(trial: Trial, reply: str | Failure) -> Answer:
    if isinstance(reply, Failure):
        return Answer(trial, None, failure=reply.reason)
    return Answer(trial, reply, grade_by_f1(trial.question, reply))


def _ruled(answer: Answer, reply: str | Failure) -> Answer:
    if isinstance(reply, Failure):
        return replace(answer, grade=None, failure=reply.reason)
    ruling, question = read_grade(reply), answer.trial.question
    # Where the reference itself says that nothing is known, an abstention matches it.
    abstained = ruling == "abstains" or (
        ruling == "right" and question.unanswerable and bool(answer.grade and answer.grade.abstained)
    )
    return replace(answer, grade=grade(question, abstained=abstained, matches=ruling == "right"))
