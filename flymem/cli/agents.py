"""Commands that connect an agent: mcp, serve and hook."""

from functools import partial
from typing import Annotated, Any

from typer import Option, Typer
from typer.core import TyperCommand

from flymem.cli import store_options as shared
from flymem.cli.output import note, print_json, print_text, standard_output
from flymem.cli.store_options import DEFAULT_NAMESPACE, open_store, text_or_stdin
from flymem.errors import InputError
from flymem.files import standard_input

commands = Typer()

AlsoRead = Annotated[
    list[str] | None, Option(metavar="NAME", help="A namespace to recall from, but never change. Repeatable.")
]


@commands.command()
def mcp(
    store: shared.Store,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    also_read: AlsoRead = None,
    embedder: shared.Embedder = None,
    code: shared.Code = None,
    reranker: shared.Reranker = None,
) -> None:
    """Serve the store to an MCP client over stdio."""
    import asyncio

    from flymem.integrations.mcp import check_location, make_server, serve_stdio

    check_location(store)
    standard_input(), standard_output()  # Each raises if its stream is closed.
    opener = partial(
        open_store, store, namespace, create=True, embedder=embedder, code=code, reranker=reranker
    )
    try:
        asyncio.run(serve_stdio(make_server(opener, also_read=also_read or ())))
    except* OSError as failures:  # The client has gone away.
        raise failures.exceptions[0] from None


@commands.command()
def serve(
    store: shared.Store,
    host: Annotated[str, Option("--host", metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 8765,
    token: Annotated[
        str | None,
        Option(
            "--token", envvar="FLYMEM_TOKEN", metavar="SECRET", help="The owner's. By default one is made."
        ),
    ] = None,
    tokens: Annotated[
        str | None, Option(metavar="FILE", help="A TOML file of tokens, each tied to a namespace.")
    ] = None,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", metavar="NAME", help="Tie the owner's token to this one.")
    ] = None,
    also_read: AlsoRead = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that clients reach it by. Repeatable.")
    ] = None,
    embedder: shared.Embedder = None,
    code: shared.Code = None,
    reranker: shared.Reranker = None,
) -> None:
    """Serve MCP over HTTP, and a page for looking through the memories."""
    from flymem.integrations import server

    grants = {} if tokens is None else server.read_tokens(tokens)
    made = server.new_token() if token is None and tokens is None else None
    if (own := made or token) is not None:
        if own in grants:
            raise InputError(f"the owner's token is also in {tokens}; each token needs one meaning")
        grants[own] = server.Grant(namespace, tuple(also_read or ()))
    elif namespace is not None or also_read:
        raise InputError(f"--namespace and --also-read go with --token; in {tokens} each token has its own")
    keys = server.Keys(grants)
    with (
        server.listen(host, port) as listener,
        open_store(store, create=True, embedder=embedder, code=code, reranker=reranker) as memory,
    ):
        app, url = server.make_app(memory, keys, [host, *(allow_host or ())]), server.url_of(listener)
        print_text(f"Page:  {url}/" + (f"?token={made}" if made else ""))
        print_text(f"MCP:   {url}/mcp")
        if made:
            print_text(f"Token: {made}")
            note("This token lasts until the server stops. Set FLYMEM_TOKEN to keep one.")
        if not server.is_loopback(listener):
            note("Other machines can connect, and nothing is encrypted: put an HTTPS proxy in front.")
        server.run(app, listener)


class _NeverBlocking(TyperCommand):
    """A mistyped option exits with 1. Claude Code takes the usual 2 as an order to discard the prompt."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if getattr(error, "exit_code", None) == 2:
                error.exit_code = 1  # type: ignore[attr-defined]
            raise


@commands.command(cls=_NeverBlocking)
def hook(
    store: shared.Store,
    namespace: shared.Namespace = DEFAULT_NAMESPACE,
    also_read: AlsoRead = None,
    max_tokens: Annotated[int, Option(min=1, metavar="N", help="The most that a context may take.")] = 1000,
    min_similarity: shared.MinSimilarity = 0.3,
    embedder: shared.Embedder = None,
    code: shared.Code = None,
) -> None:
    """Answer the Claude Code hook on standard input: give context, or import the transcript."""
    from flymem.integrations.hooks import answer

    opener = partial(open_store, store, namespace, embedder=embedder, code=code)
    event = shared.json_object(text_or_stdin("-"), "a hook's standard input") or {}
    if reply := answer(event, opener, also_read or (), max_tokens, min_similarity):
        print_json(reply)
