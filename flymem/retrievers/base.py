"""The interface that every method offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flymem.arrays import Floats, Ids, as_ids
from flymem.codes.base import bounded
from flymem.errors import InputError, LimitError
from flymem.files import StrPath

MAX_K = 10_000_000
MAX_RESULTS = 1_000_000_000
SPARE_FOR_TIES = 8  # Other libraries cut ties in their own order, so they are asked for a few more.


class Results(NamedTuple):
    """A row for each query, best first, ties by lower id, padded with id -1 and score -inf."""

    ids: Ids
    scores: Floats


class Retriever(ABC):
    """Retrievers never embed: each takes the texts or the vectors, as `needs` says, and ignores the other."""

    needs: Literal["texts", "vectors"] = "vectors"
    seeded = False  # Whether results depend on the seed.

    @abstractmethod
    def add(
        self, ids: ArrayLike, *, texts: Iterable[str] | None = None, vectors: ArrayLike | None = None
    ) -> None:
        """Adding an id again replaces it. After an error, nothing was added."""

    @abstractmethod
    def search(
        self,
        *,
        texts: Iterable[str] | None = None,
        vectors: ArrayLike | None = None,
        k: int = 10,
        allowed: ArrayLike | None = None,
        effort: float = 1.0,
    ) -> Results:
        """The best k for each query.

        `allowed` holds ids, and applies before the top k is cut. With more `effort`, a method that reads
        only a part of the index reads more of it.
        """

    @abstractmethod
    def remove(self, ids: ArrayLike) -> None:
        """Ids that are not there are passed over."""

    @abstractmethod
    def __len__(self) -> int: ...

    def __contains__(self, id_: object) -> bool:
        raise TypeError(f"{type(self).__name__} does not define `__contains__`")

    def save(self, path: StrPath) -> None:
        """Write a file for `load_retriever`. It appears whole or not at all."""
        raise InputError(f"{type(self).__name__} is not one of flymem's methods, so it needs its own `save`")

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Everything held: ids, fitted state and padding too."""

    @property
    def fixed_bytes(self) -> int:
        """The part of `nbytes` that does not grow with the index, such as a projection."""
        return 0

    @property
    def bytes_per_vector(self) -> float:
        """What one more entry costs, its 8-byte id aside."""
        return max(0.0, (self.nbytes - self.fixed_bytes) / max(len(self), 1) - 8)

    def __bool__(self) -> bool:
        return True

    def _needed(self, texts: Any, vectors: Any) -> Any:
        given = texts if self.needs == "texts" else vectors
        if given is None:
            raise InputError(f"this retriever works on {self.needs}: pass {self.needs}=")
        return given


def new_results(queries: int, k: int) -> Results:
    shape = queries, bounded(k, "k", MAX_K)
    if queries * shape[1] > MAX_RESULTS:
        raise LimitError(f"{queries:,} queries at k = {k:,} ask for more than {MAX_RESULTS:,} results")
    return Results(np.empty(shape, np.int64), np.empty(shape, np.float32))


def nothing_found(queries: int, k: int) -> Results:
    results = new_results(queries, k)
    results.ids[:], results.scores[:] = -1, -np.inf
    return results


def new_ids(ids: ArrayLike, count: int) -> Ids:
    """The ids of `count` entries that are being added."""
    checked = as_ids(ids)
    if len(checked) != count:
        raise InputError(f"got {len(checked)} ids for {count} entries")
    if count and checked.min() < 0:
        raise InputError(f"ids run from 0 to 2**63 - 1, and id number {checked.argmin()} does not")
    return checked
