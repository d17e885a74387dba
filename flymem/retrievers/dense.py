"""Exact cosine on float32."""

import numpy as np

from flymem.arrays import Bytes, Floats, Ids, State, saved_array, written
from flymem.kernels import top_k
from flymem.kernels.jit import kernel
from flymem.kernels.locate import has_row
from flymem.retrievers.base import Results
from flymem.retrievers.unit_vectors import UnitVectorRetriever

_SCORES_AT_ONCE = 1 << 24
_ROUNDING = 1e-5


class DenseRetriever(UnitVectorRetriever):
    _vectors: Floats = np.zeros((0, 0), np.float32)

    @property
    def nbytes(self) -> int:
        return self._vectors.nbytes + self._rows.nbytes

    @property
    def bytes_per_vector(self) -> float:
        return 4.0 * (self._dim or 0)

    def _append(self, entries: Floats) -> None:
        self._vectors = written(self._vectors, self._rows.count, entries) if self._dim else entries
        self._dim = entries.shape[1]

    def _keep(self, rows: Ids) -> None:
        self._vectors = self._vectors[rows]

    def _search(self, queries: Floats, mask: Bytes, best: Results, threads: int, effort: float) -> None:
        exact_top(queries, self._vectors[: self._rows.count], self._rows.ids, mask, *best)

    def _state(self) -> State:
        return {"method": "dense", "vectors": self._vectors[: self._rows.count]}

    def _restore(self, state: State) -> None:
        self._vectors = saved_array(state, "vectors", np.float32, self._rows.count, None)
        self._dim = self._vectors.shape[1] or None


def exact_top(
    queries: Floats, vectors: Floats, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats
) -> None:
    """For each query, the best of the vectors that `mask` allows."""
    step = max(1, _SCORES_AT_ONCE // max(len(vectors), 1))
    for start in range(0, len(queries), step):
        some = slice(start, start + step)
        _select(
            queries[some] @ vectors.T, queries[some], vectors, ids, mask, best_ids[some], best_scores[some]
        )


@kernel
def _select(
    products: Floats,
    queries: Floats,
    vectors: Floats,
    ids: Ids,
    mask: Bytes,
    best_ids: Ids,
    best_scores: Floats,
) -> None:
    """BLAS rounds equal vectors differently by place, which would hide ties, so contenders are redone."""
    for query in range(len(queries)):
        scores, top_ids, top_scores = products[query], best_ids[query], best_scores[query]
        top_k.start(top_ids, top_scores)
        top_k.offer_rows(top_ids, top_scores, scores, 0, len(vectors), ids, mask, -np.inf)
        bar = top_scores[0] - _ROUNDING
        top_k.start(top_ids, top_scores)
        for row in range(len(vectors)):
            if scores[row] >= bar and has_row(mask, row):
                product = 0.0
                for at in range(vectors.shape[1]):
                    product += queries[query, at] * vectors[row, at]
                top_k.offer(top_ids, top_scores, ids[row], np.float32(product))
        top_k.finish(top_ids, top_scores)
