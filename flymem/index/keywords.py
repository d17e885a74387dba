"""Kernels over a snapshot's terms: how common they are, which rows hold them, and BM25."""

import numpy as np

from flymem.arrays import Bytes, Floats, Ids
from flymem.index.layer import BUCKETS, ENTRIES, FREQUENCIES, KEYS, POSTINGS, ROW_STARTS, TERM_STARTS, TERMS
from flymem.index.rows import FIRST_ROW, PLACE, Columns, bucket_in, find, find_in, locate, run_of, value_of
from flymem.index.terms import LABELS, TERM_BITS
from flymem.kernels import top_k
from flymem.kernels.bm25 import gain, inverse_frequency, length_weight
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.locate import add_row, has_row
from flymem.kernels.packed import COUNT, Column, column_of, fetch, first_reaching, read

Words = tuple[Ids, Ids]
"""Where each of some memories' terms start, and the terms. A word that is repeated stands side by side."""

_MOST_SAMPLED = 1024
_SLOT_BITS, _COUNT_BITS = 14, 21
_COUNT_MASK = (1 << _COUNT_BITS) - 1
_MARGIN = np.float32(1.001)  # on a bound, for rounding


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
def frequencies_of(columns: Columns, terms: Ids, settled: int, remembered: Ids) -> Ids:
    """How many rows hold each term. `remembered` keeps the counts in the first `settled` segments.

    An entry is one word, with the count below the term's upper bits, so threads can share the table.
    """
    totals, missing, count = np.empty(len(terms), np.int64), np.empty(len(terms), np.int64), 0
    for at, term in enumerate(terms):
        entry = remembered[term & (len(remembered) - 1)]
        totals[at], missing[count] = entry & _COUNT_MASK, at
        count += entry >> _COUNT_BITS != term >> _SLOT_BITS
    wanted = np.empty(count, np.int64)
    for number in range(count):
        wanted[number] = terms[missing[number]]
    found = _look_up(columns[: settled + 1], wanted, np.empty((0, 0), np.int64))
    for number, term in enumerate(wanted):
        totals[missing[number]] = found[number]
        if settled and found[number] <= _COUNT_MASK:
            remembered[term & (len(remembered) - 1)] = term >> _SLOT_BITS << _COUNT_BITS | found[number]
    found = _look_up(columns[settled:], terms, np.empty((0, 0), np.int64))
    for at in range(len(terms)):
        totals[at] += found[at]
    return totals


def nothing_remembered(settled: int) -> Ids:
    return np.full(1 << _SLOT_BITS if settled else 1, -1, np.int64)


@kernel
def _look_up(columns: Columns, terms: Ids, places: Ids) -> Ids:
    """How many rows hold each term. If `places` has a row for each segment, it gets the terms' places there.

    A look-up's reads seldom hit the cache, so they are begun a segment before they are needed.
    """
    count, totals = len(columns) - 1, np.zeros(len(terms), np.int64)
    for segment in range(-1, count):
        buckets, dictionary = column_of(columns, segment + 1, BUCKETS), column_of(columns, segment + 1, TERMS)
        frequencies = column_of(columns, segment + 1, FREQUENCIES)
        for at in range(len(terms) if segment + 1 < count else 0):
            start = read(buckets, bucket_in(buckets, terms[at]))
            fetch(dictionary, start)
            fetch(dictionary, start + 4)
            fetch(frequencies, start)
        if segment < 0:
            continue
        buckets, dictionary = column_of(columns, segment, BUCKETS), column_of(columns, segment, TERMS)
        frequencies, starts = (
            column_of(columns, segment, FREQUENCIES),
            column_of(columns, segment, TERM_STARTS),
        )
        for at in range(len(terms)):
            place = find_in(buckets, dictionary, terms[at])
            totals[at] += read(frequencies, place) * (place >= 0)
            if len(places):
                places[segment, at] = place
                fetch(starts, place)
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
    """The best rows by BM25. One that holds none of the terms is not a result.

    A pass over the postings adds up only the terms' weights. With its length, that gives the score of a row
    that repeats none of them, and a bound for one that does. Few rows come near enough to need either.
    """
    count, most = len(columns) - 1, 0
    places, per_length = np.empty((count, len(terms)), np.int64), length_weight(mean_length)
    frequencies, weights = _look_up(columns, terms, places), np.empty(len(terms), np.float32)
    for at in range(len(terms)):
        weights[at] = inverse_frequency(frequencies[at], live)
    runs = np.zeros((count + 1, len(terms), 2), np.int64)
    for segment in range(count):
        most, starts = max(most, columns[segment, KEYS, COUNT]), column_of(columns, segment, TERM_STARTS)
        for at, place in enumerate(places[segment]):
            runs[segment, at, 0], runs[segment, at, 1] = (
                read(starts, place),
                read(starts, place + 1) * (place >= 0),
            )
    best, best_scores = np.empty(depth, np.int64), np.empty(depth, np.float32)
    sums, near, repeats_in = (
        np.zeros(most, np.float32),
        np.empty(most, np.int64),
        np.full(most, -1, np.int64),
    )
    most_gain = gain(_MARGIN, signed(1), np.float32(1), per_length)
    top_k.start(best, best_scores)
    for segment in range(count):
        postings, following = column_of(columns, segment, POSTINGS), column_of(columns, segment + 1, POSTINGS)
        bar, found = max(best_scores[0] / most_gain, np.float32(1e-30)), 0
        for at in range(len(terms)):
            fetch(following, runs[segment + 1, at, 0])
            weight, last = weights[at], -1
            for posting in range(runs[segment, at, 0], runs[segment, at, 1]):
                row = read(postings, posting)
                before = sums[np.uint64(row)]
                sums[np.uint64(row)] = before + weight
                if before + weight >= bar and before < bar:
                    near[np.uint64(found)], found = row, found + 1
                if row == last:
                    repeats_in[np.uint64(row)] = segment
                last = row
        first, starts = columns[segment, PLACE, FIRST_ROW], column_of(columns, segment, ROW_STARTS)
        for row in near[:found]:
            length = np.float32(read(starts, row + 1) - read(starts, row) - LABELS)
            score = gain(sums[np.uint64(row)], signed(1), length, per_length)
            if score * _MARGIN >= best_scores[0] and has_row(among, first + row):
                if repeats_in[row] == segment:
                    score = _score(postings, runs[segment], row, weights, length, per_length)
                top_k.offer(best, best_scores, first + row, score)
        for row in range(columns[segment, KEYS, COUNT]):
            sums[np.uint64(row)] = 0
    top_k.finish(best, best_scores)
    return best


@inlined
def _score(
    postings: Column, runs: Ids, row: int, weights: Floats, length: np.float32, per_length: np.float32
) -> np.float32:
    score = np.float32(0)
    for at in range(len(weights)):
        start = stop = first_reaching(postings, row, runs[at, 0], runs[at, 1], signed(0))
        while stop < runs[at, 1] and read(postings, stop) == row:
            stop += 1
        score += gain(weights[at], stop - start, length, per_length)
    return score
