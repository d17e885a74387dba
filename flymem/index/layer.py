"""One layer of a segment as it is stored and searched: a single buffer, which kernels read in place.

The buffer holds a header, the descriptions of its packed columns, and then four sections that each start on a
cache line: the codes in the scan's blocks, the columns' bits, a dictionary of facts, and speakers' names.
Loading it takes no work for each row.
"""

import json
import mmap
from typing import Any, NamedTuple

import numpy as np

from flymem.arrays import Bytes, Ids, aligned_zeros
from flymem.codes.blocks import from_blocks, size_in_blocks, write_blocks
from flymem.index import table as numbers
from flymem.index.table import Table
from flymem.index.terms import TERM_BITS
from flymem.kernels.jit import constants, inlined, kernel
from flymem.kernels.packed import ADDRESS, COUNT, HIGH, LOW, column_of, lie_within, pack, read, unpack

(
    KEYS,  # less the row's own number, which leaves a constant where there is no gap
    TIME,
    TRAITS,
    WORDING,
    TERM_STARTS,
    POSTINGS,  # for each item of the dictionary, the rows that hold it, once for each time
    ROW_STARTS,  # Starts end with the total. This and the next five are empty in the filter layer.
    CODE_STARTS,  # less the row's own number
    ENTRIES,
    TERMS,
    FREQUENCIES,  # how many rows hold each term
    BUCKETS,  # where the terms of each range of hashes start
    FACTS,  # Not packed: BITS is the length of a fact in bytes.
) = constants(13)
COLUMNS = FACTS + 1

_TERMS_A_BUCKET = 2
_MAPPED_BYTES = 2**16
_NOTHING = np.empty(0, np.int64)


class Header(NamedTuple):
    rows: int
    indexed: int
    """The rows that have a code."""
    codes: int
    head_bytes: int
    code_bytes: int
    packed_bytes: int
    facts: int
    fact_bytes: int
    name_bytes: int

    def sections(self) -> list[int]:
        """Where each section starts, and the buffer's length."""
        sizes = size_in_blocks(self.codes, self.code_bytes), self.packed_bytes, self.facts * self.fact_bytes
        starts = [_on_a_line(_DESCRIPTIONS.stop)]
        for size in (*sizes, self.name_bytes):
            starts.append(starts[-1] + _on_a_line(size))
        return starts


_DESCRIPTIONS = slice(8 * len(Header._fields), 8 * (len(Header._fields) + 5 * FACTS))


class Layer:
    """`columns` describes the columns by their addresses, in the shape (1, COLUMNS, 5)."""

    __slots__ = ("buffer", "code_view", "codes", "columns", "facts", "header", "names", "sessions")

    def __init__(self, buffer: Bytes) -> None:
        self.buffer = buffer
        self.header = header = _header(buffer)
        codes, packed, facts, names, _ = header.sections()
        self.codes, self.facts = buffer[codes:packed], buffer[facts:][: header.facts * header.fact_bytes]
        address = buffer.ctypes.data
        self.columns: Ids = np.empty((1, COLUMNS, 5), np.int64)
        self.columns[0, :FACTS] = _descriptions(buffer)
        self.columns[0, :FACTS, ADDRESS] += address + packed
        self.columns[0, FACTS] = address + facts, header.fact_bytes, 0, 0, header.facts
        spoken = buffer[names : names + header.name_bytes].tobytes()
        self.names: dict[int, str] = dict(json.loads(spoken)) if spoken else {}
        self.code_view: Any = None  # what the codec made of `codes`, once they have been searched
        self.sessions: Ids | None = None  # what `timeline` made of `facts`, once it has been asked

    def column(self, which: int) -> Ids:
        return unpack(self.columns, 0, which)

    def keys(self) -> Ids:
        return self.column(KEYS) + np.arange(self.header.rows)

    def table(self) -> Table:
        """The inverse of `packed`."""
        header = self.header
        if header.fact_bytes:
            dictionary = self.facts.view(f"S{header.fact_bytes}")
            starts, entries, _ = _transposed(self.column(TERM_STARTS), self.column(POSTINGS), header.rows)
            code_counts = np.zeros(header.rows, np.int64)
        else:
            dictionary, starts, entries, code_starts = map(
                self.column, (TERMS, ROW_STARTS, ENTRIES, CODE_STARTS)
            )
            code_counts = code_starts[1:] - code_starts[:-1] + 1
        counts = starts[1:] - starts[:-1], code_counts
        return Table(
            np.array([self.keys(), *counts, *map(self.column, (TIME, TRAITS, WORDING))]),
            dictionary,
            entries,
            from_blocks(self.codes, header.codes, header.head_bytes, header.code_bytes),
            self.names,
        )


def packed(table: Table, head_bytes: int) -> Layer:
    """The layer of a table whose keys ascend."""
    dictionary, rows = table.dictionary, table.numbers.shape[1]
    starts, ramp = np.zeros((2, rows + 1), np.int64), np.arange(rows + 1)
    table.numbers[numbers.ENTRY_COUNT : numbers.CODE_COUNT + 1].cumsum(axis=1, out=starts[:, 1:])
    term_starts, postings, frequencies = _transposed(starts[0], table.entries, len(dictionary))
    columns = [table.numbers[numbers.KEY] - ramp[:-1], *table.numbers[numbers.TIME :], term_starts, postings]
    if dictionary.dtype.kind == "S":
        columns, facts = columns + [_NOTHING] * 6, dictionary
    else:
        count = 1 + len(dictionary) // _TERMS_A_BUCKET
        buckets = np.bincount(_bucket_of(dictionary, count) + 1, minlength=count + 1).cumsum()
        columns += [starts[0], starts[1] - ramp, table.entries, dictionary, frequencies, buckets]
        facts = _NOTHING
    descriptions, bits = pack(np.concatenate(columns), np.array(list(map(len, columns))))
    names = json.dumps(sorted(table.names.items())).encode() if table.names else b""
    indexed, (codes, code_bytes) = int(np.count_nonzero(table.numbers[numbers.CODE_COUNT])), table.codes.shape
    fact_bytes = facts.itemsize * (facts is dictionary)
    head_bytes = min(head_bytes, code_bytes)
    header = Header(
        rows, indexed, codes, head_bytes, code_bytes, bits.nbytes, len(facts), fact_bytes, len(names)
    )
    sections = header.sections()
    buffer = _zeros(sections[-1])
    buffer[: _DESCRIPTIONS.start].view(np.int64)[:] = header
    _descriptions(buffer)[:] = descriptions
    write_blocks(buffer[sections[0] : sections[1]], table.codes, head_bytes)
    for start, content in zip(sections[1:], (bits.data, facts.data, memoryview(names)), strict=False):
        buffer[start : start + content.nbytes] = np.frombuffer(content, np.uint8)
    return Layer(buffer)


def checked_layer(content: memoryview) -> Layer | None:
    """A layer from stored bytes, or None unless every kernel can safely read them."""
    buffer = _zeros(len(content))
    buffer[:] = content
    if len(buffer) < _DESCRIPTIONS.stop:
        return None
    header, described = _header(buffer), _descriptions(buffer).tolist()
    if (
        not 0 <= min(header) <= max(header) < 2**31
        or header.sections()[-1] != len(buffer)
        or not lie_within(described, header.packed_bytes)
    ):
        return None
    counts = [column[COUNT] for column in described]
    items = header.facts if header.fact_bytes else counts[TERMS]
    lengths = dict.fromkeys((KEYS, TIME, TRAITS, WORDING), header.rows) | {TERM_STARTS: items + 1}
    limits, totals = {POSTINGS: header.rows}, {TERM_STARTS: counts[POSTINGS]}
    if not header.fact_bytes:
        lengths |= {ROW_STARTS: header.rows + 1, CODE_STARTS: header.rows + 1, FREQUENCIES: items}
        limits |= {ENTRIES: items, BUCKETS: items + 1}
        totals |= {ROW_STARTS: counts[ENTRIES], CODE_STARTS: header.codes}
    if any(counts[which] != length for which, length in lengths.items()) or any(
        counts[which] and not 0 <= described[which][LOW] <= described[which][HIGH] < limit
        for which, limit in limits.items()
    ):
        return None
    try:
        layer = Layer(buffer)
    except (TypeError, ValueError):
        return None
    ascend = (
        _ascends(layer.columns, which, int(which == CODE_STARTS), total) for which, total in totals.items()
    )
    return layer if all(ascend) else None


def _bucket_of(term: Any, buckets: int) -> Any:
    return (term >> 32) * buckets >> (TERM_BITS - 32)


bucket_of = inlined(_bucket_of)


def _zeros(size: int) -> Bytes:
    """A large buffer is mapped. In the heap it would pin the holes that its making leaves around it."""
    if size < _MAPPED_BYTES:
        return aligned_zeros((size,), np.uint8)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)


def _header(buffer: Bytes) -> Header:
    return Header._make(buffer[: _DESCRIPTIONS.start].view(np.int64).tolist())


def _descriptions(buffer: Bytes) -> Ids:
    return buffer[_DESCRIPTIONS].view(np.int64).reshape(FACTS, 5)


def _on_a_line(size: int) -> int:
    return -(-size // 64) * 64


@kernel
def _transposed(starts: Ids, entries: Ids, count: int) -> tuple[Ids, Ids, Ids]:
    """From each run's entries, which are below `count`, to each entry's runs: a counting sort.

    Returns their starts, the runs, and how many distinct runs each has.
    """
    places, distinct, runs = np.zeros(count + 2, np.int64), np.zeros(count, np.int64), np.empty_like(entries)
    for entry in entries:
        places[np.uint64(entry + 2)] += 1
    for entry in range(count):
        places[entry + 2] += places[entry + 1]
    for run in range(len(starts) - 1):
        last = -1
        for at in range(starts[run], starts[run + 1]):
            entry = entries[np.uint64(at)]
            runs[np.uint64(places[np.uint64(entry + 1)])] = run
            places[np.uint64(entry + 1)] += 1
            distinct[np.uint64(entry)] += entry != last
            last = entry
    return places[:-1], runs, distinct


@kernel
def _ascends(columns: Ids, which: int, slope: int, total: int) -> bool:
    """Whether a column of starts runs from 0 to `total` without falling."""
    column, last, falls = column_of(columns, 0, which), 0, False
    for at in range(column[COUNT]):
        start = read(column, at) + slope * at
        falls, last = falls | (start < last), start
    return not falls and read(column, 0) == 0 and last == total
