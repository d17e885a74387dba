"""An inverted index over rows of terms, which FlyHash and BM25 share.

Rows are cut into segments of 32,768, so that a posting takes 16 bits and a segment's scores fit in cache.
Only the last segment is ever rebuilt, and only after 1,024 new rows; until then their owner scans those
rows directly. A segment lists its terms in order, each with the run of postings that belongs to it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Ids, written
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.locate import lower_bound

SEGMENT_ROWS = 1 << 15
_LOOSE_ROWS = 1024

Terms = NDArray[np.uint32]
# The rows from one to another: each row's start among the entries, and the entries' terms and counts.
RowReader = Callable[[int, int], tuple[Ids, Terms, Bytes]]


class Lists(NamedTuple):
    sealed_rows: int
    segment_starts: Ids  # into `terms`
    terms: Terms
    term_starts: Ids  # into `rows` and `counts`
    rows: NDArray[np.uint16]
    counts: Bytes  # empty where the reader gives none


class Postings:
    def __init__(self) -> None:
        self.lists = Lists(
            0,
            np.zeros(1, np.int64),
            np.zeros(0, np.uint32),
            np.zeros(1, np.int64),
            np.zeros(0, np.uint16),
            np.zeros(0, np.uint8),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.lists[1:])

    def catch_up(self, row_count: int, read: RowReader) -> None:
        if row_count - self.lists.sealed_rows >= _LOOSE_ROWS:
            row_count -= row_count % 16  # Scores are read in runs of 16 rows.
            for first in range(
                self.lists.sealed_rows // SEGMENT_ROWS * SEGMENT_ROWS, row_count, SEGMENT_ROWS
            ):
                self._seal(first, min(first + SEGMENT_ROWS, row_count), read)

    def _seal(self, first: int, stop: int, read: RowReader) -> None:
        terms, ends, rows, counts = _invert(*read(first, stop))
        lists, segment = self.lists, first // SEGMENT_ROWS
        term_at = lists.segment_starts[segment]
        entry_at = lists.term_starts[term_at]
        self.lists = Lists(
            stop,
            written(lists.segment_starts, segment + 1, np.array([term_at + len(terms)])),
            written(lists.terms, term_at, terms),
            written(lists.term_starts, term_at + 1, ends + entry_at),
            written(lists.rows, entry_at, rows),
            written(lists.counts, entry_at, counts) if len(counts) else lists.counts,
        )


@kernel
def _invert(starts: Ids, terms: Terms, counts: Bytes) -> tuple[Terms, Ids, NDArray[Any], Bytes]:
    """A counting sort of the entries by term."""
    vocabulary = 0
    for term in terms:
        vocabulary = max(vocabulary, signed(term) + 1)
    places = np.zeros(vocabulary, np.int64)
    for term in terms:
        places[term] += 1
    present, ends = np.empty(vocabulary, np.uint32), np.empty(vocabulary, np.int64)
    distinct = filled = 0
    for term in range(vocabulary):
        size = places[term]
        if size:
            places[term] = filled
            filled += size
            present[distinct], ends[distinct] = term, filled
            distinct += 1
    rows, sorted_counts = np.empty(len(terms), np.uint16), np.empty(len(counts), np.uint8)
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            rows[places[terms[entry]]] = row
            if len(counts):
                sorted_counts[places[terms[entry]]] = counts[entry]
            places[terms[entry]] += 1
    return present[:distinct], ends[:distinct], rows, sorted_counts


@inlined
def run_of(lists: Lists, segment: int, term: int) -> tuple[np.uint64, np.uint64]:
    """Where the term's postings in this segment start and stop."""
    stop = lists.segment_starts[segment + 1]
    at = lower_bound(lists.terms, term, lists.segment_starts[segment], stop)
    if at == stop or lists.terms[at] != term:
        return np.uint64(0), np.uint64(0)
    return np.uint64(lists.term_starts[at]), np.uint64(lists.term_starts[at + 1])
