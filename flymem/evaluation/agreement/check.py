"""The agreement check from end to end."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from flymem.arrays import positive_int
from flymem.codes.base import checked_seed
from flymem.errors import InputError, LimitError
from flymem.evaluation.agreement.analysis import analyse
from flymem.evaluation.agreement.calls import Progress
from flymem.evaluation.agreement.contexts import ContextFile, read_context_files
from flymem.evaluation.agreement.outcomes import Outcome, Panel
from flymem.evaluation.agreement.plot import save_plot
from flymem.evaluation.agreement.record import Record
from flymem.evaluation.agreement.report import Report
from flymem.evaluation.agreement.sampling import draw_sample
from flymem.evaluation.agreement.trials import Trial, plan_trials
from flymem.evaluation.datasets import Dataset
from flymem.files import StrPath, write_jsonl, write_whole
from flymem.llm import Model, load_model

ANSWER_TOKENS = 32
RULING_TOKENS = 64
MAX_CONCURRENCY = 256


def check_agreement(
    paths: Sequence[StrPath],
    dataset: Dataset,
    model_a: str | Model,
    model_b: str | Model,
    *,
    out: StrPath,
    judge: str | Model | None = None,
    per_category: int = 40,
    categories: Sequence[str] = (),
    causal: Sequence[StrPath] = (),
    thresholds: Sequence[float] = (),
    seed: int = 0,
    concurrency: int = 4,
    progress: Progress = lambda *_: None,
) -> Report:
    """Write the report to the folder `out`, whose record of calls lets a later run resume.

    `causal` lists those of `paths` that also get the causal test. Failed calls do not raise: see
    `Report.failures`.
    """
    _check_numbers(per_category, thresholds, concurrency)
    seed = checked_seed(seed)
    files = read_context_files(paths)
    causal_names = _causal_names(causal, paths, files)
    sample, notes = draw_sample(dataset, files, categories, per_category, seed)
    trials = plan_trials(dataset, files, sample, causal_names, seed)
    a, b = (load_model(model, local_max_tokens=ANSWER_TOKENS) for model in (model_a, model_b))
    third = None if judge is None else load_model(judge, local_max_tokens=RULING_TOKENS)
    outcomes = Panel(a, b, third, Record(Path(out) / "calls.jsonl"), concurrency, seed, progress).run(trials)
    report = Report(
        dataset=dataset.name,
        model_a=a.name,
        model_b=b.name,
        judge=third.name if third else None,
        seed=seed,
        questions=[question.qid for question in sample],
        notes=notes + _causal_notes(trials, causal_names),
        failures=dict(Counter(why for outcome in outcomes for why in outcome.failures).most_common()),
        files=analyse(outcomes, thresholds, seed),
    )
    _save(report, outcomes, Path(out))
    return report


def _check_numbers(per_category: int, thresholds: Sequence[float], concurrency: int) -> None:
    positive_int(per_category, "the number of questions per category")
    if positive_int(concurrency, "concurrency") > MAX_CONCURRENCY:
        raise LimitError(f"concurrency is limited to {MAX_CONCURRENCY}")
    if not all(map(math.isfinite, thresholds)):
        raise InputError("a confidence threshold must be a finite number")


def _causal_names(causal: Sequence[StrPath], paths: Sequence[StrPath], files: list[ContextFile]) -> set[str]:
    names = {Path(path).resolve(): file.name for path, file in zip(paths, files, strict=True)}
    if strangers := [path for path in causal if Path(path).resolve() not in names]:
        raise InputError(f"the causal test is asked for {strangers[0]}, which is not among the context files")
    return {names[Path(path).resolve()] for path in causal}


def _causal_notes(trials: Sequence[Trial], names: set[str]) -> list[str]:
    counts = Counter((trial.file, trial.arm) for trial in trials if not trial.question.unanswerable)
    return [
        f"Left out of the causal test of {name}, as their evidence could not be traced or swapped: "
        f"{skipped} questions."
        for name in sorted(names)
        if (skipped := counts[name, "as retrieved"] - counts[name, "forced in"])
    ]


def _save(report: Report, outcomes: Sequence[Outcome], out: Path) -> None:
    write_jsonl(out / "answers.jsonl", (outcome.as_json() for outcome in outcomes))
    with write_whole(out / "report.json") as file:
        json.dump(asdict(report), file, indent=1, allow_nan=False)
    save_plot(report, out / "report.png")
