"""`flymem answer` from end to end: accuracy, F1 and the size of the contexts, by file and category."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

from flymem.arrays import positive_int
from flymem.codes.base import checked_seed
from flymem.evaluation.answering.answers import Answer, Examination
from flymem.evaluation.answering.calls import Progress
from flymem.evaluation.answering.grading import answer_f1
from flymem.evaluation.answering.prompts import ANSWER_PROMPT, JUDGE_PROMPT
from flymem.evaluation.answering.sampling import draw_sample
from flymem.evaluation.answering.trials import plan_trials
from flymem.evaluation.bootstrap import wilson
from flymem.evaluation.contexts import read_context_files
from flymem.evaluation.datasets import OVERALL, Dataset
from flymem.files import StrPath, write_jsonl, write_whole
from flymem.llm import Model
from flymem.memory.context import estimate_tokens


@dataclass(frozen=True)
class Row:
    """`accuracy` has a 95% Wilson interval. The other figures are means over the questions."""

    file: str
    category: str
    questions: int
    accuracy: float
    accuracy_low: float
    accuracy_high: float
    f1: float
    abstained: float
    context_tokens: float


@dataclass(frozen=True)
class AnswerReport:
    """`failures` counts the answers left out, by reason. `judge` is None where token F1 graded."""

    dataset: str
    data_sha256: str
    flymem_version: str
    model: str
    judge: str | None
    prompt: str
    notes: Sequence[str]
    failures: Mapping[str, int]
    rows: Sequence[Row]


def answer_contexts(
    paths: Sequence[StrPath],
    dataset: Dataset,
    model: str | Model,
    *,
    out: StrPath,
    judge: str | Model | None = None,
    prompt: str = ANSWER_PROMPT,
    judge_prompt: str = JUDGE_PROMPT,
    per_category: int | None = None,
    categories: Sequence[str] = (),
    seed: int = 0,
    concurrency: int = 4,
    count_tokens: Callable[[str], int] = estimate_tokens,
    progress: Progress = lambda *_: None,
) -> AnswerReport:
    """Write the report to the folder `out`, whose record of calls lets a later run resume.

    Failed calls do not raise: see `AnswerReport.failures`.
    """
    if per_category is not None:
        positive_int(per_category, "the number of questions per category")
    files = read_context_files(paths)
    sample, notes = draw_sample(dataset, files, categories, per_category, checked_seed(seed))
    trials = plan_trials(dataset, files, sample)
    examination = Examination([model], judge, out, concurrency, progress, prompt, judge_prompt)
    (answers,) = examination.answers(trials)
    lines = [_line(answer, count_tokens) for answer in answers]
    report = AnswerReport(
        dataset=dataset.name,
        data_sha256=dataset.sha256,
        flymem_version=version("flymem"),
        model=examination.models[0].name,
        judge=examination.judge.name if examination.judge else None,
        prompt=prompt,
        notes=notes,
        failures=dict(Counter(answer.failure for answer in answers if answer.failure).most_common()),
        rows=list(_rows(answers, lines)),
    )
    write_jsonl(Path(out, "answers.jsonl"), lines)
    with write_whole(Path(out, "report.json")) as file:
        json.dump(asdict(report), file, indent=1)
    return report


def _line(answer: Answer, count_tokens: Callable[[str], int]) -> dict[str, Any]:
    trial, question, grade = answer.trial, answer.trial.question, answer.grade
    # As LoCoMo scores it, an unanswerable question's F1 is whether the model abstained.
    f1 = grade and (float(grade.right) if question.unanswerable else answer_f1(answer.text or "", question))
    return {
        "file": trial.file,
        "qid": question.qid,
        "category": trial.category,
        "question": question.text,
        "reference": question.answer,
        "evidence": trial.evidence,
        "answer": answer.text,
        "right": grade and grade.right,
        "abstained": grade and grade.abstained,
        "f1": f1,
        "context_tokens": count_tokens(trial.context),
        "failure": answer.failure,
    }


def _rows(answers: Sequence[Answer], lines: Sequence[dict[str, Any]]) -> Iterator[Row]:
    """Unanswerable questions reward abstaining, so they are left out of overall."""
    groups: dict[str, dict[str, list[dict[str, Any]]]] = {OVERALL: {}}
    for answer, line in zip(answers, lines, strict=True):
        for category in (
            [line["category"], OVERALL][: 2 - answer.trial.question.unanswerable] if answer.grade else ()
        ):
            groups.setdefault(category, {}).setdefault(line["file"], []).append(line)
    for category, files in groups.items():
        for file, own in files.items():
            right = sum(line["right"] for line in own)
            means = (fmean(line[name] for line in own) for name in ("f1", "abstained", "context_tokens"))
            yield Row(file, category, len(own), right / len(own), *wilson(right, len(own)) or (0, 1), *means)
