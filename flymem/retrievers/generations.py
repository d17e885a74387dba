"""`compact-N`, `flyhash-N` and `simhash-N`, set up by the vectors that arrive.

The first vectors give the dimension. A compact code also fits its anchors to them, and fits them anew
each time the index has grown fourfold. Old codes cannot be redone without their vectors, so they stay
with the anchors that they were made under, as a generation of their own.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flymem.arrays import as_ids, row_lengths, shaped
from flymem.codes import Codec, make_codec, parse_code
from flymem.codes.anchors import AnchorFitter, anchor_count
from flymem.codes.base import MAX_DIM, bounded
from flymem.codes.compact import Compact, rotation_for
from flymem.errors import InputError
from flymem.kernels.top_k import best_of
from flymem.retrievers.base import Results, Retriever, new_ids, nothing_found
from flymem.retrievers.coded import CodeRetriever
from flymem.retrievers.lock import SharedLock


class GenerationalRetriever(Retriever):
    seeded = True

    def __init__(self, code: str, seed: int, threads: int) -> None:
        self._code, self._seed, self._threads = code, seed, threads
        self._family, self._size = parse_code(code)
        self._generations: list[CodeRetriever] = []
        self._fitter: AnchorFitter | None = None
        self._lock = SharedLock()

    def __len__(self) -> int:
        return sum(map(len, self._generations))

    @property
    def nbytes(self) -> int:
        return sum(generation.nbytes for generation in self._generations) + self._fitter_bytes()

    @property
    def fixed_bytes(self) -> int:
        return sum(generation.fixed_bytes for generation in self._generations) + self._fitter_bytes()

    def _fitter_bytes(self) -> int:
        return self._fitter.nbytes if self._fitter else 0

    @property
    def bytes_per_vector(self) -> float:
        return self._generations[-1].bytes_per_vector if self._generations else 0.0

    def add(
        self, ids: ArrayLike, *, texts: Iterable[str] | None = None, vectors: ArrayLike | None = None
    ) -> None:
        with self._lock.exclusive():
            dim = self._generations[0].codec.dim if self._generations else None
            matrix = shaped(self._needed(texts, vectors), dim)
            checked = new_ids(ids, len(matrix))
            if not len(checked):
                return
            try:
                self._add(checked, matrix)
            except InputError:
                row_lengths(matrix)  # Names the row by its place in the batch, not in a sample of it.
                raise

    def _add(self, ids: NDArray[np.int64], vectors: NDArray[Any]) -> None:
        codec, fitter = self._next_codec(vectors)
        newest = self._generations[-1] if codec is None else CodeRetriever(codec, self._threads)
        newest.add(ids, vectors=vectors)
        older = [generation for generation in self._generations if generation is not newest]
        for generation in older:
            generation.remove(ids)
        self._generations, self._fitter = [*filter(len, older), newest], fitter

    def _next_codec(self, vectors: NDArray[Any]) -> tuple[Codec | None, AnchorFitter | None]:
        """A codec if these vectors start a generation, and the fitter as it will be once they are in."""
        dim = bounded(vectors.shape[1], "the vectors' dimension", MAX_DIM)
        if self._family != "compact":
            return None if self._generations else make_codec(self._code, dim, self._seed), None
        fitter = self._fitter or AnchorFitter.start(anchor_count(self._size, dim), dim, self._seed)
        fitted = fitter.after(vectors)
        if fitted.anchors is fitter.anchors:
            return None, fitted
        return Compact(self._size, fitted.anchors, rotation_for(dim, self._seed)), fitted

    def remove(self, ids: ArrayLike) -> None:
        checked = as_ids(ids)
        with self._lock.exclusive():
            for generation in self._generations:
                generation.remove(checked)
            self._generations[:-1] = filter(len, self._generations[:-1])
            if not len(self):
                self._fitter = None  # What comes next may be nothing like what has gone.

    def search(
        self,
        *,
        texts: Iterable[str] | None = None,
        vectors: ArrayLike | None = None,
        k: int = 10,
        allowed: ArrayLike | None = None,
    ) -> Results:
        with self._lock:
            found = [
                generation.search(vectors=vectors, k=k, allowed=allowed) for generation in self._generations
            ]
        if len(found) == 1:
            return found[0]
        if not found:
            return nothing_found(len(row_lengths(shaped(self._needed(texts, vectors)))), k)
        return Results(
            *best_of(np.hstack([one.ids for one in found]), np.hstack([one.scores for one in found]), k)
        )
