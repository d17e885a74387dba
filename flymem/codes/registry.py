"""Codes by name."""

import io
import re
from tokenize import TokenError
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from flymem.arrays import as_matrix, unit_rows
from flymem.codes.base import MAX_DIM, Codec, bounded, checked_seed
from flymem.codes.compact import MIN_BYTES, Compact, rotation_for
from flymem.codes.flyhash import UNITS, FlyHash
from flymem.codes.simhash import MAX_BITS, SimHash
from flymem.errors import DataError, InputError

_FAMILIES: dict[str, type[Codec]] = {"compact": Compact, "flyhash": FlyHash, "simhash": SimHash}
_SIZES = {"compact": (MIN_BYTES, MAX_DIM), "flyhash": (1, UNITS), "simhash": (1, MAX_BITS)}


def parse_code(name: str) -> tuple[str, int]:
    """The family and the size in a name such as `compact-48`."""
    match = re.fullmatch(r"(compact|flyhash|simhash)-([0-9]{1,9})", str(name).strip().lower())
    if not match:
        raise InputError(f"unknown code {name!r}: the codes are compact-N, flyhash-N and simhash-N")
    least, most = _SIZES[match[1]]
    if not least <= int(match[2]) <= most:
        raise InputError(f"{match[1]}-N takes an N from {least} to {most:,}, not {match[2]}")
    return match[1], int(match[2])


def make_codec(name: str, dim: int, seed: int = 0, centre: ArrayLike | None = None) -> Codec:
    """`centre`, a mean of embeddings, is a compact code's one anchor. The paper's codes ignore it."""
    family, size = parse_code(name)
    if family == "flyhash":
        return FlyHash(dim, size, seed=seed)
    if family == "simhash":
        return SimHash(dim, size, seed=seed)
    anchors = np.zeros((0, bounded(dim, "dim", MAX_DIM)), np.float32)
    if centre is not None and np.any(centre):
        anchors = unit_rows(as_matrix(np.reshape(centre, (1, -1)), dim))
    return Compact(size, anchors, rotation_for(dim, checked_seed(seed)))


def load_codec(dumped: bytes) -> Codec:
    """The inverse of `Codec.dump`."""
    try:
        with np.load(io.BytesIO(dumped)) as state:
            family, size = parse_code(str(state["name"]))
            return _FAMILIES[family].from_state(size, state)
    except (
        BadZipFile,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        SyntaxError,
        TokenError,
        ValueError,
    ) as error:
        raise DataError(f"the stored projection is damaged ({error}); `reindex` makes a new one") from error
