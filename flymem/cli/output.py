"""Printing for every command: results go to stdout, notes and progress to stderr, and text stays text."""

import json
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from flymem.errors import InputError

_PIPE_WIDTH = 10_000
# All but tab and newline, with the marks that reorder a line, and halves of characters.
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """With control characters spelled out, so that stored text cannot drive the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value))


def standard_output() -> TextIO:
    """For results that are of no use unless they are read."""
    if sys.stdout is None:
        raise InputError("standard output is closed")
    return sys.stdout


def print_text(value: object = "") -> None:
    print(printable(value), flush=True)


def note(value: object) -> None:
    print(printable(value), file=sys.stderr)


def print_json(value: Any) -> None:
    """One line of ASCII. What JSON has no type for, such as a path, is written as its `str`."""
    print(json.dumps(value, default=str), file=standard_output(), flush=True)


def print_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str | None = None,
    wrap: Collection[str] = (),
) -> None:
    """A Markdown table. The columns named in `wrap` fold to fit a terminal; no cell is ever cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.MARKDOWN)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold", no_wrap=name not in wrap)
    for row in rows:
        table.add_row(*(Text(printable(cell).replace("\n", r"\n")) for cell in row))
    console = Console(width=None if standard_output().isatty() and wrap else _PIPE_WIDTH)
    if title:
        print_text(title)
    console.print(table)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yields `report(stage, done, total)`: a bar a stage on a terminal, else a line every few seconds."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def report(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(escape(printable(stage)), total=total)
            bars.update(tasks[stage], completed=done, total=total)

        yield report


def _progress_lines(interval_seconds: float = 5.0) -> Callable[[str, int, int | None], None]:
    from time import monotonic

    last_printed: dict[str, float] = {}

    def report(stage: str, done: int, total: int | None) -> None:
        if stage not in last_printed or monotonic() - last_printed[stage] >= interval_seconds:
            last_printed[stage] = monotonic()
            note(f"{stage}: {done:,}" + (f" of {total:,}" if total else ""))

    return report
