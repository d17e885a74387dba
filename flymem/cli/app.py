"""The `flymem` command. Its modules import the library inside each command, to keep `--help` quick."""

import io
import re
import sys

import typer

from flymem.cli import agree, bench, store
from flymem.cli.output import note
from flymem.errors import FlymemError

# Of a store's URL that was typed where a file belongs, and so is named in the error.
_PASSWORD = re.compile(r"postgres(?:ql)?:/+(?!user:password@)[^\s/]*(?::\S*@|\S*password=)\S*", re.IGNORECASE)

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
        note(f"flymem: {_PASSWORD.sub('a PostgreSQL URL', str(error))}")
        sys.exit(1)
