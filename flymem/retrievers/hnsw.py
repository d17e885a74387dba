"""hnswlib's graph."""

from typing import Any

import numpy as np

from flymem.arrays import Bytes, Floats, Ids, State
from flymem.extras import require
from flymem.kernels.top_k import best_of
from flymem.retrievers.base import SPARE_FOR_TIES, Results
from flymem.retrievers.dense import exact_top
from flymem.retrievers.unit_vectors import UnitVectorRetriever

_LINKS = 16
_BUILD_BREADTH = 200
_SEARCH_BREADTH = 64
_FEW_ROWS = 256  # A graph walk that may keep only this few would visit nearly every node.
_BYTES_BESIDE_A_NODE = 84  # hnswlib's mutex, level and link pointer, and its entry in the table of labels.


class HnswRetriever(UnitVectorRetriever):
    seeded = True
    _reads_every_row = False

    def __init__(self, seed: int, threads: int) -> None:
        super().__init__(threads)
        require("hnswlib", "baselines")
        self._seed = seed
        self._graph: Any = None

    @property
    def nbytes(self) -> int:
        if self._graph is None:
            return 0
        slots, used = self._graph.max_elements, self._graph.element_count
        spare = (slots - used) * (4 * self._graph.dim + 8 * _LINKS + 12)
        return int(self._graph.index_file_size() + spare + slots * _BYTES_BESIDE_A_NODE + self._rows.nbytes)

    def _append(self, entries: Floats) -> None:
        if self._graph is None:
            self._dim = entries.shape[1]
            self._graph = require("hnswlib", "baselines").Index("ip", self._dim)
            self._graph.init_index(len(entries), _LINKS, _BUILD_BREADTH, random_seed=self._seed)
        first, room = self._graph.element_count, self._graph.max_elements
        if first + len(entries) > room:
            self._graph.resize_index(max(first + len(entries), room + room // 8))
        self._graph.add_items(entries, np.arange(first, first + len(entries)), num_threads=self._threads)

    def _retire(self, rows: Ids) -> None:
        for row in rows.tolist():
            self._graph.mark_deleted(row)

    def _keep(self, rows: Ids) -> None:
        graph, self._graph = self._graph, None
        if len(rows):
            self._append(graph.get_items(rows))

    def _search(self, queries: Floats, mask: Bytes, best: Results, threads: int, effort: float) -> None:
        k, filtered = best.ids.shape[1], mask is not self._rows.alive
        allowed = int(np.bitwise_count(mask).sum()) if filtered else len(self)
        # hnswlib walks as broadly as it is asked for results. Its own setting would be shared by all threads.
        breadth = max(k + SPARE_FOR_TIES, int(min(_SEARCH_BREADTH * effort, allowed)))
        if allowed > max(_FEW_ROWS, 2 * breadth, len(self) // 50):
            bits = mask.tobytes() if filtered else b""
            keep = (lambda row: bits[row >> 3] >> (row & 7) & 1) if filtered else None
            try:
                rows, distances = self._graph.knn_query(queries, breadth, num_threads=1, filter=keep)
            except RuntimeError:  # hnswlib raises where its walk reaches fewer than k.
                pass
            else:
                nearest = np.s_[:, : k + SPARE_FOR_TIES]
                best.ids[:], best.scores[:] = best_of(
                    self._rows.ids[rows[nearest]], 1 - distances[nearest], k
                )
                return
        self._compare_all(queries, self._rows.rows_in(mask), *best)

    def _state(self) -> State:
        graph = None if self._graph is None else self._graph.__getstate__()[0]
        return {"method": "hnsw", "seed": self._seed, "dim": self._dim, "graph": graph}

    def _restore(self, state: State) -> None:
        self._dim = state["dim"]
        if state["graph"] is not None:
            self._graph = require("hnswlib", "baselines").Index(state["graph"])
        if self._rows.count != (0 if self._graph is None else self._graph.element_count):
            raise ValueError("its ids and its graph differ in number")

    def _compare_all(self, queries: Floats, rows: Ids, best_ids: Ids, best_scores: Floats) -> None:
        vectors = self._graph.get_items(rows).reshape(len(rows), queries.shape[1]).astype(np.float32)
        everything = np.full(len(rows) // 8 + 1, 255, np.uint8)
        exact_top(queries, vectors, self._rows.ids[rows], everything, best_ids, best_scores)
