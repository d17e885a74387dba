"""The commands that work on a store."""

import typer

from flymem.cli import agents, maintenance, memories, transfer, upkeep

commands = typer.Typer()
for module in (memories, transfer, maintenance, agents, upkeep):
    commands.add_typer(module.commands)
