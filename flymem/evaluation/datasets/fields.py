"""Checked access to a data file's fields, so that a fault is named with its place."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from dateutil import parser

from flymem.errors import DataError
from flymem.evaluation.datasets.model import Conversation
from flymem.files import read_records

T = TypeVar("T")

_JSON_NAMES: dict[type, str] = {str: "a string", list: "an array", dict: "an object"}
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?", re.ASCII)


def read_conversations(
    path: Path, format_name: str, parse: Callable[[Any], Conversation]
) -> Iterator[Conversation]:
    seen: set[str] = set()
    for number, (line, item) in enumerate(read_records(path), start=1):
        place = f"{path}, line {line}" + (f", item {number}" if number != line else "")
        try:
            conversation = parse(item)
        except DataError as error:
            raise DataError(f"{place}, is not in {format_name}'s format: {error}") from error
        if conversation.id in seen:
            raise DataError(f"{place}, repeats the id {conversation.id!r}")
        seen.add(conversation.id)
        yield conversation
    if not seen:
        raise DataError(f"{path} holds no conversations")


def required(record: Any, key: str, kind: type[T]) -> T:
    """A number passes for a string, since answers and ids come as both."""
    if not isinstance(record, dict):
        raise DataError(f"an object with {key!r} is expected, not {record!r:.60}")
    if key not in record:
        raise DataError(f"{key!r} is missing")
    value = record[key]
    if kind is str and isinstance(value, int | float):
        value = str(value)
    if not isinstance(value, kind):
        raise DataError(f"{key!r} must be {_JSON_NAMES[kind]}, not {value!r:.60}")
    return value


def optional_text(record: dict[str, Any], key: str) -> str:
    return "" if record.get(key) is None else required(record, key, str)


def question_text(record: Any) -> str:
    if not (text := required(record, "question", str)).strip():
        raise DataError("a 'question' is empty")
    return text


@lru_cache(maxsize=4096)
def parse_date(written: str) -> datetime | None:
    """The moment that a date names, or None if it is blank. A time with no zone is taken as UTC."""
    if not written.strip():
        return None
    plain = re.sub(r"\(\w+\)", "", written).strip()  # LongMemEval writes "2023/05/20 (Sat) 00:27".
    try:
        if _ISO_TIME.fullmatch(plain):  # A hundred times as fast, for files that date every memory.
            moment = other = datetime.fromisoformat(plain)
        else:
            # Two readings that agree owe nothing to a default or to a guess at the order.
            moment = parser.parse(plain, default=datetime(2000, 1, 1))
            other = parser.parse(plain, default=datetime(2004, 3, 3), dayfirst=not plain[:4].isdigit())
        moment.utcoffset()  # dateutil accepts an offset of a day or more, which raises only when used.
    except (ValueError, ArithmeticError) as error:
        raise DataError(f"{written!r:.60} is not a date") from error
    if moment != other:
        raise DataError(f"{written!r:.60} does not settle the year, month and day; write it as YYYY-MM-DD")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
