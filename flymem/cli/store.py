"""The commands that work on a store."""

import typer

from flymem.cli import maintenance, memories, transfer

commands = typer.Typer()
for module in (memories, transfer, maintenance):
    commands.add_typer(module.commands)
