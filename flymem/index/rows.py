"""Kernels over a snapshot's rows: their keys, codes, times and neighbours.

`columns[segment, column]` describes a packed column. One more column, PLACE, holds where the segment's
rows and codes start in the snapshot, and one more segment holds where they end.
"""

import numpy as np

from flymem.arrays import Bytes, Ids
from flymem.index.layer import (
    BUCKETS,
    CODE_STARTS,
    COLUMNS,
    ENTRIES,
    KEYS,
    POSTINGS,
    ROW_STARTS,
    TERM_STARTS,
    TERMS,
    TIME,
    bucket_of,
)
from flymem.index.terms import NO_SESSION
from flymem.kernels.jit import constants, inlined, kernel, signed
from flymem.kernels.locate import add_row, has_row
from flymem.kernels.packed import BITS, COUNT, HIGH, LOW, Column, column_of, first_reaching, read
from flymem.kernels.tables import first_place, table_for

Columns = Ids

PLACE = COLUMNS
FIRST_ROW, FIRST_CODE = constants(2)
SPEAKER, SESSION = constants(2)
NO_ROW = -1


@inlined
def locate(columns: Columns, place: int, among: int) -> tuple[int, int]:
    """The segment of a row or a code, as `among` is FIRST_ROW or FIRST_CODE, and its place there."""
    segment, size = 0, len(columns) - 1
    while size > 1:
        half = size >> 1
        segment += half if columns[np.uint64(segment + half), PLACE, among] <= place else 0
        size -= half
    return segment, place - columns[segment, PLACE, among]


@inlined
def value_of(columns: Columns, segment: int, which: int, at: int) -> int:
    return read(column_of(columns, segment, which), at)


@inlined
def run_of(columns: Columns, segment: int, starts: int, at: int) -> tuple[int, int]:
    """Where a row's entries or codes, or a term's postings, start and stop in their segment."""
    column, slope = column_of(columns, segment, starts), starts == CODE_STARTS
    return read(column, at) + slope * at, read(column, at + 1) + slope * (at + 1)


@inlined
def _label_place(columns: Columns, segment: int, row: int, label: int) -> int:
    return value_of(columns, segment, ENTRIES, value_of(columns, segment, ROW_STARTS, row) + label)


@inlined
def label_of(columns: Columns, segment: int, row: int, label: int) -> int:
    """The term of a row's SPEAKER or SESSION."""
    return value_of(columns, segment, TERMS, _label_place(columns, segment, row, label))


@inlined
def bucket_in(buckets: Column, term: int) -> int:
    return int(bucket_of(term, buckets[COUNT] - 1))


@inlined
def find_in(buckets: Column, terms: Column, term: int) -> int:
    """A term's place in a dictionary, or -1. Few buckets hold more than four, so this seldom branches."""
    bucket, found = bucket_in(buckets, term), -1
    start = read(buckets, bucket)
    for step in range(3, -1, -1):  # Backwards, since what is read past the end can look like a term too.
        found = start + step if read(terms, start + step) == term else found
    for at in range(start + 4, read(buckets, bucket + 1)):
        found = at if read(terms, at) == term else found
    return found if found < terms[COUNT] else -1


@inlined
def find(columns: Columns, segment: int, term: int) -> int:
    return find_in(column_of(columns, segment, BUCKETS), column_of(columns, segment, TERMS), term)


@inlined
def neighbours(columns: Columns, segment: int, row: int) -> tuple[int, int]:
    """The snapshot's rows before and after a segment's row in its session, however sessions interleave."""
    session = _label_place(columns, segment, row, SESSION)
    term = value_of(columns, segment, TERMS, session)
    if term == NO_SESSION:
        return NO_ROW, NO_ROW
    start, stop = run_of(columns, segment, TERM_STARTS, session)
    postings, first = column_of(columns, segment, POSTINGS), columns[segment, PLACE, FIRST_ROW]
    at = first_reaching(postings, row, start, stop, signed(0))
    return (
        first + read(postings, at - 1) if at > start else _beyond(columns, segment, term, signed(-1)),
        first + read(postings, at + 1) if at + 1 < stop else _beyond(columns, segment, term, signed(1)),
    )


@inlined
def _beyond(columns: Columns, segment: int, term: int, step: int) -> int:
    """The nearest row that holds a term in the segments before or after this one."""
    segment += step
    while 0 <= segment < len(columns) - 1:
        found = find(columns, segment, term)
        if found >= 0:
            start, stop = run_of(columns, segment, TERM_STARTS, found)
            row = value_of(columns, segment, POSTINGS, start if step > 0 else stop - 1)
            return int(columns[segment, PLACE, FIRST_ROW] + row)
        segment += step
    return NO_ROW


@kernel
def keys_of(columns: Columns, rows: Ids) -> Ids:
    keys = np.empty_like(rows)
    for at in range(len(rows)):
        segment, row = locate(columns, rows[at], FIRST_ROW)
        keys[at] = value_of(columns, segment, KEYS, row) + row
    return keys


@kernel
def rows_of(columns: Columns, keys: Ids) -> Ids:
    rows = np.empty_like(keys)
    for at in range(len(keys)):
        rows[at] = NO_ROW
        for segment in range(len(columns) - 1):
            column = column_of(columns, segment, KEYS)
            if column[LOW] <= keys[at] < column[HIGH] + column[COUNT]:
                row = first_reaching(column, keys[at], signed(0), column[COUNT], signed(1))
                if read(column, row) + row == keys[at]:
                    rows[at] = columns[segment, PLACE, FIRST_ROW] + row
    return rows


@kernel
def owners_of(columns: Columns, codes: Ids, count: int) -> Ids:
    """The first `count` distinct rows that these codes belong to, padded with -1 as they are."""
    rows, seen, found = np.empty(count, np.int64), table_for(len(codes)), 0
    for code in codes:
        if code >= 0 and found < count:
            segment, place = locate(columns, code, FIRST_CODE)
            starts = column_of(columns, segment, CODE_STARTS)
            if starts[BITS]:
                place = first_reaching(starts, place + 1, signed(0), starts[COUNT], signed(1)) - 1
            rows[found] = columns[segment, PLACE, FIRST_ROW] + place
            found += first_place(seen, rows[found], found) == found
    for at in range(found, count):
        rows[at] = NO_ROW
    return rows


@inlined
def _add_rows(bitmap: Bytes, first: int, count: int) -> None:
    """Add a run of rows that starts on a whole byte."""
    for byte in range(first >> 3, (first + count) >> 3):
        bitmap[np.uint64(byte)] = 255
    for row in range(first + count - count % 8, first + count):
        add_row(bitmap, row)


@kernel
def indexed_rows(columns: Columns) -> tuple[Bytes, Bytes]:
    """Bitmaps of the rows that have a code, and of all the codes."""
    rows = np.zeros(columns[-1, PLACE, FIRST_ROW] >> 3, np.uint8)
    codes = np.zeros(columns[-1, PLACE, FIRST_CODE] >> 3, np.uint8)
    for segment in range(len(columns) - 1):
        starts, first = column_of(columns, segment, CODE_STARTS), columns[segment, PLACE, FIRST_ROW]
        count = starts[COUNT] - 1
        _add_rows(codes, columns[segment, PLACE, FIRST_CODE], read(starts, count) + count)
        _add_rows(rows, first, 0 if starts[BITS] else count)
        for row in range(count if starts[BITS] else 0):
            if read(starts, row + 1) >= read(starts, row):
                add_row(rows, first + row)
    return rows, codes


@kernel
def codes_among(columns: Columns, rows: Bytes) -> Bytes:
    """From a bitmap of indexed rows, that of their codes."""
    codes = np.zeros(columns[-1, PLACE, FIRST_CODE] >> 3, np.uint8)
    for segment in range(len(columns) - 1):
        first, first_code = columns[segment, PLACE, FIRST_ROW], columns[segment, PLACE, FIRST_CODE]
        count = columns[segment, KEYS, COUNT]
        if not columns[segment, CODE_STARTS, BITS]:  # Each row has one code.
            for byte in range((count + 7) >> 3):
                codes[np.uint64((first_code >> 3) + byte)] = rows[np.uint64((first >> 3) + byte)]
            continue
        for row in range(count):
            if has_row(rows, first + row):
                start, stop = run_of(columns, segment, CODE_STARTS, row)
                for code in range(first_code + start, first_code + stop):
                    add_row(codes, code)
    return codes


@kernel
def mark_between(columns: Columns, which: int, low: int, high: int, bitmap: Bytes) -> None:
    """Add the rows whose value in a column is from `low` to `high`."""
    for segment in range(len(columns) - 1):
        column, first = column_of(columns, segment, which), columns[segment, PLACE, FIRST_ROW]
        if low <= column[LOW] and column[HIGH] <= high:
            _add_rows(bitmap, first, column[COUNT])
        elif low <= column[HIGH] and column[LOW] <= high:
            for row in range(column[COUNT]):
                value = read(column, row)
                bitmap[np.uint64((first + row) >> 3)] |= ((low <= value) & (value <= high)) << (row & 7)


@kernel
def latest(columns: Columns, among: Bytes) -> tuple[bool, int, int]:
    """Whether there is a row among these; and the day and the session of the last one of the last day."""
    found, day, session = False, 0, NO_SESSION
    for segment in range(len(columns) - 2, -1, -1):
        days, first = column_of(columns, segment, TIME), columns[segment, PLACE, FIRST_ROW]
        row = days[COUNT] - 1
        while row >= 0 and not (found and day >= days[HIGH]):
            if has_row(among, first + row) and not (found and day >= read(days, row)):
                found, day = True, read(days, row)
                session = label_of(columns, segment, row, SESSION)
            row -= 1
    return found, day, session
