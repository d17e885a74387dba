"""BM25 that takes adds and removals. Its scores depend only on the texts that it holds now."""

import sys
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flymem.arrays import Bytes, Floats, Ids, as_texts, with_room, written
from flymem.codes.postings import Postings, Terms
from flymem.retrievers import bm25_kernels
from flymem.retrievers.bm25_kernels import Documents
from flymem.retrievers.row_retriever import RowRetriever
from flymem.retrievers.tokens import tokenize

_TEXTS_AT_ONCE = 8192


class TermScores(NamedTuple):
    """BM25's ingredients, for each distinct term of a query and each of some ids."""

    idf: Floats
    counts: Floats
    lengths: Floats


class _Vocabulary(dict[str, int]):
    """Numbers a term when it is first looked up with `[]`."""

    held_bytes = 0

    def __missing__(self, term: str) -> int:
        number = self[term] = len(self)
        self.held_bytes += sys.getsizeof(term) + sys.getsizeof(number)
        return number


class BM25Retriever(RowRetriever):
    needs = "texts"

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._start_empty()

    def _start_empty(self) -> None:
        self._vocabulary = _Vocabulary()
        self._postings = Postings()
        self._count = self._total_length = 0
        self._documents = Documents(
            np.zeros(1, np.int64),
            np.zeros(0, np.uint32),
            np.zeros(0, np.uint8),
            np.zeros(0, np.float32),
            np.zeros(0, np.int32),
        )

    @property
    def nbytes(self) -> int:
        vocabulary = sys.getsizeof(self._vocabulary) + self._vocabulary.held_bytes
        documents = sum(array.nbytes for array in self._documents)
        return vocabulary + documents + self._postings.nbytes + self._rows.nbytes

    @property
    def mean_length(self) -> float:
        return self._total_length / self._rows.live if self._total_length else 1.0

    def score(self, text: str, ids: ArrayLike) -> Floats:
        """What a search with this one text would give these ids, and 0 where no term matches."""
        with self._lock:
            rows, terms = self._rows_of(ids), self._numbered(tokenize(text))
            return bm25_kernels.score_rows(self._documents, rows, terms, len(self), self.mean_length)

    def term_scores(self, text: str, ids: ArrayLike) -> TermScores:
        with self._lock:
            documents, rows = self._documents, self._rows_of(ids)
            terms = self._numbered(dict.fromkeys(tokenize(text)))
            idf = bm25_kernels.inverse_frequencies(documents.frequencies, terms, len(self))
            return TermScores(idf, bm25_kernels.term_counts(documents, rows, terms), documents.lengths[rows])

    def _numbered(self, terms: Iterable[str]) -> Ids:
        return np.array([self._vocabulary.get(term, -1) for term in terms], np.int64)

    def _entries(self, given: Iterable[str]) -> list[str]:
        return as_texts(given)

    def _append(self, entries: list[str]) -> None:
        tokenized = map(tokenize, entries)
        while texts := list(islice(tokenized, _TEXTS_AT_ONCE)):
            lengths = np.fromiter(map(len, texts), np.int64, len(texts))
            keys = np.fromiter(map(self._vocabulary.__getitem__, chain.from_iterable(texts)), np.int64)
            keys |= np.repeat(np.arange(len(texts)) << 32, lengths)
            keys.sort()
            self._write(*bm25_kernels.count_terms(keys, len(texts)), lengths.astype(np.float32))
        self._postings.catch_up(self._count, self._read)

    def _write(self, ends: Ids, terms: Terms, counts: Bytes, lengths: Floats) -> None:
        old, first = self._documents, self._count
        entry = old.starts[first]
        self._documents = Documents(
            written(old.starts, first + 1, ends + entry),
            written(old.terms, entry, terms),
            written(old.counts, entry, counts),
            written(old.lengths, first, lengths),
            with_room(old.frequencies, len(self._vocabulary)),
        )
        self._count += len(lengths)
        self._total_length += bm25_kernels.tally(self._documents, np.arange(first, self._count), 1)

    def _read(self, first: int, stop: int) -> tuple[Ids, Terms, Bytes]:
        starts = self._documents.starts[first : stop + 1]
        entries = slice(starts[0], starts[-1])
        return starts - starts[0], self._documents.terms[entries], self._documents.counts[entries]

    def _retire(self, rows: Ids) -> None:
        self._total_length += bm25_kernels.tally(self._documents, rows, -1)

    def _keep(self, rows: Ids) -> None:
        old, vocabulary = self._documents, self._vocabulary
        sizes = np.diff(old.starts[: self._count + 1])
        entries = np.flatnonzero(np.repeat(np.isin(np.arange(self._count), rows), sizes))
        self._start_empty()
        # Terms that are still in use keep their order, so each row's stay ascending.
        numbers = [self._vocabulary[term] if old.frequencies[at] else 0 for term, at in vocabulary.items()]
        terms = np.array(numbers, np.uint32)[old.terms[entries]]
        self._write(sizes[rows].cumsum(), terms, old.counts[entries], old.lengths[rows])
        self._postings.catch_up(self._count, self._read)

    def _search(
        self, queries: list[str], mask: Bytes, best_ids: Ids, best_scores: Floats, threads: int
    ) -> None:
        index = self._documents, self._postings.lists, self._count, len(self), self.mean_length
        for at, query in enumerate(queries):
            terms = self._numbered(tokenize(query))
            bm25_kernels.search(*index, terms, self._rows.ids, mask, best_ids[at], best_scores[at])
