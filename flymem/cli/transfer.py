"""Commands that move memories in and out: import, dump, backup and contexts."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option, Typer

from flymem.cli import store_options as shared
from flymem.cli.output import print_json, print_table, print_text, standard_output
from flymem.cli.process import cleaning_up_when_stopped
from flymem.cli.store_options import DEFAULT_NAMESPACE, counted, counting, open_store
from flymem.errors import InputError, NotFoundError
from flymem.files import json_line, parse_records, read_records, standard_input, write_jsonl

if TYPE_CHECKING:
    from flymem.importers import Import

commands = Typer()

Out = Annotated[
    str, Option("--out", "-o", metavar="FILE", help="The file to write, or - for standard output.")
]


@commands.command("import")
def import_(
    store: shared.Store,
    files: Annotated[list[str], Argument(metavar="FILE...", help="Files, folders, zips, or - for stdin.")],
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the format, the counts and the first memories. Store nothing.")
    ] = False,
    format: Annotated[
        str | None, Option(metavar="NAME", help="json, csv, markdown, whatsapp, text, lines or paragraphs.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="FIELD=NAME", help="Where a field is, such as text=Comment.")
    ] = None,
    dates: Annotated[Literal["dmy", "mdy", "ymd"] | None, Option(help="How to read 01/02/2024.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="How to read 1,234: . or ,")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="For files not in Unicode: cp1252.")] = None,
    refresh: Annotated[
        bool, Option("--refresh", help="Replace what an earlier release of flymem made of these files.")
    ] = False,
    embedder: shared.Embedder = None,
    code: shared.Code = None,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", metavar="NAME", help="By default `default`, or a dump's own.")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Add a chat export, transcript, table, notes or dump.

    Reads ChatGPT, Claude, Claude Code, Codex, WhatsApp, Telegram, Slack, mem0, Chroma and the MCP memory
    server, OpenAI messages, JSONL, CSV, text and Markdown.
    """
    from flymem.importers import Import

    columns = _pairs(column or [])
    with Import(
        files, format=format, encoding=encoding, dates=dates, decimal=decimal, columns=columns
    ) as checked:
        if dry_run:
            return _print_dry_run(checked, as_json)
        with (
            open_store(store, namespace, create=True, embedder=embedder, code=code) as memory,
            counting("Importing", checked.total) as advance,
        ):
            report = checked.into(memory, refresh=refresh, progress=advance)
    if as_json:
        return print_json(asdict(report))
    print_text(f"Added {counted(report.added)}; {report.already_present:,} already present.")
    if report.renamed:
        print_text(f"Ids that were taken, and so got a suffix: {report.renamed:,}")
    if report.outdated:
        print_text(f"Present as an earlier release read them, which --refresh replaces: {report.outdated:,}")
    return _print_left_out(checked)


def _print_dry_run(checked: "Import", as_json: bool) -> None:
    if as_json:
        first = [memory | {"at": memory["at"] and memory["at"].isoformat()} for memory in checked.preview]
        counts = {"total": checked.total, "formats": checked.formats, "skipped": checked.skipped}
        return print_json(counts | {"warnings": checked.warnings, "preview": first})
    formats = ", ".join(f"{name} ({count:,})" for name, count in checked.formats.items())
    print_text(f"Found {counted(checked.total)}{formats and f' in {formats}'}. Nothing was stored.")
    _print_left_out(checked)
    rows = [
        (
            m["at"].isoformat(" ", "minutes") if m["at"] else "",
            m["session"] or "",
            m["speaker"] or "",
            _start_of(m["text"]),
        )
        for m in checked.preview
    ]
    return print_table(["at", "session", "speaker", "text"], rows, wrap=["session", "text"]) if rows else None


def _start_of(text: str, chars: int = 200) -> str:
    return text if len(text) <= chars else f"{text[:chars]}..."


def _print_left_out(checked: "Import") -> None:
    for reason, count in checked.skipped.items():
        print_text(f"Skipped {reason}: {count:,}")
    for warning in checked.warnings:
        print_text(warning)


@commands.command()
def dump(
    store: shared.Store,
    out: Out = "-",
    namespace: Annotated[
        list[str] | None, Option("--namespace", "-n", metavar="NAME", help="Only this one. Repeatable.")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Write the whole store as JSONL that `import` reads back."""
    _refuse_to_overwrite(out, store)
    with open_store(store) as memory:
        if unknown := set(namespace or []) - set(memory.namespaces()):
            raise NotFoundError(
                f"namespace {min(unknown)!r} has no memories; `flymem stats` lists the others"
            )
        _write_lines(memory.dump(namespace or None), out, as_json)


@commands.command()
def backup(
    store: shared.Store,
    out: Annotated[str, Argument(metavar="OUT", help="The file to write.")],
    as_json: shared.AsJson = False,
) -> None:
    """Copy the whole store, even while it is in use, to a file that opens as a store."""
    if out == "-":
        raise BadParameter("a backup is a file, so OUT cannot be -; `flymem dump` writes to standard output")
    with open_store(store) as memory, cleaning_up_when_stopped():
        memory.backup(out)
    if as_json:
        print_json({"out": out})
    else:
        print_text(f"Backed up to {out}")


@commands.command()
def contexts(
    store: shared.Store,
    questions: Annotated[
        str, Argument(metavar="QUESTIONS", help='JSONL of {"qid": ..., "question": ...}, or - for stdin.')
    ],
    out: Out = "-",
    k: shared.Count = 10,
    embedder: shared.Endpoint = None,
    reranker: shared.Reranker = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Write the top memories for each of your own questions."""
    from flymem.integrations.contexts import context_line, parse_questions

    _refuse_to_overwrite(out, store, questions)
    name = "standard input" if questions == "-" else questions
    records = parse_records(standard_input(), name) if questions == "-" else read_records(name)
    asked = parse_questions(records, name)

    def lines() -> Iterator[dict[str, Any]]:
        with counting("Recalling", len(asked)) as advance:
            for question in asked:
                yield context_line(memory, question, k)
                advance(1)

    with open_store(store, namespace, embedder=embedder, reranker=reranker) as memory:
        if len(memory) == 0:
            raise NotFoundError(f"namespace {namespace!r} has no memories; `flymem stats` lists the others")
        _write_lines(lines(), out, as_json)


def _pairs(options: list[str]) -> dict[str, str]:
    if not all("=" in option for option in options):
        raise BadParameter("--column takes FIELD=NAME, such as text=Comment")
    return dict(option.split("=", 1) for option in options)


def _refuse_to_overwrite(out: str, store: str, *others: str) -> None:
    inputs = (store, f"{store}-wal", f"{store}-shm", *others)
    if out != "-" and any(Path(out).resolve() == Path(path).resolve() for path in inputs):
        raise InputError(f"--out {out} would overwrite what is being read")


def _write_lines(values: Iterable[Any], out: str, as_json: bool) -> None:
    if out == "-":
        stream = standard_output().buffer
        stream.writelines(map(json_line, values))
        stream.flush()
        return
    with cleaning_up_when_stopped():
        count = write_jsonl(out, values)
    if as_json:
        print_json({"lines": count, "out": out})
    else:
        print_text(f"Lines written to {out}: {count:,}")
