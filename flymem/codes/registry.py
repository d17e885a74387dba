"""Codes by name."""

import io
import re
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flymem.arrays import as_matrix, unit_rows
from flymem.codes.base import MAX_DIM, Codec, bounded, checked_seed
from flymem.codes.compact import MIN_BYTES, Compact, rotation_for
from flymem.codes.flyhash import UNITS, FlyHash, checked_units
from flymem.codes.simhash import MAX_BITS, SimHash
from flymem.errors import DataError, InputError

CODES = "compact-N, simhash-N, flyhash-N and flyhash-N-of-UNITS"
_FAMILIES: dict[str, type[Codec]] = {"compact": Compact, "flyhash": FlyHash, "simhash": SimHash}
_SIZES = {"compact": (MIN_BYTES, MAX_DIM), "simhash": (1, MAX_BITS)}


def parse_code(name: str) -> tuple[str, int, int]:
    """The family, the size and FlyHash's number of units in `compact-48` or `flyhash-32-of-4000`."""
    match = re.fullmatch(r"([a-z]+)-([0-9]{1,9})(?:-of-([0-9]{1,9}))?", str(name).strip().lower())
    if not match or match[1] not in _FAMILIES or (match[3] and match[1] != "flyhash"):
        raise InputError(f"unknown code {name!r}: the codes are {CODES}")
    units = checked_units(int(match[3] or UNITS))
    least, most = (1, units) if match[1] == "flyhash" else _SIZES[match[1]]
    if not least <= int(match[2]) <= most:
        raise InputError(f"{match[1]}-N takes an N from {least} to {most:,}, not {match[2]}")
    return match[1], int(match[2]), units


def make_codec(name: str, dim: int, seed: int = 0, centre: ArrayLike | None = None) -> Codec:
    """`centre`, a mean of embeddings, is a compact code's one anchor. The paper's codes ignore it."""
    family, size, units = parse_code(name)
    if family == "flyhash":
        return FlyHash(dim, size, units, seed)
    if family == "simhash":
        return SimHash(dim, size, seed=seed)
    anchors = np.zeros((0, bounded(dim, "dim", MAX_DIM)), np.float32)
    if centre is not None and np.any(centre):
        anchors = unit_rows(as_matrix(np.reshape(centre, (1, -1)), dim))
    return Compact(size, anchors, rotation_for(dim, checked_seed(seed)))


def codec_from(name: str, state: Mapping[str, NDArray[Any]]) -> Codec:
    """The inverse of `Codec.state`."""
    family, size, _ = parse_code(name)
    return _FAMILIES[family].from_state(size, state)


def load_codec(dumped: bytes) -> Codec:
    """The inverse of `Codec.dump`."""
    try:
        with np.load(io.BytesIO(dumped)) as state:
            return codec_from(str(state["name"]), state)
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
