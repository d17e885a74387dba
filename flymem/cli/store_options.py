"""Arguments that the commands on a store share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from flymem.cli.output import progress
from flymem.errors import InputError, LimitError
from flymem.files import standard_input

if TYPE_CHECKING:
    from flymem.memory import Memory

DEFAULT_NAMESPACE = "default"
MAX_STDIN_BYTES = 2**25  # Of a text or of ids. An import has no such limit.

Store = Annotated[str, Argument(metavar="STORE", help="A file, or a postgresql:// URL.", show_default=False)]
Namespace = Annotated[str, Option("--namespace", "-n", metavar="NAME", help="Whose memories.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Count = Annotated[int, Option("-k", "--k", min=1, metavar="N", help="How many memories to recall.")]
Embedder = Annotated[
    str | None,
    Option(metavar="MODEL", help="The embedding model of a new store, or openai:MODEL@URL for an endpoint."),
]
Endpoint = Annotated[
    str | None,
    Option("--embedder", metavar="MODEL", help="openai:MODEL@URL, if an endpoint embeds the store."),
]
Code = Annotated[str | None, Option(metavar="NAME", help="The code of a new store, such as compact-48.")]
Reranker = Annotated[str | None, Option(metavar="MODEL", help="A cross-encoder that reorders the best hits.")]

Where = Annotated[
    str | None, Option(metavar="JSON", help='Only with this metadata: \'{"topic": "health"}\'.')
]
Speaker = Annotated[str | None, Option(metavar="NAME", help="Only from this speaker.")]
Session = Annotated[str | None, Option(metavar="NAME", help="Only from this session.")]
Since = Annotated[str | None, Option(metavar="TIME", help="Only from this ISO 8601 time on.")]
Until = Annotated[str | None, Option(metavar="TIME", help="Only from before this ISO 8601 time.")]
MinSimilarity = Annotated[
    float | None, Option(metavar="X", help="Only hits at least this like the query, from -1 to 1.")
]


def open_store(
    location: str, namespace: str | None = None, *, create: bool = False, **options: Any
) -> "Memory":
    """With no `namespace`, dumps and imports cover the whole store."""
    from flymem.embedders import load_embedder
    from flymem.memory import Memory

    if options.get("embedder") is not None:
        # A new store keeps its model's name for good, so a mistyped one must fail before the store is made.
        options["embedder"] = load_embedder(options["embedder"])
        options["embedder"](["check"])
    return Memory(location, create=create, **given(namespace=namespace), **options)


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def filters(
    where: str | None, speaker: str | None, session: str | None, since: str | None, until: str | None
) -> dict[str, Any]:
    return given(
        where=json_object(where, "--where"), speaker=speaker, session=session, since=since, until=until
    )


def json_object(text: str | None, option: str) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f'{option} takes JSON, such as \'{{"topic": "health"}}\': {error}') from error
    if not isinstance(value, dict):
        raise InputError(f"{option} takes a JSON object, not {text}")
    return value


def text_or_stdin(text: str) -> str:
    if text != "-":
        return text
    content = standard_input().read(MAX_STDIN_BYTES + 1)
    if len(content) > MAX_STDIN_BYTES:
        raise LimitError(
            f"standard input is longer than {MAX_STDIN_BYTES:,} bytes; `flymem import` takes whole files"
        )
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError as error:
        raise InputError("standard input is not UTF-8 text") from error


@contextmanager
def counting(stage: str, total: int) -> Iterator[Callable[[int], None]]:
    """A `progress` argument for the library, which reports how many more are done."""
    done = 0
    with progress() as report:

        def advance(count: int) -> None:
            nonlocal done
            done += count
            report(stage, done, total)

        yield advance


def counted(count: int) -> str:
    return "1 memory" if count == 1 else f"{count:,} memories"
