"""`flymem agree`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from flymem.cli.output import note, print_json, print_table, print_text, progress
from flymem.errors import ModelError

if TYPE_CHECKING:
    from flymem.evaluation.agreement import Report

commands = typer.Typer()

_REASONS_SHOWN = 3


@commands.command()
def agree(
    contexts: Annotated[list[Path], Argument(help="JSONL files from `flymem export` or any retriever.")],
    dataset: Annotated[str, Option(metavar="NAME", help="sample, locomo or longmemeval.")],
    model_a: Annotated[str, Option(metavar="MODEL", help="The first model that answers.")],
    model_b: Annotated[str, Option(metavar="MODEL", help="The second model that answers.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the report and the record. Reuse it to resume.")],
    data: Annotated[Path | None, Option(help="The data set's file.")] = None,
    judge: Annotated[str | None, Option(metavar="MODEL", help="A third model. Default: token F1.")] = None,
    per_category: Annotated[int, Option(help="Questions drawn from each category.")] = 40,
    category: Annotated[list[str] | None, Option(help="A name or number; repeatable. Default: all.")] = None,
    causal: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Run the causal test on this file too; repeatable.")
    ] = None,
    threshold: Annotated[
        list[float] | None, Option(help="A confidence to abstain below; repeatable. Default: quintiles.")
    ] = None,
    seed: Annotated[int, Option(help="For the sample, the judge's order and the bootstrap.")] = 0,
    concurrency: Annotated[int, Option(help="Calls at once to each endpoint model.")] = 4,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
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
    _raise_if_incomplete(report)


def _print_tables(report: "Report") -> None:
    from flymem.evaluation.agreement import report_tables

    print_text(f"A: {report.model_a}\nB: {report.model_b}\nGraded by: {report.judge or 'token F1'}")
    print_text("95% intervals: Wilson for shares, bootstrap for phi and differences.\n")
    for table in report_tables(report):
        print_table(table.header, table.rows, title=table.title)


def _raise_if_incomplete(report: "Report") -> None:
    if failed := sum(file.failed_trials for file in report.files):
        commonest = list(report.failures.items())[:_REASONS_SHOWN]
        raise ModelError(
            f"{failed:,} pairs of answers are left out of the figures because a call failed. "
            "Run the same command again to retry them. The commonest reasons:"
            + "".join(f"\n  {count} x {reason}" for reason, count in commonest)
        )
