"""CSV as spreadsheets save it: any usual separator, a title above the header, empty rows."""

import csv
from collections.abc import Iterator
from itertools import islice, zip_longest

from flymem.errors import InputError
from flymem.integrations.importers.reading import Entry, Reading
from flymem.integrations.importers.rows import match_fields, read_row
from flymem.json_stream import MAX_RECORD_CHARS

HEADER_WITHIN_LINES = 30

_SEPARATORS = ",;\t|"
# A table of one column has no separator, and its commas are text.
_NO_SEPARATOR = "\x1f"


def read_table(reading: Reading) -> Iterator[Entry]:
    # The limit is global and has no other setter; its default would refuse a long memory.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))
    above, separator = _find_header(reading)
    reading.skip("lines above a header", above)
    rows = _rows(reading, above, separator)
    header = _names(next(rows))
    columns = [name or f"column {number}" for number, name in enumerate(header, 1)]
    if len(set(columns)) < len(columns):
        raise InputError(f"two columns have the same name: {', '.join(columns)}")
    for cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{len(cells)} cells under {len(header)} columns; quote text that holds {separator!r}"
            )
        if _names(cells) == header:
            reading.skip("repeated headers")
        elif any(cells):
            yield from read_row({n: cell or None for n, cell in zip_longest(columns, cells) if n}, reading)


def _rows(reading: Reading, above: int, separator: str) -> Iterator[list[str]]:
    lines = islice(reading.source.lines(), above, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    reading.line = above + 1
    try:
        for cells in reader:
            yield [cell.strip() for cell in cells]
            reading.line = above + reader.line_num + 1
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
