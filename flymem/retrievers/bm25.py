"""BM25 that takes adds and removals. Its scores depend only on the texts that it holds now."""

import sys
from collections.abc import Iterable
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from flymem.arrays import Bytes, Floats, Ids, State, as_texts, saved_array, saved_starts, with_room, written
from flymem.kernels.postings import Postings, Terms
from flymem.retrievers import bm25_kernels
from flymem.retrievers.base import Results
from flymem.retrievers.bm25_kernels import Documents
from flymem.retrievers.row_retriever import RowRetriever
from flymem.text.tokens import tokenize

_TEXTS_AT_ONCE = 8192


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
        self.documents = Documents(
            np.zeros(1, np.int64),
            np.zeros(0, np.uint32),
            np.zeros(0, np.uint8),
            np.zeros(0, np.float32),
            np.zeros(0, np.int32),
        )

    @property
    def nbytes(self) -> int:
        vocabulary = sys.getsizeof(self._vocabulary) + self._vocabulary.held_bytes
        documents = sum(array.nbytes for array in self.documents)
        return vocabulary + documents + self._postings.nbytes + self._rows.nbytes

    @property
    def mean_length(self) -> float:
        return self._total_length / self._rows.live if self._total_length else 1.0

    def score(self, text: str, ids: ArrayLike) -> Floats:
        """What a search with this one text would give these ids, and 0 where no term matches."""
        with self._lock:
            rows, terms = self.rows_of(ids), self.numbered(tokenize(text))
            return bm25_kernels.score_rows(self.documents, rows, terms, len(self), self.mean_length)

    def numbered(self, terms: Iterable[str]) -> Ids:
        """The terms' numbers in `documents`, until the next change. One that was never added is -1."""
        return np.array([self._vocabulary.get(term, -1) for term in terms], np.int64)

    def _queries(self, given: Iterable[str]) -> list[list[str]]:
        return list(map(tokenize, as_texts(given)))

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
        old, first = self.documents, self._count
        entry = old.starts[first]
        self.documents = Documents(
            written(old.starts, first + 1, ends + entry),
            written(old.terms, entry, terms),
            written(old.counts, entry, counts),
            written(old.lengths, first, lengths),
            with_room(old.frequencies, len(self._vocabulary)),
        )
        self._count += len(lengths)
        self._total_length += bm25_kernels.tally(self.documents, np.arange(first, self._count), 1)

    def _read(self, first: int, stop: int) -> tuple[Ids, Terms, Bytes]:
        starts = self.documents.starts[first : stop + 1]
        entries = slice(starts[0], starts[-1])
        return starts - starts[0], self.documents.terms[entries], self.documents.counts[entries]

    def _retire(self, rows: Ids) -> None:
        self._total_length += bm25_kernels.tally(self.documents, rows, -1)

    def _keep(self, rows: Ids) -> None:
        old, vocabulary = self.documents, self._vocabulary
        sizes = np.diff(old.starts[: self._count + 1])
        entries = np.flatnonzero(np.repeat(np.isin(np.arange(self._count), rows), sizes))
        self._start_empty()
        # Terms that are still in use keep their order, so each row's stay ascending.
        numbers = [self._vocabulary[term] if old.frequencies[at] else 0 for term, at in vocabulary.items()]
        terms = np.array(numbers, np.uint32)[old.terms[entries]]
        self._write(sizes[rows].cumsum(), terms, old.counts[entries], old.lengths[rows])
        self._postings.catch_up(self._count, self._read)

    def _state(self) -> State:
        starts, terms, counts = self._read(0, self._count)
        entries = {"starts": starts, "terms": terms, "counts": counts}
        lengths = self.documents.lengths[: self._count]
        return {"method": "bm25", "vocabulary": list(self._vocabulary), "lengths": lengths, **entries}

    def _restore(self, state: State) -> None:
        for term in state["vocabulary"]:
            self._vocabulary[term]
        terms = saved_array(state, "terms", np.uint32, None, below=len(self._vocabulary))
        self._write(
            saved_starts(state, "starts", self._rows.count, len(terms))[1:],
            terms,
            saved_array(state, "counts", np.uint8, len(terms)),
            saved_array(state, "lengths", np.float32, self._rows.count, below=1 << 31),
        )
        self._retire(np.setdiff1d(np.arange(self._count), self._rows.rows_in(self._rows.alive), True))
        self._postings.catch_up(self._count, self._read)

    def _search(
        self, queries: list[list[str]], mask: Bytes, best: Results, threads: int, effort: float
    ) -> None:
        index = self.documents, self._postings.lists, self._count, len(self), self.mean_length
        for at, query in enumerate(queries):
            terms = self.numbered(query)
            bm25_kernels.search(*index, terms, self._rows.ids, mask, best.ids[at], best.scores[at])
