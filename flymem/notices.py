"""Tells a person at a terminal about a wait that happens only once. Programs and pipes hear nothing."""

import sys
from contextlib import suppress

_announced: set[str] = set()


def announce(work: str) -> None:
    """Say that `work` has begun, unless this process has said so before."""
    if work not in _announced:
        _announced.add(work)
        _write(f"flymem: {work}...\n")


def show_progress(work: str, done: int, total: int) -> None:
    """Keep one line up to date, and clear it at the end."""
    line = f"flymem: {work}: {100 * done // total}%" if done < total else ""
    _write(f"\r{line:<{len(work) + 14}}\r")


def _write(text: str) -> None:
    with suppress(AttributeError, OSError, ValueError):  # A program can close the stream, or have none.
        if sys.stderr.isatty():
            print(text, end="", file=sys.stderr, flush=True)
