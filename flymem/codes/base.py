"""What a code offers: packing vectors into bytes, and an index that searches those bytes."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flymem.arrays import Bytes, Floats, Ids, State, as_matrix, positive_int, shaped, unusable_vector
from flymem.errors import InputError, LimitError

MAX_DIM = 16_384
_VALUES_AT_ONCE = 1 << 21


class CodeSearch(ABC):
    """Codes in rows. `mask` has a bit for each row, padded with zeros to whole 8-byte words."""

    @abstractmethod
    def codes(self, rows: Ids) -> Bytes: ...

    @abstractmethod
    def search(
        self, queries: Floats, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats, threads: int
    ) -> None:
        """Fill the output rows with estimates of the cosine. `threads` are there for a single query.

        Without `ids`, a row's id is its number.
        """

    @abstractmethod
    def scores(self, queries: Floats, rows: Ids) -> Floats:
        """What `search` would give these rows: a row of scores for each query."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...


class CodeIndex(CodeSearch):
    """Codes that it holds itself, and that can be added to."""

    @abstractmethod
    def append(self, codes: Bytes) -> None: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State, count: int) -> None:
        """Take on the state of an index of `count` codes, in place of none, and keep its arrays."""

    @property
    def lookup_bytes(self) -> int:
        """The part of `nbytes` that is kept beside the codes to find them sooner."""
        return 0


class Codec(ABC):
    name: str
    dim: int
    code_bytes: int
    head_bytes = 0  # of each code, that the scan reads in blocks

    @abstractmethod
    def pack(self, vectors: ArrayLike) -> Bytes:
        """`code_bytes` bytes for each vector."""

    @abstractmethod
    def unpack(self, codes: Bytes) -> Floats:
        """Roughly the directions that were packed."""

    @abstractmethod
    def new_index(self) -> CodeIndex: ...

    @abstractmethod
    def view(self, buffer: Bytes, count: int) -> Any:
        """What `joined` needs of codes that `write_blocks` laid out. The caller keeps the buffer."""

    @abstractmethod
    def joined(self, views: Sequence[Any]) -> CodeSearch:
        """One search over the views' codes. Each view's rows start at the next multiple of 64."""

    @abstractmethod
    def state(self) -> dict[str, NDArray[Any]]:
        """The projection itself, since a seed does not pin it across numpy versions."""

    @classmethod
    @abstractmethod
    def from_state(cls, size: int, state: Mapping[str, NDArray[Any]]) -> Self:
        """Raises `ValueError` for a state that would lead a kernel out of bounds."""

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    def dump(self) -> bytes:
        file = io.BytesIO()
        arrays: dict[str, Any] = {"name": np.array(self.name), **self.state()}
        np.savez(file, **arrays)
        return file.getvalue()

    def checked_codes(self, codes: ArrayLike) -> Bytes:
        array = np.ascontiguousarray(codes)
        if array.dtype != np.uint8 or array.ndim != 2 or array.shape[1] != self.code_bytes:
            raise InputError(
                f"{self.name} codes are uint8 of shape (count, {self.code_bytes}), "
                f"not {array.dtype} of shape {array.shape}"
            )
        return array

    def _in_chunks(
        self, vectors: ArrayLike, width: int, dtype: type, fill: Callable[[Floats, Any], int], work: int = 0
    ) -> NDArray[Any]:
        """Encode in bounded memory. `fill` needs `work` floats a row and returns an unusable row, or -1."""
        matrix = shaped(vectors, self.dim)
        result: NDArray[Any] = np.empty((len(matrix), width), dtype)
        step = _VALUES_AT_ONCE // max(self.dim, work)
        for start in range(0, len(matrix), step):
            unusable = fill(as_matrix(matrix[start : start + step]), result[start : start + step])
            if unusable >= 0:
                raise unusable_vector(matrix, start + unusable)
        return result


def bounded(value: Any, name: str, most: int) -> int:
    if positive_int(value, name) > most:
        raise LimitError(f"{name} can be at most {most:,}, not {value:,}")
    return int(value)


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}")
    return int(seed)
