"""Tables as spreadsheets save them: any usual separator, a title above the header, empty rows."""

import csv
from collections.abc import Iterator
from itertools import islice
from typing import Any

from flymem.errors import InputError
from flymem.importers.cells import EMPTY, number_columns, number_in
from flymem.importers.limits import MAX_LINE_CHARS, MAX_TITLE_CHARS, check_length
from flymem.importers.reading import Entry, Reading
from flymem.importers.rows import entry_of, match_fields
from flymem.importers.source import Glance

NAME = "csv"
HEADER_WITHIN_LINES = 30

_SEPARATORS = ",;\t|"
# A table of one column has no separator, and its commas are text.
_NO_SEPARATOR = "\x1f"


def claims(glance: Glance) -> bool:
    """Excel saves "Unicode Text" as .txt, with tabs."""
    lines = [line for line in glance.head.split("\n")[:HEADER_WITHIN_LINES] if line.strip()]
    for at, line in enumerate(lines[:-1]):
        fields = match_fields(tuple(_names(_cells(line, "\t"))), ())
        if (
            "text" in fields
            and "\t" in line.strip()
            and "\t" in lines[at + 1]
            and (at == 0 or len(fields) > 1)
        ):
            return True
    return False


def read(reading: Reading) -> Iterator[Entry]:
    table = Table(reading)
    others = (
        {name: row[name] for name in row.keys() - table.blank.keys()} for row in table.rows(counted=False)
    )
    numbers = number_columns(others, table.separator, reading.shared.decimal)
    for row in table.rows():
        cells: dict[str, Any] = {}
        for name, cell in row.items():
            value = number_in(cell, numbers[name]) if name in numbers else cell
            if value is not None and value not in EMPTY:
                cells[name] = value
        reading.skip("cells that stand for nothing, such as NULL", len(row) - len(cells))
        if entry := entry_of(table.blank | cells, reading):
            # One word in a later row turns a column of numbers into text, which must not change the ids.
            key = {name: _as_number(value) for name, value in (entry.metadata or {}).items()}
            yield entry._replace(key=key)


def _as_number(value: Any) -> Any:
    found = (number_in(value, mark) for mark in ".,") if isinstance(value, str) else ()
    return next((number for number in found if number is not None), value)


class Table:
    """`blank` has None under each column that holds one of a memory's fields."""

    def __init__(self, reading: Reading) -> None:
        # The limit is global and has no other setter; its default would refuse a long memory.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
        self._reading = reading
        self._above, self.separator = _find_header(reading)
        reading.skip("lines above a header", self._above)
        self._header = _names(next(_rows(reading, self._above, self.separator)))
        check_length(max(map(len, self._header), default=0), MAX_TITLE_CHARS, "a column's name")
        self._columns = [name or f"column {number}" for number, name in enumerate(self._header, 1)]
        if len(set(self._columns)) < len(self._columns):
            raise InputError(f"two columns have the same name: {', '.join(self._columns)[:1000]}")
        fields = match_fields(tuple(self._columns), tuple(reading.shared.columns.items()))
        self.blank: dict[str, Any] = dict.fromkeys(fields.values())

    def rows(self, counted: bool = True) -> Iterator[dict[str, str]]:
        """Only the filled cells, or each short row would cost as much as the whole header."""
        width = len(self._header)
        for cells in islice(_rows(self._reading, self._above, self.separator), 1, None):
            if any(cells[width:]):
                raise InputError(
                    f"{len(cells)} cells under {width} columns; quote text that holds {self.separator!r}"
                )
            if _names(cells) == self._header:
                self._reading.skip("repeated headers", counted)
            elif any(cells):
                yield {name: cell for name, cell in zip(self._columns, cells, strict=False) if cell}


def _rows(reading: Reading, above: int, separator: str) -> Iterator[list[str]]:
    row_chars = 0

    def lines() -> Iterator[str]:
        nonlocal row_chars
        for line in islice(reading.source.lines(), above, None):
            row_chars += len(line)  # Quotes let one row run over any number of lines.
            check_length(row_chars, MAX_LINE_CHARS, "a row")
            yield line

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    reading.line = above + 1
    try:
        for cells in reader:
            yield [cell.strip() for cell in cells]
            reading.line, row_chars = above + reader.line_num + 1, 0
    except csv.Error as error:
        raise InputError(f"not valid CSV ({error}); check this row's quotes") from error


def _find_header(reading: Reading) -> tuple[int, str]:
    """The number of lines above the header, and its separator: whichever names the most fields."""
    chosen = tuple(reading.shared.columns.items())
    lines = list(islice(reading.source.lines(), HEADER_WITHIN_LINES))
    best, most = None, (0, 0)
    for above, line in enumerate(lines):
        for separator in _NO_SEPARATOR + _SEPARATORS:
            names = _names(_cells(line, separator))
            fields = match_fields(tuple(names), chosen)
            size = (len(fields), sum(map(bool, names)))
            if "text" not in fields or size <= most:
                continue
            is_first = not "".join(lines[:above]).strip()
            if (
                is_first
                or size[1] == 1
                or size[0] > max(most[0], 1)
                or (most[1] < 2 and _heads(lines[above:], separator))
            ):
                best, most = (above, separator), size
    if best is None:
        raise InputError(
            f"no header with a text column in its first {HEADER_WITHIN_LINES} lines; "
            "call the column `text`, or name it with --column text=NAME"
        )
    return best


def _heads(lines: list[str], separator: str) -> bool:
    """Whether the first line heads a table, and is not a sentence such as "Note, call the dentist"."""
    header, *widths = (len(_cells(line, separator)) for line in lines if line.strip())
    if f"{separator} " in lines[0]:
        return len(widths) > 1 and set(widths) == {header}
    return 2 * sum(width > 1 for width in widths) >= len(widths) > 0


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]
