"""faiss's RaBitQ fast scan behind a random rotation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from flymem.arrays import Bytes, Floats, Ids, State, saved_array
from flymem.errors import InputError
from flymem.extras import require
from flymem.kernels.top_k import best_of
from flymem.retrievers.base import SPARE_FOR_TIES, Results
from flymem.retrievers.unit_vectors import UnitVectorRetriever

_FEWEST_FOR_A_CENTRE = 16
_WORTH_THREADS = 4096


class RabitqRetriever(UnitVectorRetriever):
    """Its centre is the mean of the first batch, or zero if that is too small to tell."""

    seeded = True

    def __init__(self, bits: int, seed: int, threads: int) -> None:
        super().__init__(threads)
        if not 1 <= bits <= 9:
            raise InputError(f"rabitq-N takes an N from 1 to 9, not {bits}")
        require("faiss", "baselines")
        self._bits, self._seed = bits, seed
        self._index: Any = None

    @property
    def _scan(self) -> Any:
        return require("faiss", "baselines").downcast_index(self._index.index)

    @property
    def nbytes(self) -> int:
        return self.fixed_bytes + self._rows.nbytes + (self._scan.codes.size() if self._dim else 0)

    @property
    def fixed_bytes(self) -> int:
        return 4 * self._dim * (self._dim + 1) if self._dim else 0

    @property
    def bytes_per_vector(self) -> float:
        return float(self._scan.code_size) if self._dim else 0.0

    def _append(self, entries: Floats) -> None:
        with _faiss_on(self._threads if len(entries) >= _WORTH_THREADS else 1) as faiss:
            if self._dim is None:
                dim = entries.shape[1]
                self._index = faiss.index_factory(dim, f"RR,RaBitQfs{self._bits}", faiss.METRIC_INNER_PRODUCT)
                faiss.downcast_VectorTransform(self._index.chain.at(0)).init(self._seed)
                self._index.train(entries if len(entries) >= _FEWEST_FOR_A_CENTRE else entries * 0)
                self._dim = dim
            self._index.add(entries)

    def _keep(self, rows: Ids) -> None:
        if self._dim:
            self._index.remove_ids(np.setdiff1d(np.arange(self._index.ntotal), rows))

    def _search(self, queries: Floats, mask: Bytes, best: Results, threads: int, effort: float) -> None:
        k = best.ids.shape[1]
        with _faiss_on(1) as faiss:
            whole = mask is self._rows.alive and len(self) == self._rows.count
            selector = None if whole else faiss.IDSelectorBitmap(mask)
            scores, rows = self._index.search(
                queries, k + SPARE_FOR_TIES, params=faiss.SearchParameters(sel=selector)
            )
        # faiss scores equal codes a rounding error apart, by their place in a block.
        found, scores = rows >= 0, scores.clip(-9, 9).round(5)
        ids = np.where(found, self._rows.ids[rows], -1)
        best.ids[:], best.scores[:] = best_of(ids, np.where(found, scores, np.float32(-np.inf)), k)

    def _state(self) -> State:
        index = require("faiss", "baselines").serialize_index(self._index) if self._dim else None
        return {"method": f"rabitq-{self._bits}", "seed": self._seed, "index": index}

    def _restore(self, state: State) -> None:
        if state["index"] is not None:
            saved = saved_array(state, "index", np.uint8, None)
            self._index = require("faiss", "baselines").deserialize_index(saved)
            self._dim = self._index.d
        if self._rows.count != (self._index.ntotal if self._dim else 0):
            raise ValueError("its ids and its codes differ in number")


@contextmanager
def _faiss_on(threads: int) -> Iterator[Any]:
    """OpenMP's thread count belongs to the calling thread, and is put back for the host program."""
    faiss = require("faiss", "baselines")
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(threads)
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(before)
