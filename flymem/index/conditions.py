"""What a filter asks, and which memories pass it: as a bitmap of a snapshot's rows, or row by row."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from flymem.arrays import Bytes
from flymem.index.facts import ELEMENT, NUMBER, UNDATED, FactReader, encoded, flattened, metadata_field
from flymem.index.keywords import mark_postings
from flymem.index.layer import FACTS
from flymem.index.rows import Columns
from flymem.index.snapshot import Snapshot, rows_in
from flymem.kernels.addresses import bytes_at
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.packed import ADDRESS, BITS, COUNT
from flymem.store import Reader, Row, metadata_of

RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}

_JUST_AFTER, _AFTER_ALL = b"\1", b"\xff" * 13


class Comparison(NamedTuple):
    """A memory passes if it has a fact from one of the even `borders` up to the next.

    A fact cannot be set against a bound with which it shares all of its start. Those lie between the borders
    in `doubtful`, and `decide` is asked about their memories.
    """

    borders: list[bytes]
    doubtful: Sequence[bytes] = ()
    decide: Callable[[Row], bool] = bool


class Period(NamedTuple):
    first: int
    last: int


class Junction(NamedTuple):
    needs_all: bool
    parts: "list[Condition]"


Condition = Comparison | Period | Junction

ANY_TIME = Period(UNDATED, 2**63 - 1)
"""What every row of a snapshot passes, dated or not."""


def one_of(field: bytes, values: Iterable[Any]) -> Comparison:
    facts = sorted({field + b"".join(encoded(value)) for value in values})
    return Comparison([border for fact in facts for border in (fact, fact + _JUST_AFTER)])


def none_of(field: bytes, values: Iterable[Any]) -> Comparison:
    """The field is there, with another value."""
    return Comparison([field + NUMBER, *one_of(field, values).borders, field + ELEMENT])


def containing(field: bytes, value: Any) -> Comparison:
    """The field is a list that holds the value, or is that value itself."""
    return Comparison(one_of(field, [value]).borders + one_of(field + ELEMENT, [value]).borders)


def in_range(key: str, how: str, bound: str | float) -> Comparison:
    """A key of the metadata holds a value of the bound's type, on the side of it that `how` names."""
    field, (start, digest) = metadata_field(key), encoded(bound)
    equal = field + start, field + start + (_AFTER_ALL if digest else _JUST_AFTER)
    included = how in ("$gte", "$lte") and not digest
    if how in ("$gt", "$gte"):
        borders = [equal[not included], field + start[:1] + _AFTER_ALL]
    else:
        borders = [field + start[:1], equal[included]]
    if not digest:
        return Comparison(borders)

    def decide(row: Row) -> bool:
        value: Any = flattened(metadata_of(row)).get(field)
        return encoded(value)[0][:1] == start[:1] and bool(RANGES[how](value, bound))

    return Comparison(borders, equal, decide)


def passing(condition: Condition, filters: Snapshot, reader: Reader) -> Bytes:
    """The bitmap of the rows that pass."""
    if isinstance(condition, Period):
        return filters.during(*condition)
    if isinstance(condition, Junction):
        join = np.bitwise_and if condition.needs_all else np.bitwise_or
        bitmap = passing(condition.parts[0], filters, reader)
        for part in condition.parts[1:]:
            join(bitmap, passing(part, filters, reader), out=bitmap)
        return bitmap
    bitmap = _between(condition.borders, filters)
    if condition.doubtful:
        keys = filters.keys_of(rows_in(_between(condition.doubtful, filters))).tolist()
        passed = [row.key for row in chain.from_iterable(reader.in_batches(keys)) if condition.decide(row)]
        bitmap |= filters.bitmap_of(filters.rows_of(passed))
    return bitmap


def rows_matching(rows: Iterable[Row], condition: Condition | None) -> list[Row]:
    facts_of = FactReader()
    return [row for row in rows if condition is None or _passes(condition, row, facts_of(row))]


def _passes(condition: Condition, row: Row, facts: list[bytes]) -> bool:
    if isinstance(condition, Period):
        return row.instant is not None and condition.first <= row.instant <= condition.last
    if isinstance(condition, Junction):
        return (all if condition.needs_all else any)(_passes(part, row, facts) for part in condition.parts)
    if any(bisect_right(condition.doubtful, fact) % 2 for fact in facts if condition.doubtful):
        return condition.decide(row)
    return any(bisect_right(condition.borders, fact) % 2 for fact in facts)


def _between(borders: Sequence[bytes], filters: Snapshot) -> Bytes:
    padded, bitmap = np.array(borders, np.bytes_), filters.no_rows()
    _mark_between(filters.columns, padded.view(np.uint8).reshape(len(borders), padded.itemsize), bitmap)
    return bitmap


@kernel
def _mark_between(columns: Columns, borders: Bytes, bitmap: Bytes) -> None:
    for segment in range(len(columns) - 1):
        stop = signed(0)
        for at in range(0, len(borders), 2):
            first = _first_reaching(columns, segment, borders[at], stop)
            stop = _first_reaching(columns, segment, borders[at + 1], first)
            mark_postings(columns, segment, first, stop, bitmap)


@inlined
def _first_reaching(columns: Columns, segment: int, border: Bytes, low: int) -> int:
    """The place of a segment's first fact from `low` on that is not below `border`."""
    width, high = columns[segment, FACTS, BITS], columns[segment, FACTS, COUNT]
    while low < high:
        middle, at, difference = (low + high) >> 1, 0, 0
        fact = bytes_at(columns[segment, FACTS, ADDRESS] + middle * width, width)
        while at < len(border) and not difference:
            difference, at = (signed(fact[at]) if at < width else 0) - signed(border[at]), at + 1
        low, high = (middle + 1, high) if difference < 0 else (low, middle)
    return low
