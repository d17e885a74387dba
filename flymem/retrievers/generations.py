"""The codes by name, set up by the vectors that arrive.

The first vectors give the dimension. A compact code also fits its anchors to them, and may fit them anew
each time the index has grown fourfold. Old codes would lose precision if they were redone without their
vectors, so they stay with their anchors, as a generation of their own. Each generation costs a search,
so one that has become a small part of the whole is redone after all.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flymem.arrays import State, as_ids, positive_number, row_lengths, saved_array, shaped
from flymem.codes import Codec, make_codec, parse_code
from flymem.codes.anchors import AnchorFitter, anchor_count
from flymem.codes.base import MAX_DIM, bounded
from flymem.codes.compact import Compact, rotation_for
from flymem.codes.partitioned_index import FEWEST_FOR_LISTS
from flymem.codes.registry import codec_from
from flymem.errors import InputError
from flymem.files import StrPath
from flymem.kernels.top_k import merge
from flymem.retrievers.base import Results, Retriever, new_ids, nothing_found
from flymem.retrievers.coded import CodeRetriever
from flymem.retrievers.file import write_state
from flymem.retrievers.lock import SharedLock
from flymem.retrievers.partitioned import PartitionedRetriever
from flymem.threads import split

_LEAST_GAIN = 0.02
_LEAST_GAIN_WITH_LISTS = 0.15  # A query reads far into a generation that holds none of its neighbours.
_RECODED_AT_ONCE = 4096
_FOLDED_AT = 16  # Generations are redone once they hold no more than one vector in this many.


class GenerationalRetriever(Retriever):
    seeded = True

    def __init__(self, method: str, seed: int, threads: int) -> None:
        self._method, self._seed, self._threads = method, seed, threads
        self._code = method.replace("partitioned", "compact")
        try:
            self._family, self._size, _ = parse_code(self._code)
        except InputError as error:
            raise InputError(str(error).replace("compact", method.split("-")[0], 1)) from None
        self._generation_type = CodeRetriever if self._code == method else PartitionedRetriever
        self._generations: list[CodeRetriever] = []  # Replaced, and never changed: see `search`.
        self._fitter: AnchorFitter | None = None
        self._lock = SharedLock()

    def __contains__(self, id_: object) -> bool:
        with self._lock:
            return any(id_ in generation for generation in self._generations)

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
        newest = self._generations[-1] if codec is None else self._generation_type(codec, self._threads)
        newest.add(ids, vectors=vectors)
        older = [generation for generation in self._generations if generation is not newest]
        self._generations, self._fitter = [*older, newest], fitter
        for generation in older:
            generation.remove(ids)
        self._fold_small_generations()

    def _fold_small_generations(self) -> None:
        *older, newest = self._generations
        room = len(self) // _FOLDED_AT
        for generation in sorted(older, key=len):
            if (room := room - len(generation)) >= 0 and isinstance(generation.codec, Compact):
                ids, codes = generation.entries()
                for some in split(len(ids), len(ids) // _RECODED_AT_ONCE):
                    codes[some] = newest.codec.pack(generation.codec.directions(codes[some]))
                newest.add_codes(ids, codes)
                self._generations = [other for other in self._generations if other is not generation]

    def _next_codec(self, vectors: NDArray[Any]) -> tuple[Codec | None, AnchorFitter | None]:
        """A codec if these vectors start a generation, and the fitter as it will be once they are in."""
        dim = bounded(vectors.shape[1], "the vectors' dimension", MAX_DIM)
        if self._family != "compact":
            return None if self._generations else make_codec(self._code, dim, self._seed), None
        fitter = self._fitter or AnchorFitter.start(anchor_count(self._size, dim), dim, self._seed)
        has_lists = self._generation_type is PartitionedRetriever and 4 * fitter.seen >= FEWEST_FOR_LISTS
        fitted = fitter.after(vectors, _LEAST_GAIN_WITH_LISTS if has_lists else _LEAST_GAIN)
        if fitted.anchors is fitter.anchors:
            return None, fitted
        return Compact(self._size, fitted.anchors, rotation_for(dim, self._seed)), fitted

    def remove(self, ids: ArrayLike) -> None:
        checked = as_ids(ids)
        with self._lock.exclusive():
            for generation in self._generations:
                generation.remove(checked)
            self._generations = [*filter(len, self._generations[:-1]), *self._generations[-1:]]
            if not len(self):
                self._fitter = None  # What comes next may be nothing like what has gone.

    def search(
        self,
        *,
        texts: Iterable[str] | None = None,
        vectors: ArrayLike | None = None,
        k: int = 10,
        allowed: ArrayLike | None = None,
        effort: float = 1.0,
    ) -> Results:
        generations = self._generations
        if len(generations) == 1:  # Its own lock is enough, unless an id has moved to another meanwhile.
            best = generations[0].search(vectors=vectors, k=k, allowed=allowed, effort=effort)
            if self._generations == generations:
                return best
        with self._lock:
            found = [
                one.search(vectors=vectors, k=k, allowed=allowed, effort=effort) for one in self._generations
            ]
        if not found:
            positive_number(effort, "effort")
            return nothing_found(len(row_lengths(shaped(self._needed(texts, vectors)))), k)
        for other in found[1:]:
            merge(*found[0], *other)
        return found[0]

    def save(self, path: StrPath) -> None:
        with self._lock:
            for generation in self._generations:
                generation.drop_removed()
            generations = [generation.state() for generation in self._generations]
            fitter = self._fitter and self._fitter._asdict()
            write_state(
                path,
                {"method": self._method, "seed": self._seed, "generations": generations, "fitter": fitter},
            )

    def restore(self, state: State) -> None:
        for saved in state["generations"]:
            generation = self._generation_type(codec_from(self._code, saved["codec"]), self._threads)
            generation.restore(saved)
            self._generations.append(generation)
        if fitter := state["fitter"]:
            dim = self._generations[-1].codec.dim
            shape = anchor_count(self._size, dim), dim
            arrays = (saved_array(fitter, name, np.float32, *shape) for name in ("anchors", "product"))
            self._fitter = AnchorFitter(
                next(arrays), next(arrays), int(fitter["seen"]), int(fitter["fitted_on"])
            )
