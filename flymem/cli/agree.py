"""`flymem answer` and `flymem agree`."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from flymem.cli.bench import ContextFiles, Data, DatasetOption
from flymem.cli.output import note, print_json, print_table, print_text, progress
from flymem.errors import DataError, ModelError

if TYPE_CHECKING:
    from flymem.evaluation.agreement import Report

commands = typer.Typer()

_REASONS_SHOWN = 3


Judge = Annotated[str | None, Option(metavar="MODEL", help="A model that grades. Default: token F1.")]
Categories = Annotated[list[str] | None, Option(help="A name or number; repeatable. Default: all.")]
Concurrency = Annotated[int, Option(help="Calls at once to each endpoint model.")]
AsJson = Annotated[bool, Option("--json", help="Print the report as JSON.")]


@commands.command()
def answer(
    contexts: ContextFiles,
    dataset: DatasetOption,
    model: Annotated[str, Option("--model", metavar="MODEL", help="The model that answers.")],
    judge: Judge = None,
    data: Data = None,
    out: Annotated[
        Path,
        Option(metavar="DIR", help="For the report and the record of replies, from which a run resumes."),
    ] = Path("flymem-answers"),
    prompt: Annotated[
        Path | None, Option(metavar="FILE", help="A prompt with {context}, {question} and perhaps {today}.")
    ] = None,
    judge_prompt: Annotated[
        Path | None,
        Option(metavar="FILE", help="One for the judge, with {question}, {reference} and {answer}."),
    ] = None,
    per_category: Annotated[int | None, Option(help="Draw so many from each category. Default: all.")] = None,
    category: Categories = None,
    seed: Annotated[int, Option(help="For the sample.")] = 0,
    concurrency: Concurrency = 4,
    as_json: AsJson = False,
) -> None:
    """Have a model answer from contexts, and report its accuracy, its F1 and the contexts' tokens.

    A MODEL is hf:NAME_OR_FOLDER, openai:MODEL, or openai:MODEL@URL[,key_env=VARIABLE].
    """
    from flymem.evaluation import answer_contexts, load_dataset

    files = {"prompt": prompt, "judge_prompt": judge_prompt}
    prompts: dict[str, Any] = {name: _read_prompt(file) for name, file in files.items() if file}
    with progress() as report_progress:
        report = answer_contexts(
            contexts,
            load_dataset(dataset, data, all_turns=True),
            model,
            out=out,
            judge=judge,
            per_category=per_category,
            categories=category or (),
            seed=seed,
            concurrency=concurrency,
            progress=report_progress,
            **prompts,
        )
    if as_json:
        print_json(asdict(report))
    else:
        print_table(
            [
                "category",
                "file",
                "questions",
                "accuracy",
                "95% interval",
                "F1",
                "abstained",
                "context tokens",
            ],
            (
                [
                    *(row.category, row.file, f"{row.questions:,}", f"{row.accuracy:.3f}"),
                    f"{row.accuracy_low:.3f} to {row.accuracy_high:.3f}",
                    *(f"{row.f1:.3f}", f"{row.abstained:.3f}", f"{row.context_tokens:,.0f}"),
                ]
                for row in report.rows
            ),
            title=f"Answered by {report.model}, and graded by {report.judge or 'a token F1 of 0.5 or more'}.",
        )
    for line in [*report.notes, f"Wrote report.json and answers.jsonl to {out}"]:
        note(line)
    _raise_if_incomplete(sum(report.failures.values()), "answers", report.failures)


def _read_prompt(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise DataError(f"{path} must be saved as UTF-8: {error}") from error


@commands.command()
def agree(
    contexts: ContextFiles,
    dataset: DatasetOption,
    model_a: Annotated[str, Option(metavar="MODEL", help="The first model that answers.")],
    model_b: Annotated[str, Option(metavar="MODEL", help="The second model that answers.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the report and the record. Reuse it to resume.")],
    data: Data = None,
    judge: Judge = None,
    per_category: Annotated[int, Option(help="Questions drawn from each category.")] = 40,
    category: Categories = None,
    causal: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Run the causal test on this file too; repeatable.")
    ] = None,
    threshold: Annotated[
        list[float] | None, Option(help="A confidence to abstain below; repeatable. Default: quintiles.")
    ] = None,
    seed: Annotated[int, Option(help="For the sample, the judge's order and the bootstrap.")] = 0,
    concurrency: Concurrency = 4,
    as_json: AsJson = False,
) -> None:
    """Measure how often two models agree on a wrong answer.

    A MODEL is hf:NAME_OR_FOLDER, openai:MODEL, or openai:MODEL@URL[,key_env=VARIABLE].
    """
    from flymem.evaluation.agreement import check_agreement
    from flymem.evaluation.datasets import load_dataset

    with progress() as report_progress:
        report = check_agreement(
            contexts,
            load_dataset(dataset, data, all_turns=True),
            model_a,
            model_b,
            out=out,
            judge=judge,
            per_category=per_category,
            categories=category or (),
            causal=causal or (),
            thresholds=threshold or (),
            seed=seed,
            concurrency=concurrency,
            progress=report_progress,
        )
    if as_json:
        print_json(asdict(report))
    else:
        _print_tables(report)
    for line in [*report.notes, f"Wrote report.json, report.png and answers.jsonl to {out}"]:
        note(line)
    _raise_if_incomplete(
        sum(file.failed_trials for file in report.files), "pairs of answers", report.failures
    )


def _print_tables(report: "Report") -> None:
    from flymem.evaluation.agreement import report_tables

    print_text(f"A: {report.model_a}\nB: {report.model_b}\nGraded by: {report.judge or 'token F1'}")
    print_text("95% intervals: Wilson for shares, bootstrap for phi and differences.\n")
    for table in report_tables(report):
        print_table(table.header, table.rows, title=table.title)


def _raise_if_incomplete(failed: int, what: str, reasons: Mapping[str, int]) -> None:
    if failed:
        commonest = list(reasons.items())[:_REASONS_SHOWN]
        raise ModelError(
            f"{failed:,} {what} are left out of the figures because a call failed. "
            "Run the same command again to retry them. The commonest reasons:"
            + "".join(f"\n  {count} x {reason}" for reason, count in commonest)
        )
