"""A namespace at one moment. It never changes, so any number of threads can search it with no lock.

A row is a memory's place in the snapshot, and rows are in the order of keys. Each segment's rows start at a
multiple of 64, and both layers number them alike. A set of rows is a bitmap.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from flymem.arrays import Bytes, Floats, Ids
from flymem.codes import Codec
from flymem.index import keywords, rows
from flymem.index.layer import COLUMNS, ENTRIES, TIME, Layer
from flymem.index.rows import Columns
from flymem.index.terms import LABELS
from flymem.kernels.packed import COUNT
from flymem.text.speakers import Speakers
from flymem.threads import available_cores, workers

_NO_IDS = np.empty(0, np.int64)
_SETTLED_ROWS = 2000


class Snapshot:
    """One layer of all the segments."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers = [layer for layer in layers if layer.header.rows]
        self.columns: Columns = np.zeros((len(layers) + 1, COLUMNS + 1, 5), np.int64)
        sizes = np.array([layer.header[:3] for layer in layers], np.int64).reshape(-1, 3)
        if layers:
            self.columns[:-1, :COLUMNS] = np.concatenate([layer.columns for layer in layers])
        self.columns[1:, rows.PLACE, : rows.FIRST_CODE + 1] = (-(-sizes[:, ::2] // 64) * 64).cumsum(axis=0)
        _, self.indexed, self.code_count = sizes.sum(axis=0).tolist()
        self.nbytes = sum([layer.buffer.nbytes for layer in layers])
        self.sessions: Ids | None = None  # what `timeline` made of the layers, once it has been asked

    def no_rows(self) -> Bytes:
        return np.zeros(self.columns[-1, rows.PLACE, rows.FIRST_ROW] // 8, np.uint8)

    def bitmap_of(self, some: Ids) -> Bytes:
        bitmap, some = self.no_rows(), some[some >= 0]
        np.bitwise_or.at(bitmap, some >> 3, (1 << (some & 7)).astype(np.uint8))
        return bitmap

    def during(self, first: int, last: int) -> Bytes:
        """The rows whose time, which is a day in the search layer, is from `first` to `last`."""
        rows.mark_between(self.columns, TIME, first, last, bitmap := self.no_rows())
        return bitmap

    def keys_of(self, some: Ids) -> Ids:
        return rows.keys_of(self.columns, some)

    def rows_of(self, keys: Sequence[int]) -> Ids:
        """The row of each key, or -1."""
        return rows.rows_of(self.columns, np.array(keys, np.int64)) if keys else _NO_IDS


class SearchIndex(Snapshot):
    """The search layer. What it answers depends on its memories alone, and not on where segments begin.

    An `earlier` snapshot of the namespace lends what it has worked out of the segments that they share.
    """

    def __init__(self, layers: Sequence[Layer], codec: Codec, earlier: "SearchIndex | None" = None) -> None:
        super().__init__(layers)
        self.codec = codec
        for layer in self.layers:
            if layer.code_view is None:
                layer.code_view = codec.view(layer.codes, layer.header.codes)
        self.codes = codec.joined([layer.code_view for layer in self.layers])
        self.everything, self._all_codes = rows.indexed_rows(self.columns)
        words = int(self.columns[:, ENTRIES, COUNT].sum()) - LABELS * self.indexed
        self.mean_length = words / self.indexed if words > 0 and self.indexed else 1.0
        before, now = set(earlier.layers if earlier else ()), set(self.layers)
        changes = Counter(name for layer in now - before for name in layer.names.values())
        changes.subtract(name for layer in before - now for name in layer.names.values())
        self.speakers: Speakers = (earlier.speakers if earlier else Speakers()).changed(changes)
        # New memories change only the small segments at the end, so counts in the others are kept for long.
        large = [at for at, layer in enumerate(self.layers, 1) if layer.header.rows >= _SETTLED_ROWS]
        self._settled: list[Layer] = self.layers[: max(large, default=0)]
        same = earlier is not None and earlier._settled == self._settled
        self._remembered: Ids = (
            earlier._remembered if earlier and same else keywords.nothing_remembered(len(self._settled))
        )
        self.nbytes += self.codes.nbytes + self._remembered.nbytes
        self._cores = available_cores()

    def __len__(self) -> int:
        return int(self.indexed)

    def indexed_among(self, some: Ids) -> Ids:
        """Those of these rows, or -1, that have a code."""
        if len(some):
            some = some[some >= 0]
            some = some[self.everything[some >> 3] >> (some & 7) & 1 > 0]
        return some

    def frequencies(self, terms: Ids) -> Ids:
        """How many memories hold each term."""
        return keywords.frequencies_of(self.columns, terms, len(self._settled), self._remembered)

    def holding(self, terms: Ids) -> Bytes:
        """The rows that hold any of the terms."""
        keywords.mark_holding(self.columns, terms, bitmap := self.no_rows())
        return bitmap

    def matching(self, terms: Ids, depth: int, among: Bytes | None) -> Ids:
        """The best rows by BM25, padded with -1."""
        among = self.everything if among is None else among
        return keywords.best_rows(self.columns, terms, len(self), self.mean_length, among, depth)

    def nearest(self, vector: Floats, depth: int, among: Bytes | None) -> Ids:
        """The nearest rows, padded with -1, however many of the nearest codes one of them has."""
        allowed = self._all_codes if among is None else rows.codes_among(self.columns, among)
        wanted = depth if self.code_count == self.indexed else 2 * depth
        while True:
            codes, scores = np.empty((1, wanted), np.int64), np.empty((1, wanted), np.float32)
            self.codes.search(vector[None], _NO_IDS, allowed, codes, scores, workers.share_of(self._cores))
            found = rows.owners_of(self.columns, codes[0], depth)
            if found[-1] >= 0 or codes[0, -1] < 0:
                return found
            wanted *= 4


def rows_in(bitmap: Bytes) -> Ids:
    return np.flatnonzero(np.unpackbits(bitmap, bitorder="little").view(bool))


def count_in(bitmap: Bytes) -> int:
    return int(np.bitwise_count(bitmap.view(np.uint64)).sum())
