"""Kernels over a snapshot's terms: how common they are, which rows hold them, and BM25."""

import numpy as np

from flymem.arrays import Bytes, Ids
from flymem.index.layer import BUCKETS, ENTRIES, FREQUENCIES, KEYS, POSTINGS, ROW_STARTS, TERM_STARTS, TERMS
from flymem.index.rows import FIRST_ROW, PLACE, Columns, bucket_in, find, locate, run_of, value_of
from flymem.index.terms import LABELS, TERM_BITS
from flymem.kernels import top_k
from flymem.kernels.bm25 import gain, inverse_frequency, length_weight
from flymem.kernels.jit import inlined, kernel
from flymem.kernels.locate import add_row, has_row
from flymem.kernels.packed import COUNT, column_of, fetch, read

Words = tuple[Ids, Ids]
"""Where each of some memories' terms start, and the terms. A word that is repeated stands side by side."""

_MOST_SAMPLED = 1024


@kernel
def words_of(columns: Columns, rows: Ids) -> Words:
    starts = np.zeros(len(rows) + 1, np.int64)
    for at in range(len(rows)):
        segment, row = locate(columns, rows[at], FIRST_ROW)
        start, stop = run_of(columns, segment, ROW_STARTS, row)
        starts[at + 1] = starts[at] + max(stop - start - LABELS, 0)
    terms = np.empty(starts[-1], np.int64)
    for at in range(len(rows)):
        segment, row = locate(columns, rows[at], FIRST_ROW)
        entries, dictionary = column_of(columns, segment, ENTRIES), column_of(columns, segment, TERMS)
        shift = value_of(columns, segment, ROW_STARTS, row) + LABELS - starts[at]
        for place in range(starts[at], starts[at + 1]):
            terms[np.uint64(place)] = read(dictionary, read(entries, place + shift))
    return starts, terms


@kernel
def distinct_words(words: Words, some: Ids) -> Words:
    """Each term of some of the memories once. Of a very long text, only those with the lowest hashes."""
    starts, terms = words
    kept_starts, count = np.zeros(len(some) + 1, np.int64), 0
    for at in some:
        count += starts[at + 1] - starts[at]
    kept, count = np.empty(count, np.int64), 0
    for number, at in enumerate(some):
        bar = ((1 << TERM_BITS) // max(starts[at + 1] - starts[at], _MOST_SAMPLED)) * _MOST_SAMPLED
        for place in range(starts[at], starts[at + 1]):
            kept[count] = terms[place]
            count += terms[place] < bar and (place == starts[at] or terms[place] != terms[place - 1])
        kept_starts[number + 1] = count
    return kept_starts, kept[:count]


@kernel
def frequencies_of(columns: Columns, terms: Ids, places: Ids) -> Ids:
    """How many rows hold each term. If `places` has a row for each segment, it gets the terms' places there.

    A look-up is three reads that each wait for the last and seldom hit the cache, so each kind is begun for all
    terms, a segment before it is needed.
    """
    count = len(columns) - 1
    totals = np.zeros(len(terms), np.int64)
    for step in range(count + 2):
        for term in terms[: len(terms) if step < count else 0]:
            fetch(column_of(columns, step, BUCKETS), bucket_in(columns, step, term))
        for term in terms[: len(terms) if 1 <= step <= count else 0]:
            start = value_of(columns, step - 1, BUCKETS, bucket_in(columns, step - 1, term))
            fetch(column_of(columns, step - 1, TERMS), start)
            fetch(column_of(columns, step - 1, FREQUENCIES), start)
        for at in range(len(terms) if step >= 2 else 0):
            place = find(columns, step - 2, terms[at])
            if len(places):
                places[step - 2, at] = place
            totals[at] += value_of(columns, step - 2, FREQUENCIES, place) * (place >= 0)
    return totals


@inlined
def mark_postings(columns: Columns, segment: int, first: int, stop: int, bitmap: Bytes) -> None:
    """Add the rows that hold the items of a segment's dictionary from `first` up to `stop`."""
    postings, starts = column_of(columns, segment, POSTINGS), column_of(columns, segment, TERM_STARTS)
    first_row = columns[segment, PLACE, FIRST_ROW]
    for posting in range(read(starts, first), read(starts, stop)):
        add_row(bitmap, first_row + read(postings, posting))


@kernel
def mark_holding(columns: Columns, terms: Ids, bitmap: Bytes) -> None:
    for segment in range(len(columns) - 1):
        for term in terms:
            place = find(columns, segment, term)
            if place >= 0:
                mark_postings(columns, segment, place, place + 1, bitmap)


@kernel
def best_rows(columns: Columns, terms: Ids, live: int, mean_length: float, among: Bytes, depth: int) -> Ids:
    """The best rows by BM25. One that holds none of the terms is not a result."""
    places = np.empty((len(columns) - 1, len(terms)), np.int64)
    frequencies = frequencies_of(columns, terms, places)
    best, best_scores, most = np.empty(depth, np.int64), np.empty(depth, np.float32), 0
    for segment in range(len(places)):
        most = max(most, columns[segment, KEYS, COUNT])
    scores, scored = np.zeros(most, np.float32), np.empty(most + 1, np.int64)
    weights, per_length = np.empty(len(frequencies), np.float32), length_weight(mean_length)
    for at in range(len(weights)):
        weights[at] = inverse_frequency(frequencies[at], live)
    top_k.start(best, best_scores)
    for segment in range(len(places)):
        postings, starts = column_of(columns, segment, POSTINGS), column_of(columns, segment, ROW_STARTS)
        first, count = columns[segment, PLACE, FIRST_ROW], 0
        for at in range(len(weights)):
            if places[segment, at] < 0:
                continue
            start, stop = run_of(columns, segment, TERM_STARTS, places[segment, at])
            following, times = read(postings, start), 0
            for posting in range(start + 1, stop + 1):
                row, following, times = following, read(postings, posting), times + 1
                if following != row or posting == stop:
                    length = np.float32(read(starts, row + 1) - read(starts, row) - LABELS)
                    scored[np.uint64(count)], count = row, min(count + (scores[np.uint64(row)] == 0), most)
                    scores[np.uint64(row)] += gain(weights[at], times, length, per_length)
                    times = 0
        for row in scored[:count]:
            if scores[np.uint64(row)] >= best_scores[0] and has_row(among, first + row):
                top_k.offer(best, best_scores, first + row, scores[row])
            scores[np.uint64(row)] = 0
    top_k.finish(best, best_scores)
    return best
