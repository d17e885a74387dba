"""A retriever over one fixed code."""

import numpy as np
from numpy.typing import ArrayLike

from flymem.arrays import Bytes, Floats, Ids, State, as_matrix, row_lengths, shaped
from flymem.codes import Codec
from flymem.codes.base import CodeIndex
from flymem.errors import InputError
from flymem.retrievers.base import Results
from flymem.retrievers.row_retriever import RowRetriever
from flymem.threads import in_parallel, split

_VECTORS_WORTH_A_THREAD = 2048


class CodeRetriever(RowRetriever):
    """Scores estimate the cosine, and depend only on the code and the query."""

    seeded = True

    def __init__(self, codec: Codec, threads: int | None = None) -> None:
        super().__init__(threads)
        self.codec = codec
        self._index = self._new_index()

    def _new_index(self) -> CodeIndex:
        return self.codec.new_index()

    @property
    def nbytes(self) -> int:
        return self.codec.nbytes + self._index.nbytes + self._rows.nbytes

    @property
    def fixed_bytes(self) -> int:
        return self.codec.nbytes

    @property
    def bytes_per_vector(self) -> float:
        return self.codec.code_bytes + self._index.lookup_bytes / max(len(self), 1)

    def add_codes(self, ids: ArrayLike, codes: Bytes) -> None:
        """Add what `codec.pack` made earlier."""
        self._add(ids, self.codec.checked_codes(codes))

    def entries(self) -> tuple[Ids, Bytes]:
        """The ids that it holds, and their codes."""
        with self._lock:
            rows = self._rows.rows_in(self._rows.alive)
            return self._rows.ids[rows], self._index.codes(rows)

    def score(self, vector: ArrayLike, ids: ArrayLike) -> Floats:
        """What a search with this one vector would give these ids."""
        query = as_matrix(np.asarray(vector).reshape(1, -1), self.codec.dim)
        with self._lock:
            scores: Floats = self._index.scores(query, self.rows_of(ids))[0]
        return scores

    def _entries(self, given: ArrayLike) -> Bytes:
        vectors = shaped(given, self.codec.dim)
        parts = min(self._threads, len(vectors) // _VECTORS_WORTH_A_THREAD)
        if parts <= 1:
            return self.codec.pack(vectors)
        try:
            packed = in_parallel(lambda some: self.codec.pack(vectors[some]), split(len(vectors), parts))
        except InputError:
            row_lengths(vectors)  # Names the row by its place in the whole batch.
            raise
        return np.concatenate(packed)

    def _queries(self, given: ArrayLike) -> Floats:
        queries = as_matrix(given, self.codec.dim)
        if len(queries) > 1 or not self._rows.live:  # The kernel that reads a single query checks it too.
            row_lengths(queries)
        return queries

    def _append(self, entries: Bytes) -> None:
        self._index.append(entries)

    def _keep(self, rows: Ids) -> None:
        index = self._new_index()
        index.append(self._index.codes(rows))
        self._index = index

    def _search(self, queries: Floats, mask: Bytes, best: Results, threads: int, effort: float) -> None:
        self._index.search(queries, self._rows.ids, mask, best.ids, best.scores, threads)

    def _state(self) -> State:
        codec = {"name": self.codec.name, **self.codec.state()}
        return {"method": "one code", "codec": codec, **self._index.state()}

    def _restore(self, state: State) -> None:
        self._index.restore(state, self._rows.count)
