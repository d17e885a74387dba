"""Tells a person about a wait that happens only once. A program's standard error stays quiet in a pipe."""

import sys
import time
from contextlib import suppress

in_pipes_too = False
"""Set by the command line, which also reports work on a store to a log."""

_LINE_SECONDS = 5.0
_said: dict[str, float] = {}


def announce(work: str, *, on_a_store: bool = False) -> None:
    """Say that `work` has begun, unless this process has said so before."""
    if work not in _said and (_on_terminal() or (on_a_store and in_pipes_too)):
        _write(work, f"flymem: {work}...\n")


def show_progress(work: str, done: int, total: int) -> None:
    """On a terminal, keep one line up to date and clear it at the end. Elsewhere, add a line now and then."""
    line = f"flymem: {work}: {100 * done // total}%"
    if _on_terminal():
        _write(work, f"\r{line if done < total else ' ' * len(line)}\r")
    elif in_pipes_too and time.monotonic() >= _said.get(work, -_LINE_SECONDS) + _LINE_SECONDS:
        _write(work, f"{line}\n")


def _on_terminal() -> bool:
    with suppress(AttributeError, ValueError):  # A program can close the stream, or have none.
        return sys.stderr.isatty()
    return False


def _write(work: str, text: str) -> None:
    _said[work] = time.monotonic()
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)
