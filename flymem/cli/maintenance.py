"""Commands on a store as a whole: stats and reindex."""

from dataclasses import asdict
from typing import Annotated

from typer import Option, Typer

from flymem.cli import store_options as shared
from flymem.cli.output import print_json, print_table, print_text
from flymem.cli.store_options import counted, counting, open_store

commands = Typer()


@commands.command()
def stats(
    store: shared.Store,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", metavar="NAME", help="Count only this namespace.")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Print a store's embedder, code, size and namespaces."""
    with open_store(store) as memory:
        facts = asdict(memory.stats())
    if namespace is not None:
        count = facts["namespaces"].get(namespace, 0)
        facts |= {"memories": count, "namespaces": {namespace: count}}
    if as_json:
        print_json(facts)
        return
    counts = facts.pop("namespaces")
    for name, value in facts.items():
        shown = f"{value:,}" if isinstance(value, int) else value or "-"
        print_text(f"{name.replace('_', ' '):<12}{shown}")
    print_table(["namespace", "memories"], [(name, f"{count:,}") for name, count in counts.items()])


@commands.command()
def reindex(
    store: shared.Store,
    embedder: Annotated[
        str | None, Option(metavar="MODEL", help="The model to move to, or openai:MODEL@URL.")
    ] = None,
    code: Annotated[
        str | None, Option(metavar="NAME", help="The code to move to, such as compact-96.")
    ] = None,
    as_json: shared.AsJson = False,
) -> None:
    """Embed every namespace again, with another model or code. An interruption loses nothing."""
    with open_store(store) as memory:
        with counting("Reindexing", memory.stats().memories) as advance:
            count = memory.reindex(embedder=embedder, code=code, progress=advance)
        now = memory.stats()
    if as_json:
        print_json({"reindexed": count, "embedder": now.embedder, "code": now.code})
    else:
        print_text(f"Reindexed {counted(count)} with {now.embedder} and {now.code}.")
