"""Exact cosine on float32."""

import numpy as np

from flymem.arrays import Bytes, Floats, Ids, written
from flymem.codes.top_k import select_top
from flymem.retrievers.unit_vectors import UnitVectorRetriever

_SCORES_AT_ONCE = 1 << 24


class DenseRetriever(UnitVectorRetriever):
    _vectors: Floats = np.zeros((0, 0), np.float32)

    @property
    def nbytes(self) -> int:
        return self._vectors.nbytes + self._rows.nbytes

    @property
    def bytes_per_vector(self) -> float:
        return 4.0 * self._vectors.shape[1]

    def _append(self, entries: Floats) -> None:
        self._vectors = written(self._vectors, self._rows.count, entries) if self._dim else entries
        self._dim = entries.shape[1]

    def _keep(self, rows: Ids) -> None:
        self._vectors = self._vectors[rows]

    def _search(self, queries: Floats, mask: Bytes, best_ids: Ids, best_scores: Floats, threads: int) -> None:
        vectors = self._vectors[: self._rows.count]
        step = max(1, _SCORES_AT_ONCE // len(vectors))
        for start in range(0, len(queries), step):
            some = slice(start, start + step)
            select_top(queries[some] @ vectors.T, self._rows.ids, mask, best_ids[some], best_scores[some])
