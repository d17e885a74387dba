"""The compact code: as much of the cosine as fits in N bytes.

A unit vector is split into its coordinates along a few anchors, a byte each, and the rest. Anchors are
the directions that hold most of the data's energy, so the rest is shorter, and its length follows from
the coordinates. The rest is rotated, which makes its dimensions look like independent Gaussians, and is
cut into groups of 4 to 15 dimensions. A group keeps one nibble: the nearest of 16 codewords of a binary
linear code. At 4 dimensions that is their signs; at 8 it is the strongest of 8 units with its sign (block
FlyHash); at 15 it is a corner of a simplex. Bytes past one bit a dimension hold up to four more planes of
signs, each of what the planes before it left. The query is never quantised.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flymem.arrays import Bytes, Floats, saved_array, unusable_vector
from flymem.codes import compact_kernels
from flymem.codes.anchors import MAX_ANCHORS
from flymem.codes.base import MAX_DIM, bounded
from flymem.codes.block_index import BlockCodec
from flymem.kernels.lanes import random_rotation

MIN_BYTES = 4

# For standard Gaussian input, the least-squares sizes of a codeword of 4 to 15 dimensions...
CODEWORD_WEIGHTS = (
    0.7979,
    0.7448,
    0.7017,
    0.6635,
    0.6305,
    0.5943,
    0.5654,
    0.5416,
    0.5203,
    0.5023,
    0.4859,
    0.471,
)
# ...and of the steps of one to five planes of signs, with the share of the energy that those keep.
PLANE_WEIGHTS = (
    (0.7979,),
    (0.9817, 0.5288),
    (1.1581, 0.6071, 0.3011),
    (1.3289, 0.6849, 0.3385, 0.1694),
    (1.5015, 0.7656, 0.3778, 0.189, 0.0945),
)
PLANE_ENERGY = (0.6366, 0.8826, 0.9631, 0.9886, 0.9965)

_PLANES_IN_FORMAT_1 = 4
_MAX_HEAD_BYTES = 1024  # More would overflow the scan's 16-bit scores.


def rotation_for(dim: int, seed: int) -> NDArray[np.int16]:
    return random_rotation(_padded(dim), seed)


def _padded(dim: int) -> int:
    return max(32, -(-dim // 8) * 8)


class Compact(BlockCodec):
    """At most `size` bytes a vector. `anchors` are orthonormal rows of the vectors' dimension."""

    def __init__(
        self, size: int, anchors: Floats, shuffles: NDArray[np.int16], planes: int = len(PLANE_WEIGHTS)
    ) -> None:
        self.name, self.dim = f"compact-{size}", anchors.shape[1]
        self.anchor_count, self._planes = len(anchors), planes
        self._anchors, self._shuffles = np.ascontiguousarray(anchors, np.float32), shuffles
        padded = shuffles.shape[1]
        columns = min(size - len(anchors), padded // 8, _MAX_HEAD_BYTES)
        self._tail = (
            min(size - len(anchors) - columns, (planes - 1) * columns) if columns == padded // 8 else 0
        )
        self.head_bytes = len(anchors) + columns
        self.code_bytes = self.head_bytes + self._tail
        self.bitwise = columns == padded // 8
        covered = min(padded, 15 * 2 * columns)
        self._starts = (np.arange(2 * columns + 1) * covered // (2 * columns)).astype(np.int16)
        self._weights, energy = _weights(np.diff(self._starts), self._tail)
        # The usual product of a decoded vector with the unit vector that it came from.
        self._gain = energy / padded**0.5
        # The more the tail adds, the less the head alone says about order.
        self._depth = 2 + 0.8 * self._tail / columns

    def _layout(self) -> tuple[Floats, NDArray[np.int16], NDArray[np.int16], Floats, float]:
        return self._anchors, self._shuffles, self._starts, self._weights, self._gain

    def pack(self, vectors: ArrayLike) -> Bytes:
        def fill(chunk: Floats, codes: Bytes) -> int:
            return compact_kernels.encode(chunk, *self._layout(), codes)

        return self._in_chunks(vectors, self.code_bytes, np.uint8, fill)

    def unpack(self, codes: Bytes) -> Floats:
        return compact_kernels.decode(self.checked_codes(codes), *self._layout())

    def directions(self, codes: Bytes) -> Floats:
        """Unit vectors that pack into about these codes. `unpack` stretches what lies off the anchors."""
        vectors = self.unpack(codes)
        along = vectors @ self._anchors.T @ self._anchors
        rest, room = vectors - along, np.maximum(1 - (along**2).sum(axis=1, keepdims=True), 0)
        directions: Floats = along + rest * np.sqrt(room / ((rest**2).sum(axis=1, keepdims=True) + 1e-20))
        return directions

    def heads_alone(self) -> "Compact":
        """The code of this one's heads, which the same rounded probes can scan."""
        return Compact(self.head_bytes, self._anchors, self._shuffles)

    def probes(self, queries: Floats) -> Floats:
        probes, unusable = compact_kernels.make_probes(queries, *self._layout(), self._tail)
        if unusable >= 0:
            raise unusable_vector(queries, unusable)
        return probes

    def shortlist(self, k: int) -> int:
        return int(k * self._depth) + 12

    def state(self) -> dict[str, NDArray[Any]]:
        return {"anchors": self._anchors, "shuffles": self._shuffles, "planes": np.array(self._planes)}

    @classmethod
    def from_state(cls, size: int, state: Mapping[str, NDArray[Any]]) -> Self:
        anchors = saved_array(state, "anchors", np.float32, None, None)
        padded = _padded(bounded(anchors.shape[1], "dim", MAX_DIM))
        shuffles = saved_array(state, "shuffles", np.int16, None, padded)
        if len(anchors) > min(MAX_ANCHORS, size - 1) or (np.maximum(shuffles, ~shuffles) >= padded).any():
            raise ValueError("its anchors or its rotation are out of range")
        planes = int(state.get("planes", _PLANES_IN_FORMAT_1))
        return cls(size, anchors, shuffles, bounded(planes, "planes", len(PLANE_WEIGHTS)))


def _weights(widths: NDArray[np.int16], tail: int) -> tuple[Floats, float]:
    """Each plane's weight for each nibble, and the energy that all of them keep of standard Gaussians."""
    if not tail:
        weights = np.array(CODEWORD_WEIGHTS, np.float32)[widths - 4]
        return weights[None], float(widths @ weights**2)
    full_planes, extra_columns = divmod(tail, len(widths) // 2)
    extra_planes = full_planes + (np.arange(len(widths)) // 2 < extra_columns)
    by_depth = np.array(
        [steps + (0,) * (len(PLANE_WEIGHTS) - len(steps)) for steps in PLANE_WEIGHTS], np.float32
    )
    return by_depth[extra_planes].T.copy(), 4 * float(np.array(PLANE_ENERGY)[extra_planes].sum())
