"""Times as exports and spreadsheets write them."""

import re
from datetime import UTC, datetime, timedelta, timezone
from typing import Literal

from dateutil import parser

from flymem.errors import InputError

DateOrder = Literal["dmy", "mdy", "ymd"]

_NUMBER = re.compile(r"\d+(\.\d+)?")
_RUN_TOGETHER = re.compile(r"(19|20)\d{6}(\d{6})?")  # 20240508, 20240508135600
_DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}(?!\d)")
_NAME_BEFORE_OFFSET = re.compile(r"(GMT|UTC)\s*(?=[+-]\d)")
_LONGEST = 100
# Spreadsheets count days from here. The range is 1954 to 2119; as Unix seconds it is all 1 January 1970.
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SERIAL_DAYS = range(20_000, 80_000)
_FIRST_UNIX_SECOND, _FIRST_UNIX_MILLISECOND = 10**8, 10**11


class TimeReader:
    """Reads one file's times, learning from dates such as 25/12/2024 how to read 01/02/2024."""

    def __init__(self, order: DateOrder | None = None) -> None:
        self.order = self.given = order
        self.guessed = False  # whether a date was read before the order was known
        self.first_ambiguous: tuple[int, str] | None = None

    def read(self, value: object, line: int) -> datetime | None:
        if isinstance(value, float | int) and _FIRST_UNIX_SECOND <= value < _FIRST_UNIX_MILLISECOND:
            return datetime.fromtimestamp(value, UTC)
        text = value.strip() if isinstance(value, str) else "" if value is None else str(value)
        if len(text) < 5 and text.lower() in ("", "null", "none", "n/a", "na", "nan", "-"):
            return None
        try:
            moment = self._parse(text, line)
        except (ValueError, ArithmeticError, OSError) as error:
            raise InputError(
                f"cannot read {text[:_LONGEST]!r} as a time ({error}); write it like 2024-05-08T13:56:00Z"
            ) from error
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def _parse(self, text: str, line: int) -> datetime:
        if len(text) > _LONGEST:
            raise ValueError("too long")
        if text[4:5] != "-" and _NUMBER.fullmatch(text):
            is_date = _RUN_TOGETHER.fullmatch(text)
            return _from_words(text, day_first=False) if is_date else _from_number(float(text))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return _from_words(text, self.is_day_first(text, line), self.order == "ymd")

    def is_day_first(self, text: str, line: int) -> bool:
        match = _DAY_AND_MONTH.search(text)
        if not match or self.order == "ymd":
            return False
        first, second = int(match[1]), int(match[3])
        if first > 12 or second > 12:
            shown: DateOrder = "dmy" if first > 12 else "mdy"
            if self.order not in (None, shown):
                raise ValueError(f"this file's dates are read as {self.order}")
            self.order = shown
        elif self.order is None and first != second:
            self.guessed = True
            if match[2] == ".":
                return True
            self.first_ambiguous = self.first_ambiguous or (line, text)
        return self.order == "dmy"


def _from_number(number: float) -> datetime:
    if int(number) in _SERIAL_DAYS:
        return _SERIAL_EPOCH + timedelta(seconds=round(number * 86_400))
    if number < _FIRST_UNIX_SECOND:
        raise ValueError("too small for a Unix time")
    return datetime.fromtimestamp(number / 1000 if number >= _FIRST_UNIX_MILLISECOND else number, UTC)


def _from_words(text: str, day_first: bool, year_first: bool = False) -> datetime:
    # dateutil reads "GMT+2" the POSIX way, as two hours behind. People mean ahead.
    text = _NAME_BEFORE_OFFSET.sub("", text)
    # It also fills a missing year, month or day from `default`, which two defaults reveal.
    one, other = (
        parser.parse(text, default=default, dayfirst=day_first, yearfirst=year_first, tzinfos=_zone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if one != other:
        raise ValueError("it needs a year, a month and a day")
    return one


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise ValueError(f"{name} can name several time zones, so give the offset")
    return timezone(timedelta(seconds=offset or 0))
