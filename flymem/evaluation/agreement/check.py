"""The agreement check from end to end."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from flymem.arrays import positive_int
from flymem.codes.base import checked_seed
from flymem.errors import InputError
from flymem.evaluation.agreement.analysis import Report, analyse
from flymem.evaluation.agreement.causal import causal_trials
from flymem.evaluation.agreement.outcomes import Outcome, compare
from flymem.evaluation.agreement.plot import save_plot
from flymem.evaluation.answering.answers import Examination
from flymem.evaluation.answering.calls import Progress
from flymem.evaluation.answering.sampling import draw_sample
from flymem.evaluation.answering.trials import Trial, plan_trials
from flymem.evaluation.contexts import ContextFile, read_context_files
from flymem.evaluation.datasets import Dataset
from flymem.files import StrPath, write_jsonl, write_whole
from flymem.llm import Model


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
    positive_int(per_category, "the number of questions per category")
    if not all(map(math.isfinite, thresholds)):
        raise InputError("a confidence threshold must be a finite number")
    seed, files = checked_seed(seed), read_context_files(paths)
    causal_names = _causal_names(causal, paths, files)
    sample, notes = draw_sample(dataset, files, categories, per_category, seed)
    trials = plan_trials(dataset, files, sample, partial(causal_trials, causal_names, seed))
    examination = Examination([model_a, model_b], judge, out, concurrency, progress)
    first, second = examination.answers(trials)
    outcomes = compare(first, second, examination, seed)
    report = Report(
        dataset=dataset.name,
        model_a=examination.models[0].name,
        model_b=examination.models[1].name,
        judge=examination.judge.name if examination.judge else None,
        seed=seed,
        questions=[question.qid for question in sample],
        notes=notes + _causal_notes(trials, causal_names),
        failures=dict(Counter(why for outcome in outcomes for why in outcome.failures).most_common()),
        files=analyse(outcomes, thresholds, seed),
    )
    _save(report, outcomes, Path(out))
    return report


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
