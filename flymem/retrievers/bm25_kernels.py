"""BM25 over rows of terms that can be added to and removed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats, Ids
from flymem.kernels import top_k
from flymem.kernels.bm25 import MOST_TIMES, gain, inverse_frequency, length_weight
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.locate import has_row
from flymem.kernels.postings import SEGMENT_ROWS, Lists, Terms, run_of

_ROWS_READ_FOR_A_POSTING = 16  # With fewer postings than this, revisiting them beats reading every row.


class Documents(NamedTuple):
    starts: Ids  # each row's first entry, and one past the last
    terms: Terms  # distinct and ascending within a row
    counts: Bytes  # up to MOST_TIMES
    lengths: Floats
    frequencies: NDArray[np.int32]  # how many live rows hold each term


@kernel
def count_terms(keys: Ids, rows: int) -> tuple[Ids, Terms, Bytes]:
    """From sorted `row << 32 | term` keys to each row's end, and its distinct terms with their counts."""
    ends, terms, counts = (
        np.zeros(rows, np.int64),
        np.empty(len(keys), np.uint32),
        np.zeros(len(keys), np.uint8),
    )
    filled = 0
    for at in range(len(keys)):
        if at == 0 or keys[at] != keys[at - 1]:
            terms[filled] = keys[at] & 0xFFFFFFFF
            filled += 1
            ends[keys[at] >> 32] = filled
        counts[filled - 1] = min(counts[filled - 1] + 1, MOST_TIMES)
    for row in range(1, rows):
        ends[row] = max(ends[row], ends[row - 1])
    return ends, terms[:filled], counts[:filled]


@kernel
def tally(documents: Documents, rows: Ids, change: int) -> int:
    """Count the rows' terms in or out of the frequencies, and return the change in total length."""
    length = 0
    for row in rows:
        length += signed(documents.lengths[row])
        for entry in range(documents.starts[row], documents.starts[row + 1]):
            documents.frequencies[documents.terms[entry]] += change
    return change * length


@kernel
def _inverse_frequencies(frequencies: NDArray[np.int32], terms: Ids, live: int) -> Floats:
    """A term of -1 is in no row."""
    weights = np.empty(len(terms), np.float32)
    for at in range(len(terms)):
        weights[at] = inverse_frequency(frequencies[terms[at]] if terms[at] >= 0 else 0, live)
    return weights


@inlined
def _count_in(documents: Documents, row: int, term: int) -> int:
    at, size = documents.starts[row], documents.starts[row + 1] - documents.starts[row]
    while size > 1:
        half = size >> 1
        at += half if documents.terms[np.uint64(at + half)] <= term else 0
        size -= half
    return int(documents.counts[at]) if size and documents.terms[at] == term else 0


@inlined
def _sieve(terms: Ids, sieve: Bytes) -> None:
    for at in range(len(sieve)):
        sieve[at] = 0
    for term in terms:
        sieve[term & 1023] |= term >= 0


@inlined
def _may_match(documents: Documents, row: int, sieve: Bytes) -> bool:
    suspect = 0
    for entry in range(np.uint64(documents.starts[row]), np.uint64(documents.starts[row + 1])):
        suspect |= sieve[documents.terms[entry] & np.uint32(1023)]
    return suspect != 0


@inlined
def _score(
    documents: Documents, row: int, terms: Ids, weights: Floats, sieve: Bytes, per_length: np.float32
) -> np.float32:
    """Adds in the query's order, as the postings do, so that both ways give the very same float."""
    score = np.float32(0)
    for at in range(len(terms) if _may_match(documents, row, sieve) else 0):
        count = _count_in(documents, row, terms[at])
        if count:
            score += gain(weights[at], count, documents.lengths[row], per_length)
    return score


@kernel
def score_rows(documents: Documents, rows: Ids, terms: Ids, live: int, mean_length: float) -> Floats:
    weights, per_length = _inverse_frequencies(documents.frequencies, terms, live), length_weight(mean_length)
    scores, sieve = np.empty(len(rows), np.float32), np.empty(1024, np.uint8)
    _sieve(terms, sieve)
    for at in range(len(rows)):
        scores[at] = _score(documents, rows[at], terms, weights, sieve, per_length)
    return scores


@kernel
def search(
    documents: Documents,
    lists: Lists,
    row_count: int,
    live: int,
    mean_length: float,
    terms: Ids,
    ids: Ids,
    mask: Bytes,
    best_ids: Ids,
    best_scores: Floats,
) -> None:
    """One query. A row that holds none of its terms is not a result."""
    weights, per_length = _inverse_frequencies(documents.frequencies, terms, live), length_weight(mean_length)
    scores = np.zeros(min(lists.sealed_rows, SEGMENT_ROWS), np.float32)
    runs = np.empty((len(terms), 2), np.uint64)
    top_k.start(best_ids, best_scores)
    for first in range(0, lists.sealed_rows, SEGMENT_ROWS):
        count, lengths = min(SEGMENT_ROWS, lists.sealed_rows - first), documents.lengths[first:]
        postings = 0
        for at in range(len(terms)):
            start, stop = run_of(lists, first // SEGMENT_ROWS, terms[at])
            runs[at, 0], runs[at, 1], postings = start, stop, postings + signed(stop - start)
            for posting in range(start, stop):
                hit = lists.rows[posting]
                scores[hit] += gain(weights[at], lists.counts[posting], lengths[hit], per_length)
        if postings * _ROWS_READ_FOR_A_POSTING > count:
            top_k.offer_rows(best_ids, best_scores, scores, first, count, ids, mask, 0.0)
            for row in range(count):
                scores[row] = 0
            continue
        for at in range(len(terms)):
            for posting in range(runs[at, 0], runs[at, 1]):
                hit = lists.rows[posting]
                if scores[hit] >= best_scores[0] and scores[hit] > 0 and has_row(mask, first + hit):
                    top_k.offer(best_ids, best_scores, ids[first + hit], scores[hit])
                scores[hit] = 0
    sieve = np.empty(1024, np.uint8)
    _sieve(terms, sieve)
    for row in range(lists.sealed_rows, row_count):
        if has_row(mask, row):
            score = _score(documents, row, terms, weights, sieve, per_length)
            if score > 0:
                top_k.offer(best_ids, best_scores, ids[row], score)
    top_k.finish(best_ids, best_scores)
