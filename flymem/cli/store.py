"""The commands that work on a store."""

import typer

from flymem.cli import dream, maintenance, memories, transfer

commands = typer.Typer()
for module in (memories, transfer, maintenance, dream):
    commands.add_typer(module.commands)
