"""Commands on single memories: remember, recall, revise, history, forget and list."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from flymem.cli import store_options as shared
from flymem.cli.output import note, print_json, print_table, print_text
from flymem.cli.store_options import DEFAULT_NAMESPACE, counted, open_store, text_or_stdin
from flymem.errors import NotFoundError

if TYPE_CHECKING:
    from flymem.memory import Memory, Record

commands = Typer()

TABLE_ROWS = 100

Text = Annotated[str, Argument(metavar="TEXT", help="The text, or - for standard input.")]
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
    embedder: shared.Embedder = None,
    code: shared.Code = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Store one memory and print its id. Creates the store if need be."""
    from flymem.memory import check_memory

    item = shared.given(text=text_or_stdin(text), id=id, speaker=speaker, session=session, at=at)
    item |= shared.given(expires=expires, metadata=shared.json_object(metadata, "--metadata"))
    check_memory(item)
    with open_store(store, namespace, create=True, embedder=embedder, code=code) as memory:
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
    now: Annotated[str | None, Option(metavar="TIME", help='What "last week" counts from.')] = None,
    reranker: shared.Reranker = None,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Print the memories that best match a query."""
    filters = shared.filters(where, speaker, session, since, until)
    with open_store(store, namespace, reranker=reranker) as memory:
        hits = memory.recall(text_or_stdin(query), k, now=now, **filters)
        _print_records(memory, hits, as_json, score=[f"{hit.score:.2f}" for hit in hits])


@commands.command()
def revise(
    store: shared.Store,
    id: Id,
    text: Text,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    as_json: shared.AsJson = False,
) -> None:
    """Replace a memory's text, keeping the old text in its history."""
    with open_store(store, namespace) as memory:
        _print_written(memory.revise(id, text_or_stdin(text)), as_json)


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
        records = memory.list(limit=limit and limit + 1, offset=offset, **filters)
        _print_records(memory, records[:limit], as_json)
    if limit and len(records) > limit:
        note(f"There are more: continue with --offset {offset + limit}.")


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
            "at": [f"{record.at:%Y-%m-%d %H:%M}" if record.at else "" for record in records],
            "speaker": [record.speaker or "" for record in records],
            "text": [_excerpt(record.text) for record in records],
        }
        filled = {name: cells for name, cells in columns.items() if any(cells)}
        print_table(list(filled), zip(*filled.values(), strict=True), wrap=["text"])


def _excerpt(text: str, length: int = 500) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[:length]}... ({len(text):,} characters)"
