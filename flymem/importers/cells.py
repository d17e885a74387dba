"""What a table's cells stand for: nothing, a number, or text."""

import math
import re
from collections.abc import Iterable

from flymem.errors import InputError

# As R, pandas, Excel and databases write a missing value. Letter case counts, since Nan is a name.
EMPTY = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "(null)", "None", "\\N"}
_EMPTY_AMONG_NUMBERS = {"-", "–", "—", ".", "na", "none", "#DIV/0!", "#VALUE!"}
# Longer runs are accounts, cards and barcodes. With thousands marks it is a quantity, as far as a float goes.
_MOST_DIGITS, _MOST_GROUPED_DIGITS = 11, 15
_NUMBERS = {
    mark: re.compile(
        rf"(?P<sign>[-−]?)(?P<whole>0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{other}'’\u00a0\u202f]\d{{3}})+"
        rf"|[1-9]\d{{0,2}}(?: \d{{3}})+(?=[{mark}])|(?=[{mark}]))"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<power>[eE][-+]\d{{1,3}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def number_in(cell: str, decimal: str) -> int | float | None:
    """None for text, and for a code that has leading zeros or many digits."""
    found = _NUMBERS[decimal].fullmatch(cell)
    if not found:
        return None
    whole = re.sub(r"\D", "", found["whole"])
    if len(whole) > (_MOST_DIGITS if whole == found["whole"] else _MOST_GROUPED_DIGITS):
        return None
    sign = "-" if found["sign"] else ""
    number = float(f"{sign}{whole or 0}.{found['fraction'] or 0}{found['power'] or ''}")
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def number_columns(rows: Iterable[dict[str, str]], separator: str, decimal: str | None) -> dict[str, str]:
    """The decimal mark of each column that holds only numbers."""
    fitting: dict[str, set[str]] = {}
    differing: dict[str, str] = {}  # a cell that the two marks read differently
    for row in rows:
        for name, cell in row.items():
            if cell in EMPTY or cell in _EMPTY_AMONG_NUMBERS:
                continue
            read = {mark: number_in(cell, mark) for mark in fitting.get(name, decimal or ".,")}
            fitting[name] = {mark for mark, number in read.items() if number is not None}
            if len(set(read.values())) > 1:
                differing[name] = cell
    shown = {min(marks) for marks in fitting.values() if len(marks) == 1}
    columns = {}
    for name, marks in fitting.items():
        if len(marks) > 1 and len(shown) == 1:
            marks = shown
        elif (
            len(marks) > 1
            and (cell := differing.get(name, ""))
            and separator != ","
            and ("," in cell or separator == ";")
        ):
            raise InputError(
                f"{cell!r} in column {name!r} may have a decimal or a thousands mark; "
                "give --decimal . or --decimal ,"
            )
        if marks:
            columns[name] = max(marks)  # the point, if both fit
    return columns
