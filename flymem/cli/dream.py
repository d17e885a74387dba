"""The `dream` command."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, Typer

from flymem.cli import store_options as shared
from flymem.cli.output import note, print_json, print_table, print_text
from flymem.cli.store_options import DEFAULT_NAMESPACE, counted, counting, open_store
from flymem.errors import ModelError

if TYPE_CHECKING:
    from flymem.upkeep import DreamReport, Undone

commands = Typer()


@commands.command()
def dream(
    store: shared.Store,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="hf:NAME, openai:MODEL or openai:MODEL@URL.")
    ] = None,
    budget: Annotated[int, Option(min=0, metavar="N", help="The most model calls to make.")] = 200,
    dry_run: Annotated[bool, Option("--dry-run", help="Report the changes without making them.")] = False,
    summaries: Annotated[bool, Option(help="Keep topic summaries with the calls left over.")] = True,
    recheck: Annotated[bool, Option("--recheck", help="Also check notes with no new evidence.")] = False,
    undo: Annotated[str | None, Option(metavar="DREAM", help="Take back the dream with this id.")] = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Check inferences against what was observed, and keep topic summaries."""
    from flymem import upkeep

    if undo is not None and model is None and not dry_run:
        with open_store(store, namespace) as memory:
            _print_undone(upkeep.undo_dream(memory, undo), as_json)
        return
    if model is None or undo is not None:
        raise BadParameter("give --model, or else --undo without --model and --dry-run")
    with open_store(store, namespace) as memory, counting("Model calls", budget) as advance:
        report = upkeep.dream(
            memory, model, budget, dry_run=dry_run, summaries=summaries, recheck=recheck, progress=advance
        )
    if as_json:
        print_json(asdict(report))
    else:
        _print_report(report)
    if report.failures and not report.checked and not report.changes:
        raise ModelError(f"nothing could be checked: {report.failures[0].reason}")


def _print_report(report: "DreamReport") -> None:
    rows = [
        (c.id, c.action, c.before or "", "" if c.after == c.before else c.after, ", ".join(c.evidence))
        for c in report.changes
    ]
    if rows:
        print_table(["id", "change", "was", "now", "evidence"], rows, wrap=["was", "now", "evidence"])
    for failure in report.failures:
        note(f"Left {failure.id} as it was: {failure.reason}")
    print_text(
        f"Checked {counted(report.checked)} in {report.calls:,} calls; {report.waiting:,} not reached."
    )
    if report.dry_run:
        print_text("This was a dry run: nothing was changed.")
    elif rows:
        print_text(f"To take it back: --undo {report.id}")


def _print_undone(undone: "Undone", as_json: bool) -> None:
    if as_json:
        print_json(asdict(undone))
        return
    print_text(f"Restored {counted(len(undone.restored))} and removed {counted(len(undone.removed))}.")
    for id in undone.kept:
        note(f"Kept {id}, which was edited or built on after the dream.")
