"""The `flymem` command. Its modules import the library inside each command, to keep `--help` quick."""

import re
import sys

import typer

from flymem.cli import agree, bench, process, store
from flymem.cli.output import note
from flymem.cli.paths import expand_file_arguments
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


@app.callback()
def _before_any_command(context: typer.Context) -> None:
    if context.invoked_subcommand in (
        "bench",
        "score",
        "export",
        "answer",
        "agree",
    ):  # These write files as they go.
        context.with_resource(process.cleaning_up_when_stopped())


def main() -> None:
    process.prepare()
    group = typer.main.get_command(app)
    expand_file_arguments(group)
    try:
        group(prog_name="flymem", windows_expand_args=False)
    except (FlymemError, OSError) as error:
        process.drop_unwritable_output()
        note(f"flymem: {_PASSWORD.sub('a PostgreSQL URL', str(error))}")
        sys.exit(1)
