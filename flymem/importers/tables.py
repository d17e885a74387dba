"""CSV as spreadsheets save it: any usual separator, a title above the header, empty rows."""

import csv
from collections.abc import Iterator
from itertools import islice

from flymem.errors import InputError
from flymem.importers.limits import MAX_LINE_CHARS, MAX_TITLE_CHARS, check_length
from flymem.importers.reading import Entry, Reading
from flymem.importers.rows import match_fields, read_row

HEADER_WITHIN_LINES = 30

_SEPARATORS = ",;\t|"
# A table of one column has no separator, and its commas are text.
_NO_SEPARATOR = "\x1f"


def read_table(reading: Reading) -> Iterator[Entry]:
    # The limit is global and has no other setter; its default would refuse a long memory.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    above, separator = _find_header(reading)
    reading.skip("lines above a header", above)
    rows = _rows(reading, above, separator)
    header = _names(next(rows))
    check_length(max(map(len, header), default=0), MAX_TITLE_CHARS, "a column's name")
    columns = [name or f"column {number}" for number, name in enumerate(header, 1)]
    if len(set(columns)) < len(columns):
        raise InputError(f"two columns have the same name: {', '.join(columns)[:1000]}")
    # Filling a short row out to the whole header would make each row cost as much as the header.
    blank = dict.fromkeys(match_fields(tuple(columns), tuple(reading.columns.items())).values())
    for cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{len(cells)} cells under {len(header)} columns; quote text that holds {separator!r}"
            )
        if _names(cells) == header:
            reading.skip("repeated headers")
        elif any(cells):
            filled = {name: cell for name, cell in zip(columns, cells, strict=False) if cell}
            yield from read_row(blank | filled, reading)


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
    chosen = tuple(reading.columns.items())
    best, most = None, (0, 0)
    for above, line in enumerate(islice(reading.source.lines(), HEADER_WITHIN_LINES)):
        for separator in _NO_SEPARATOR + _SEPARATORS:
            names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            fields = match_fields(tuple(names), chosen)
            # Under a header, a row that happens to say "note" names no more fields and is no wider.
            size = (len(fields), sum(map(bool, names)))
            if "text" in fields and size > most:
                best, most = (above, separator), size
    if best is None:
        raise InputError(
            f"no header with a text column in its first {HEADER_WITHIN_LINES} lines; "
            "call the column `text`, or name it with --column text=NAME"
        )
    return best


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]
