"""The commands that work on a store."""

import typer

from flymem.cli import maintenance, memories, transfer, upkeep

commands = typer.Typer()
for module in (memories, transfer, maintenance, upkeep):
    commands.add_typer(module.commands)
