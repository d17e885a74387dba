"""The `flymem` command. Its modules import the library inside each command, to keep `--help` quick."""

import io
import sys

import typer

from flymem.cli import agree, bench, store
from flymem.errors import FlymemError

app = typer.Typer(
    help="Long-term memory for LLM agents in a few dozen bytes per memory.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (store, bench, agree):
    app.add_typer(module.commands)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Memories can hold what the locale cannot.
    try:
        app(prog_name="flymem")
    except (FlymemError, OSError) as error:
        message = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(error))
        print(f"flymem: {message}", file=sys.stderr)
        sys.exit(1)
