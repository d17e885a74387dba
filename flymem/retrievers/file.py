"""The file that holds a saved retriever.

    magic | format, size of the header, its checksum | header | arrays, each from a multiple of 64 on

The header is the retriever's state as JSON, in which each array is replaced by its type, shape, place and
checksum. Reading maps the file, and copies nothing.
"""

import json
import math
import mmap
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from flymem.arrays import State
from flymem.errors import DataError
from flymem.files import StrPath, checked_path, write_whole

FORMAT = 1
_MAGIC = b"\x89flymem index\r\n\0"
_PREFIX = struct.Struct("<16sQQQ")
# Any bytes are valid codes, so large arrays of them are not read just to be checked.
_CODES, _MOST_CODE_BYTES_CHECKED = {"heads", "tails"}, 16 << 20


def write_state(path: StrPath, state: State) -> None:
    arrays: list[NDArray[Any]] = []
    size = 0

    def described(array: NDArray[Any]) -> State:
        nonlocal size
        arrays.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        start, size = size, _padded(size + array.nbytes)
        checksum = xxh3_64_intdigest(arrays[-1].data)
        return {"dtype": array.dtype.str, "shape": array.shape, "start": start, "checksum": checksum}

    header = json.dumps(state, default=described).encode()
    prefix = _PREFIX.pack(_MAGIC, FORMAT, len(header), xxh3_64_intdigest(header))
    try:
        with write_whole(path, binary=True) as file:
            for part in (prefix + header, *(array.data for array in arrays)):
                file.write(part)
                file.write(bytes(-len(part) % 64))
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror}") from error


def read_state(path: StrPath) -> State:
    """Raises `ValueError` or `TypeError` for damage. Writing to the arrays leaves the file as it is."""
    content = _mapped(path)
    _, version, size, checksum = _PREFIX.unpack_from(content)
    if version != FORMAT:
        raise DataError(f"{path} has index format {version}, and this flymem reads {FORMAT}: upgrade flymem")
    header, first = _part(content, _PREFIX.size, size), _padded(_PREFIX.size + size)
    if xxh3_64_intdigest(header) != checksum:
        raise ValueError("its header does not match its checksum")

    def with_arrays(pairs: list[tuple[str, Any]]) -> State:
        return {name: array(name, value) if _is_array(value) else value for name, value in pairs}

    def array(name: str, about: State) -> NDArray[Any]:
        dtype = np.dtype(about["dtype"])
        data = _part(content, first + about["start"], math.prod(about["shape"]) * dtype.itemsize)
        is_checked = name not in _CODES or len(data) <= _MOST_CODE_BYTES_CHECKED
        if is_checked and xxh3_64_intdigest(data) != about["checksum"]:
            raise ValueError(f"its array {name!r} does not match its checksum")
        return np.frombuffer(data, dtype).reshape(about["shape"])

    state: State = json.loads(bytes(header), object_pairs_hook=with_arrays)
    return state


def _mapped(path: StrPath) -> memoryview:
    try:
        with Path(checked_path(path)).open("rb") as file:
            start = file.read(_PREFIX.size)
            if not start or not _MAGIC.startswith(start[: len(_MAGIC)]):
                raise DataError(f"{path} is not an index that flymem saved")
            if len(start) < _PREFIX.size or os.fstat(file.fileno()).st_size % 64:
                raise ValueError("it is truncated")
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error


def _part(content: memoryview, start: int, size: int) -> memoryview:
    if not 0 <= start <= start + size <= len(content):
        raise ValueError("it is truncated")
    return content[start : start + size]


def _is_array(value: Any) -> bool:
    return isinstance(value, dict) and "dtype" in value


def _padded(size: int) -> int:
    return -(-size // 64) * 64
