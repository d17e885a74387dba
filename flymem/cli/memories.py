"""Commands on single memories: remember, recall, context, revise, history, forget, list and sessions."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from flymem.cli import store_options as shared
from flymem.cli.output import note, print_json, print_table, print_text
from flymem.cli.store_options import DEFAULT_NAMESPACE, counted, open_store, text_or_stdin
from flymem.errors import NotFoundError

if TYPE_CHECKING:
    from flymem.memory import Memory, Record, Why

commands = Typer()

TABLE_ROWS = 100

Text = Annotated[str, Argument(metavar="TEXT", help="The text, or - for standard input.")]
Now = Annotated[str | None, Option(metavar="TIME", help='What "last week" counts from.')]
Replaces = Annotated[
    list[str] | None, Option(metavar="ID", help="A memory that was true until this one. Can be repeated.")
]
Pinned = Annotated[bool | None, Option("--pin/--unpin", help="Whether it leads every context.")]
Id = Annotated[str, Argument(metavar="ID", help="The memory's id.")]


@commands.command()
def remember(
    store: shared.Store,
    text: Text,
    id: Annotated[str | None, Option("--id", metavar="ID", help="An id in use revises that memory.")] = None,
    speaker: Annotated[str | None, Option(metavar="NAME", help="Who said it.")] = None,
    session: Annotated[str | None, Option(metavar="NAME", help="The conversation it is from.")] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="When, in ISO 8601, if not now.")] = None,
    expires: Annotated[str | None, Option(metavar="TIME", help="When to erase it.")] = None,
    metadata: Annotated[str | None, Option(metavar="JSON", help="An object to filter by.")] = None,
    replaces: Replaces = None,
    pinned: Pinned = None,
    embedder: shared.Embedder = None,
    code: shared.Code = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Store one memory and print its id. Creates the store if need be."""
    from flymem.memory import check_memory

    item = shared.given(text=text_or_stdin(text), id=id, speaker=speaker, session=session, at=at)
    item |= shared.given(expires=expires, metadata=shared.json_object(metadata, "--metadata"))
    item |= shared.given(replaces=replaces or None, pinned=pinned)
    check_memory(item)
    with open_store(store, namespace, create=not replaces, embedder=embedder, code=code) as memory:
        _print_written(memory.remember(**item), as_json)


@commands.command()
def recall(
    store: shared.Store,
    query: Annotated[str, Argument(metavar="QUERY", help="What to look for, or - for standard input.")],
    k: shared.Count = 10,
    where: shared.Where = None,
    speaker: shared.Speaker = None,
    session: shared.Session = None,
    since: shared.Since = None,
    until: shared.Until = None,
    now: Now = None,
    min_similarity: shared.MinSimilarity = None,
    explain: Annotated[bool, Option("--explain", help="Show what made up each score.")] = False,
    why: Annotated[
        str | None, Option(metavar="ID", help="Only say where this memory ranks, or why not.")
    ] = None,
    embedder: shared.Endpoint = None,
    reranker: shared.Reranker = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Print the memories that best match a query."""
    options = shared.filters(where, speaker, session, since, until)
    options |= shared.given(now=now, min_similarity=min_similarity)
    with open_store(store, namespace, embedder=embedder, reranker=reranker) as memory:
        if why is not None:
            _print_why(memory.why(text_or_stdin(query), why, k, **options), as_json)
            return
        hits = memory.recall(text_or_stdin(query), k, **options)
        if explain and as_json:
            print_json([hit.to_dict() | {"signals": hit.explain()} for hit in hits])
            return
        signals = [_strongest(hit.explain()) if explain else "" for hit in hits]
        _print_records(memory, hits, as_json, score=[f"{hit.score:.2f}" for hit in hits], signals=signals)


@commands.command()
def context(
    store: shared.Store,
    query: Annotated[
        str | None, Argument(metavar="[QUERY]", help="What the prompt is about, or - for standard input.")
    ] = None,
    max_tokens: Annotated[int, Option(min=1, metavar="N", help="The most that the text may take.")] = 2000,
    k: shared.Count = 10,
    where: shared.Where = None,
    speaker: shared.Speaker = None,
    session: shared.Session = None,
    since: shared.Since = None,
    until: shared.Until = None,
    now: Now = None,
    min_similarity: shared.MinSimilarity = None,
    embedder: shared.Endpoint = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Print text for a prompt: the pinned memories, and those that match a query or else the latest."""
    options = shared.filters(where, speaker, session, since, until)
    options |= shared.given(now=now, min_similarity=min_similarity)
    asked = text_or_stdin(query or "").strip() or None
    with open_store(store, namespace, embedder=embedder) as memory:
        found = memory.context(asked, k, max_tokens=max_tokens, **options)
    if as_json:
        ids = {name: [record.id for record in getattr(found, name)] for name in ("pinned", "hits", "latest")}
        print_json({"text": found.text, "confidence": found.confidence, **ids})
    elif found.text:
        print_text(found.text)


@commands.command()
def revise(
    store: shared.Store,
    id: Id,
    text: Annotated[
        str | None, Argument(metavar="[TEXT]", help="The right text, or - for standard input.")
    ] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="The right time, in ISO 8601.")] = None,
    replaces: Replaces = None,
    pinned: Pinned = None,
    embedder: shared.Endpoint = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Correct a mistake, keeping the old text in history. For a fact that changed, `remember --replaces`."""
    changes = shared.given(text=text and text_or_stdin(text), at=at, replaces=replaces or None, pinned=pinned)
    if not changes:
        raise BadParameter("give the new text, or --at, --replaces, --pin or --unpin")
    with open_store(store, namespace, embedder=embedder) as memory:
        _print_written(memory.revise(id, **changes), as_json)


@commands.command()
def history(
    store: shared.Store,
    id: Id,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Print every version of a memory, oldest first."""
    with open_store(store, namespace) as memory:
        if not (versions := memory.history(id)):
            raise _unknown([id], namespace)
        _print_records(memory, versions, as_json, version=[str(record.version) for record in versions])


@commands.command()
def forget(
    store: shared.Store,
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Ids, or - to read one a line.")
    ] = None,
    where: shared.Where = None,
    speaker: shared.Speaker = None,
    session: shared.Session = None,
    since: shared.Since = None,
    until: shared.Until = None,
    everything: Annotated[bool, Option("--all", help="Empty the namespace.")] = False,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Erase memories and their history for good, by id or by filter."""
    filters = shared.filters(where, speaker, session, since, until)
    if everything == bool(ids or filters):
        raise BadParameter("give ids or filters, or else --all alone")
    named = list(filter(None, text_or_stdin("-").splitlines())) if ids == ["-"] else ids or None
    with open_store(store, namespace) as memory:
        unknown = [id for id in named or [] if id not in memory]
        count = memory.clear() if everything else memory.forget(named, **filters)
    if as_json:
        print_json({"forgotten": count, "not_found": unknown})
    else:
        print_text(f"Forgot {counted(count)}.")
    if unknown:
        raise _unknown(unknown, namespace)


@commands.command("list")
def list_memories(
    store: shared.Store,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help=f"By default {TABLE_ROWS}, or all with --json.")
    ] = None,
    offset: Annotated[int, Option(min=0, metavar="N", help="How many to pass over.")] = 0,
    newest_first: Annotated[bool, Option("--newest-first", help="Start from the last remembered.")] = False,
    pinned: Annotated[bool, Option("--pinned", help="Only those that lead every context.")] = False,
    where: shared.Where = None,
    speaker: shared.Speaker = None,
    session: shared.Session = None,
    since: shared.Since = None,
    until: shared.Until = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Print memories in the order in which they were remembered."""
    filters = shared.filters(where, speaker, session, since, until)
    limit = limit or (None if as_json else TABLE_ROWS)
    with open_store(store, namespace) as memory:
        records = memory.list(
            limit and limit + 1, offset, newest_first=newest_first, pinned=pinned, **filters
        )
        _print_records(memory, records[:limit], as_json)
    if limit and len(records) > limit:
        note(f"There are more: continue with --offset {offset + limit}.")


@commands.command()
def sessions(
    store: shared.Store, namespace: shared.Namespace = DEFAULT_NAMESPACE, as_json: shared.AsJson = False
) -> None:
    """Print each session's first and last time in UTC and its count of memories, the newest first."""
    with open_store(store, namespace) as memory:
        found = memory.sessions()
    if as_json:
        times = (
            {"first": s.first and s.first.isoformat(), "last": s.last and s.last.isoformat()} for s in found
        )
        print_json([session._asdict() | own for session, own in zip(found, times, strict=True)])
    elif found:
        rows = [(name, _minute(first), _minute(last), f"{count:,}") for name, first, last, count in found]
        print_table(["session", "first", "last", "memories"], rows)
    else:
        note(f"No memory in namespace {namespace!r} has a session.")


def _unknown(ids: list[str], namespace: str) -> NotFoundError:
    return NotFoundError(f"no memory in namespace {namespace!r} has the id {', '.join(map(repr, ids[:20]))}")


def _print_written(record: "Record", as_json: bool) -> None:
    if as_json:
        print_json(record.to_dict())
    else:
        print_text(record.id)


def _print_records(memory: "Memory", records: Sequence["Record"], as_json: bool, **first: list[str]) -> None:
    if not records:
        empty = f"Namespace {memory.namespace!r} is empty; `flymem stats` lists the others."
        note("No memory matches." if len(memory) else empty)
    if as_json:
        print_json([record.to_dict() for record in records])
    elif records:
        columns = first | {
            "id": [record.id for record in records],
            "at": [_minute(record.at) for record in records],
            "speaker": [record.speaker or "" for record in records],
            "text": [_excerpt(record.text) for record in records],
            "notes": [_notes(record) for record in records],
        }
        filled = {name: cells for name, cells in columns.items() if any(cells)}
        print_table(list(filled), zip(*filled.values(), strict=True), wrap=["text", "signals", "notes"])


def _print_why(why: "Why", as_json: bool) -> None:
    if as_json:
        print_json(asdict(why))
        return
    print_text(why)
    if why.signals:
        print_text(f"Score {why.score:.2f}, similarity {why.similarity:.2f}: {_strongest(why.signals)}")


def _strongest(signals: dict[str, float], count: int = 5) -> str:
    names = sorted(signals, key=lambda name: -abs(signals[name]))[:count]
    return ", ".join(f"{name} {signals[name]:+.2f}" for name in names)


def _notes(record: "Record") -> str:
    notes = ", ".join(["pinned"] * (record.pinned and record.holds()) + record.marks())
    return f"{notes}: see {record.replaced_by}" if record.replaced_by else notes


def _minute(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else ""


def _excerpt(text: str, length: int = 500) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[:length]}... ({len(text):,} characters)"
