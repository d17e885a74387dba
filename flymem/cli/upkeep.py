"""The `learn` and `dream` commands."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, Typer

from flymem.cli import store_options as shared
from flymem.cli.output import note, print_json, print_table, print_text
from flymem.cli.store_options import DEFAULT_NAMESPACE, counted, counting, open_store
from flymem.errors import ModelError

if TYPE_CHECKING:
    from flymem.upkeep import Report, Undone

commands = Typer()

Model = Annotated[
    str | None,
    Option("--model", metavar="MODEL", help="A language model: hf:NAME, openai:MODEL or openai:MODEL@URL."),
]
Checker = Annotated[
    str | None,
    Option(metavar="MODEL", help="An entailment model to judge with, such as hf:facebook/bart-large-mnli."),
]
Budget = Annotated[int, Option(min=0, metavar="N", help="The most model calls to make.")]
DryRun = Annotated[bool, Option("--dry-run", help="Report the changes without making them.")]
Undo = Annotated[str | None, Option(metavar="ID", help="Take back the run with this id.")]


@commands.command()
def learn(
    store: shared.Store,
    model: Model = None,
    checker: Checker = None,
    budget: Budget = 200,
    dry_run: DryRun = False,
    reread: Annotated[bool, Option("--reread", help="Also read turns that were read before.")] = False,
    undo: Undo = None,
    where: shared.Where = None,
    speaker: shared.Speaker = None,
    session: shared.Session = None,
    since: shared.Since = None,
    until: shared.Until = None,
    embedder: shared.Endpoint = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Read the turns not yet read, and write the facts in them."""
    from flymem import upkeep

    filters = shared.filters(where, speaker, session, since, until)
    if undo is not None and not (model or checker or dry_run or filters):
        with open_store(store, namespace, embedder=embedder) as memory:
            _print_undone(upkeep.undo_learning(memory, undo), as_json)
        return
    if model is None or undo is not None:
        raise BadParameter("give --model, or else --undo without models, filters and --dry-run")
    with (
        open_store(store, namespace, embedder=embedder) as memory,
        counting("Model calls", budget) as advance,
    ):
        report = upkeep.learn(
            memory,
            model,
            budget,
            checker=checker,
            dry_run=dry_run,
            reread=reread,
            progress=advance,
            **filters,
        )
    actions = Counter(change.action for change in report.changes)
    summary = (
        f"Facts: {actions['learned']:,} new, {actions['replaced']:,} replaced, "
        f"{report.known:,} already known, {len(report.dropped):,} dropped.\nRead {counted(report.read)}"
    )
    _print_report(report, summary, as_json)
    if report.failures and not report.read and not report.changes:
        raise ModelError(f"nothing could be read: {report.failures[0].reason}")


@commands.command()
def dream(
    store: shared.Store,
    model: Model = None,
    checker: Checker = None,
    budget: Budget = 200,
    dry_run: DryRun = False,
    summaries: Annotated[bool, Option(help="Keep topic summaries with the calls left over.")] = True,
    recheck: Annotated[bool, Option("--recheck", help="Also check notes with no new evidence.")] = False,
    undo: Undo = None,
    embedder: shared.Endpoint = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Check inferences against what was observed, and keep topic summaries."""
    from flymem import upkeep

    if undo is not None and not (model or checker or dry_run):
        with open_store(store, namespace, embedder=embedder) as memory:
            _print_undone(upkeep.undo_dream(memory, undo), as_json)
        return
    if not (model or checker) or undo is not None:
        raise BadParameter("give --checker, --model or both, or else --undo without them and --dry-run")
    with (
        open_store(store, namespace, embedder=embedder) as memory,
        counting("Model calls", budget) as advance,
    ):
        report = upkeep.dream(
            memory,
            model,
            budget,
            checker=checker,
            dry_run=dry_run,
            summaries=summaries,
            recheck=recheck,
            progress=advance,
        )
    _print_report(report, f"Checked {counted(report.checked)}", as_json)
    if report.failures and not report.checked and not report.changes:
        raise ModelError(f"nothing could be checked: {report.failures[0].reason}")


def _print_report(report: "Report", summary: str, as_json: bool) -> None:
    if report.distrust:
        note(f"Nothing was changed, because {report.distrust}")
    if as_json:
        print_json(asdict(report))
        return
    rows = [
        (c.id, c.action, c.before or "", "" if c.after == c.before else c.after, ", ".join(c.evidence))
        for c in report.changes
    ]
    if rows:
        print_table(["id", "change", "was", "now", "evidence"], rows, wrap=["was", "now", "evidence"])
    by_reason = defaultdict(list)
    for failure in report.failures:
        by_reason[failure.reason].append(failure.id)
    for reason, ids in by_reason.items():
        note(f"Left {', '.join(ids)} alone: {reason}")
    print_text(f"{summary} in {report.calls:,} calls; {report.waiting:,} not reached.")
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
        note(f"Kept {id}, which was edited, pinned or built on since.")
