"""Array types, and the checks that stand between callers and kernels that check no bounds."""

import math
import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from flymem.errors import InputError

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
State = dict[str, Any]
"""What an object saves: arrays, whatever JSON holds, and other states."""

_NUMBERS = float, int, np.floating, np.integer


def positive_int(value: Any, name: str) -> int:
    if type(value) is int and value > 0:  # Every search comes this way.
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__") or value <= 0:
        raise InputError(f"{name} must be a positive whole number, not {value!r}")
    return operator.index(value)


def positive_number(value: Any, name: str) -> float:
    if type(value) is bool or not isinstance(value, _NUMBERS) or not value > 0:
        raise InputError(f"{name} must be a number above zero, not {value!r}")
    return float(value)


def as_ids(values: ArrayLike, name: str = "ids") -> Ids:
    ids = np.asarray(list(values) if isinstance(values, Set) else values)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a 1-D array of int64, not {ids.dtype} of shape {ids.shape}")
    return np.ascontiguousarray(ids, dtype=np.int64)


def shaped(values: ArrayLike, dim: int | None = None) -> NDArray[Any]:
    """Rows of real numbers, not copied. Their values are not looked at."""
    try:
        matrix = np.asarray(values)
    except ValueError as error:
        raise InputError(f"vectors must be rows of equal length: {error}") from error
    except (TypeError, RuntimeError) as error:
        advice = "for a torch tensor, pass `tensor.detach().float().cpu()`"
        raise InputError(f"numpy cannot read the vectors ({error}): {advice}") from error
    if matrix.dtype.kind not in "fiub":
        if not np.can_cast(matrix.dtype, np.float32):  # It can for the bfloat16 of JAX and ml_dtypes.
            raise InputError(f"vectors must hold real numbers, not {matrix.dtype}")
        matrix = matrix.astype(np.float32)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(f"vectors must have the shape (count, dimension), not {matrix.shape}")
    if dim is not None and matrix.shape[1] != dim:
        raise InputError(f"vectors have dimension {matrix.shape[1]}, but {dim} is expected")
    return matrix


def as_matrix(values: ArrayLike, dim: int | None = None) -> Floats:
    return np.ascontiguousarray(shaped(values, dim), dtype=np.float32)


def as_texts(values: Iterable[str]) -> list[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"texts must be a list of strings, not one {type(values).__name__}")
    texts = list(values)
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"text {position} must be a string, not {type(text).__name__}")
    return texts


def saved_array(
    state: Mapping[str, Any], name: str, dtype: DTypeLike, *shape: int | None, below: int | None = None
) -> NDArray[Any]:
    """An array from a file, if it has this type and shape, and its values run from 0 to under `below`.

    `None` in the shape allows any length.
    """
    array = state[name]
    if not (
        isinstance(array, np.ndarray)
        and (array.dtype, array.ndim) == (dtype, len(shape))
        and all(wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"its array {name!r} has the wrong type or shape")
    if below is not None and array.size and not 0 <= array.min() <= array.max() < below:
        raise ValueError(f"its array {name!r} holds a value out of range")
    return array


def saved_starts(state: Mapping[str, Any], name: str, runs: int, entries: int) -> Ids:
    """The same for where each run of entries starts, and the last one stops."""
    starts = saved_array(state, name, np.int64, runs + 1, below=entries + 1)
    if starts[0] or starts[-1] != entries or (starts[1:] < starts[:-1]).any():
        raise ValueError(f"its array {name!r} is out of order")
    return starts


def unusable_vector(matrix: NDArray[Any], row: int) -> InputError:
    if not np.isfinite(matrix[row]).all():
        return InputError(f"vector {row} holds NaN or infinity")
    if matrix[row].any():
        return InputError(f"vector {row} is too long or too short for float32: scale it to unit length")
    return InputError(f"vector {row} is all zeros, so it has no direction")


def row_lengths(matrix: NDArray[Any]) -> NDArray[np.float64]:
    """Each row's length, refusing rows that have no direction."""
    squares = np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64, casting="same_kind")
    lengths: NDArray[np.float64] = np.sqrt(squares)
    usable = (lengths > 0) & (lengths < np.inf)
    if not usable.all():
        raise unusable_vector(matrix, int(usable.argmin()))
    return lengths


def unit_rows(matrix: Floats) -> Floats:
    # One vector is every query's case, and the general way takes several times as long for it.
    if len(matrix) == 1 and 1e-20 < (square := float(np.vdot(matrix, matrix))) < 1e20:
        return matrix / np.float32(math.sqrt(square))
    return np.divide(matrix, row_lengths(matrix)[:, None], out=np.empty_like(matrix), casting="same_kind")


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no 64-byte load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def with_room(array: NDArray[Any], length: int, fill: float = 0) -> NDArray[Any]:
    """`array`, or a copy with at least `length` rows. It grows by an eighth, since size is the point."""
    if length <= len(array):
        return array
    grown = aligned_zeros((max(length, len(array) + len(array) // 8), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    if fill:
        grown[len(array) :] = fill
    return grown


def written(array: NDArray[Any], start: int, rows: NDArray[Any]) -> NDArray[Any]:
    """`array`, grown if need be, with `rows` from `start` on."""
    array = with_room(array, start + len(rows))
    array[start : start + len(rows)] = rows
    return array
