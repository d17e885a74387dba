"""Finds the days that a query speaks of: "in May 2023", "2023-05-08", "last week", "2023年5月".

Every pattern has a bounded length, so a scan is linear. Most words are English; figures work in any language.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

MAX_PERIODS = 8


class Period(NamedTuple):
    first: date
    last: date


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SEASON_STARTS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_VAGUE_COUNTS = {"couple of": 2, "few": 3, "several": 4}
_COUNTS = {"a": 1} | _VAGUE_COUNTS | {word: n + 1 for n, word in enumerate(_NUMBERS)}
_UNITS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}
_PARTS_OF_A_MONTH = {
    **dict.fromkeys(("early", "start of", "beginning of", "first week of", "first days of"), (0, 11)),
    **dict.fromkeys(("mid", "middle of"), (8, 21)),
    **dict.fromkeys(("late", "end of", "last week of", "last days of"), (18, 30)),
}
_ONE_DAY = timedelta(1)

_MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_YEAR = r"(?P<year>(?:19|20|21)\d\d)(?!\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_COUNT = rf"(?P<count>\d{{1,4}}|{'|'.join(_COUNTS)})"
_UNIT = f"(?P<unit>{'|'.join(_UNITS)})"
_WEEKDAY = f"(?P<weekday>{'|'.join(_WEEKDAYS)})"
_SEASON = f"(?P<season>{'|'.join(_SEASON_STARTS)})"

# Most queries name no date, and one pattern says so sooner than all of the readers do.
_CUE = re.compile(rf"\d|day|night|week|month|year|morning|noon|evening|\b(?:{_MONTH}|{_SEASON})", re.ASCII)


# How German, Spanish, French, Russian, Chinese and Japanese say the commonest periods.
_IN_ENGLISH = {
    "last week": "letzte[nr]? woche|semana pasada|semaine dernière|прошлой неделе|上个?(?:周|星期|礼拜)|先週",
    "this week": "diese[r]? woche|esta semana|cette semaine|этой неделе|[这本]个?(?:周|星期)|今週",
    "last month": "letzten monat|mes pasado|mois dernier|прошлом месяце|上个?月|先月",
    "day before yesterday": "vorgestern|anteayer|avant-hier|позавчера|前天|一昨日",
    "yesterday": r"\b(?:gestern|ayer|вчера|d'hier)\b|\bhier ?\?|昨[天日晚]",
    "today": r"\b(?:heute|hoy|aujourd'hui|сегодня)\b|今[天日]",
}
_MONTHS_ELSEWHERE = """
    januar|enero|janvier|январ. februar|febrero|février|феврал. märz|marzo|mars|март.?
    april|abril|avril|апрел. mai|mayo|ма[еяй] juni|junio|juin|июн. juli|julio|juillet|июл.
    august|agosto|août|август.? september|septiembre|septembre|сентябр. oktober|octubre|octobre|октябр.
    november|noviembre|novembre|ноябр. dezember|diciembre|décembre|декабр.
"""
_BEFORE_A_MONTH = "im|ende|anfang|mitte|en|de|fin|début|в|конце|начале"
_CHINESE_NUMBERS = (*"一二三四五六七八九十", "十一", "十二")
_IN_ENGLISH |= {
    f"in {_MONTHS[n]}": rf"\b(?:{_BEFORE_A_MONTH}) (?:{names})\b"
    rf"|(?<![\d十年])(?<!年 )(?:{n + 1}|{_CHINESE_NUMBERS[n]})月(?!\d)"
    for n, names in enumerate(_MONTHS_ELSEWHERE.split())
}
_TRANSLATED = re.compile("|".join(f"({pattern})" for pattern in _IN_ENGLISH.values()))
_CUE_ELSEWHERE = re.compile(
    rf"[^ -~]|gestern|ayer|heute"
    rf"|\b(?:{_BEFORE_A_MONTH}|woche|monat|semana|pasado|hoy|semaine|mois|hier|hui)\b"
)
_TRANSLATIONS = [f" {english} " for english in _IN_ENGLISH]


def read_periods(query: str, today: date) -> tuple[list[Period], str]:
    """The periods that a query names, and the rest of it in lower case.

    A date with no year is its latest occurrence; one such as 05/08/2023 gives both of its readings.
    """
    text = " ".join(query.lower().split())
    if _CUE_ELSEWHERE.search(text):
        text = _TRANSLATED.sub(lambda found: _TRANSLATIONS[(found.lastindex or 1) - 1], text)
    if not _CUE.search(text):
        return [], text
    periods: list[Period] = []
    for pattern, read in _READERS:
        matches = list(pattern.finditer(text))
        for match in matches[:MAX_PERIODS]:
            with suppress(ValueError, OverflowError):  # 31 February, or 9999 years ago.
                periods.extend(read(match.groupdict(), today))
        if matches:
            text = pattern.sub("|", text)
    return periods[:MAX_PERIODS], text


def without_spans(query: str) -> str:
    """Less any "two weeks ago" or "past 3 months". Memories that use those words count from another day."""
    return _SPANS.sub(" ", " ".join(query.split()))


_Fields = dict[str, str]


def _span(first: date, length: relativedelta) -> Period:
    return Period(first, first + length - _ONE_DAY)


def _latest(fields: _Fields, today: date, month: int, day: int) -> date:
    if fields.get("year"):
        return date(int(fields["year"]), month, day)
    still_to_come = (month, day) > (today.month, today.day)
    a_year_back = fields.get("which") == "last" and month == today.month
    return date(today.year - (still_to_come or a_year_back), month, day)


def _calendar_date(fields: _Fields, today: date) -> Iterator[Period]:
    name = fields["month"]
    month = int(name) if name.isdigit() else _MONTHS.index(name[:3]) + 1
    first = _latest(fields, today, month, int(fields.get("day") or 1))
    yield _span(first, _UNITS["day" if fields.get("day") else "month"])


def _part_of_month(fields: _Fields, today: date) -> Iterator[Period]:
    [(first, last)] = _calendar_date(fields, today)
    start, end = _PARTS_OF_A_MONTH[fields["part"]]
    yield Period(first + timedelta(start), min(last, first + timedelta(end)))


def _either_order(fields: _Fields, today: date) -> Iterator[Period]:
    one, other = int(fields["one"]), int(fields["other"])
    for month, day in sorted({(one, other), (other, one)}):
        if month <= 12:
            yield _span(date(int(fields["year"]), month, day), _UNITS["day"])


def _season(fields: _Fields, today: date) -> Iterator[Period]:
    first = _latest(fields, today, _SEASON_STARTS[fields["season"]], 1)
    period = _span(first, relativedelta(months=3))
    not_over = fields.get("which") == "last" and period.last >= today
    yield _span(first - _UNITS["year"], relativedelta(months=3)) if not_over else period


def _year(fields: _Fields, today: date) -> Iterator[Period]:
    yield _span(date(int(fields["year"]), 1, 1), _UNITS["year"])


def _count(fields: _Fields) -> int:
    count = fields.get("count") or "1"
    return _COUNTS.get(count) or int(count)


def _ago(fields: _Fields, today: date) -> Iterator[Period]:
    """People round: "two weeks ago" is anything nearer to two weeks than to one or three.

    "A few weeks ago" may be out by a whole week more.
    """
    slack = timedelta({"day": 0, "week": 3, "month": 15, "year": 182}[fields["unit"]])
    middle = today - _UNITS[fields["unit"]] * _count(fields)
    doubt = _UNITS[fields["unit"]] * (fields["count"] in _VAGUE_COUNTS)
    yield Period(middle - doubt - slack, middle + doubt + slack)


def _trailing(fields: _Fields, today: date) -> Iterator[Period]:
    yield Period(today - _UNITS[fields["unit"]] * _count(fields), today)


def _calendar_unit(fields: _Fields, today: date) -> Iterator[Period]:
    unit = fields["unit"]
    starts = {
        "week": today - timedelta(today.weekday()),
        "month": today.replace(day=1),
        "year": today.replace(month=1, day=1),
    }
    yield _span(starts[unit] - _UNITS[unit] * (fields["which"] != "this"), _UNITS[unit])


def _weekday(fields: _Fields, today: date) -> Iterator[Period]:
    """The latest one before today. A weekend is a Saturday and the day after it."""
    weekend = not fields.get("weekday")
    last = today - timedelta((today.weekday() - _WEEKDAYS.index(fields.get("weekday") or "sunday")) % 7 or 7)
    yield Period(last - _ONE_DAY * weekend, last)


def _days_back(days: int) -> Callable[[_Fields, date], Iterator[Period]]:
    return lambda fields, today: iter([_span(today - timedelta(days), _UNITS["day"])])


# The most specific comes first, and what it matched is hidden from the rest.
_READERS = [
    (re.compile(pattern, re.ASCII), read)
    for pattern, read in [
        (rf"(?<!\d){_YEAR}[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?(?!\d)", _calendar_date),
        (rf"{_YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日号일])?", _calendar_date),
        (rf"\b(?P<one>\d\d?)[-/.](?P<other>\d\d?)[-/.]{_YEAR}", _either_order),
        (rf"\b{_DAY}(?: of |[ -])?{_MONTH}(?:,? ?-?{_YEAR})?", _calendar_date),
        (rf"\b{_MONTH} (?:the )?{_DAY}\b(?:,? ?{_YEAR})?", _calendar_date),
        (rf"\b(?P<part>{'|'.join(_PARTS_OF_A_MONTH)})[ -]{_MONTH}(?:,? {_YEAR})?", _part_of_month),
        (rf"\b{_MONTH}(?:,| of)? ?{_YEAR}", _calendar_date),
        (rf"\b(?P<which>in|during|of|since|last|this|from|over|around|through)[ -]{_MONTH}", _calendar_date),
        (rf"\b{_SEASON}(?:,| of)? {_YEAR}", _season),
        (rf"\b(?P<which>last|this) {_SEASON}\b", _season),
        (rf"\b(?:in|during|of|from|since|early|late) {_YEAR}", _year),
        (rf"\b{_COUNT} {_UNIT}s? ago\b", _ago),
        (rf"\b(?:past|the last) (?:{_COUNT} )?{_UNIT}s?\b(?! of)", _trailing),
        (rf"\b(?:last|previous) {_COUNT} {_UNIT}s\b", _trailing),
        (r"\b(?P<which>last|previous|this) (?P<unit>week|month|year)\b(?! of)", _calendar_unit),
        (rf"\b(?:last|past|on) (?:{_WEEKDAY}|(?:the )?weekend)\b(?! [a-z]{{4,9}}s\b)", _weekday),
        (r"\bday before yesterday\b", _days_back(2)),
        (r"\b(?:yesterday|last night)\b", _days_back(1)),
        (r"\b(?<!before )(?<!until )(?:today|tonight|this (?:morning|afternoon|evening))\b", _days_back(0)),
    ]
]
_SPANS = re.compile(
    "|".join(
        re.sub(r"\?P<\w+>", "?:", found.pattern) for found, read in _READERS if read in (_ago, _trailing)
    ),
    re.ASCII | re.IGNORECASE,
)
