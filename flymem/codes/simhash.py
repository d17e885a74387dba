"""SimHash: the signs of Gaussian projections, ranked by Hamming distance."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flymem.arrays import Bytes, Floats, saved_array, unit_rows
from flymem.codes.base import MAX_DIM, bounded, checked_seed
from flymem.codes.block_index import BlockCodec
from flymem.codes.probes import LENGTH_AT, STEP_AT, TABLES_AT
from flymem.kernels.jit import kernel
from flymem.kernels.simd import load, store

MAX_BITS = 8192

_MINUS_DISTANCE = np.array([[-(a ^ b).bit_count() for b in range(16)] for a in range(16)], np.float32)


class SimHash(BlockCodec):
    def __init__(self, dim: int, bits: int = 256, seed: int = 0) -> None:
        shape = bounded(bits, "bits", MAX_BITS), bounded(dim, "dim", MAX_DIM)
        self._set_projection(np.random.default_rng(checked_seed(seed)).standard_normal(shape, np.float32))

    def _set_projection(self, projection: Floats) -> None:
        self.projection = projection
        self.bits, self.dim = projection.shape
        self.name = f"simhash-{self.bits}"
        self.code_bytes = self.head_bytes = (self.bits + 7) // 8

    def encode(self, vectors: ArrayLike) -> Bytes:
        """Bits packed in the order of `numpy.packbits`."""

        def fill(chunk: Floats, codes: Bytes) -> int:
            return _pack_signs(chunk @ self.projection.T, codes)

        with np.errstate(all="ignore"):  # NaN and infinity are reported as errors.
            return self._in_chunks(vectors, self.code_bytes, np.uint8, fill, work=self.bits)

    def pack(self, vectors: ArrayLike) -> Bytes:
        return self.encode(vectors)

    def unpack(self, codes: Bytes) -> Floats:
        signs = np.unpackbits(self.checked_codes(codes), axis=1, count=self.bits).astype(np.float32) * 2 - 1
        return unit_rows(signs @ self.projection)

    def probes(self, queries: Floats) -> Floats:
        return _hamming_probes(self.encode(queries))

    def shortlist(self, k: int) -> int:
        return k

    def to_cosines(self, scores: Floats) -> None:
        _to_cosines(scores.reshape(-1), self.bits)

    def state(self) -> dict[str, NDArray[Any]]:
        return {"projection": self.projection}

    @classmethod
    def from_state(cls, size: int, state: Mapping[str, NDArray[Any]]) -> Self:
        codec = cls.__new__(cls)
        codec._set_projection(saved_array(state, "projection", np.float32, size, None))
        return codec


@kernel
def _pack_signs(projected: Floats, codes: Bytes) -> int:
    """Returns a row with no direction, or -1."""
    for row in range(len(projected)):
        size = 0.0
        for byte in range(codes.shape[1]):
            packed = 0
            for bit in range(min(8, projected.shape[1] - 8 * byte)):
                value = projected[row, np.uint64(8 * byte + bit)]
                packed |= (value > 0) << (7 - bit)
                size += abs(value)
            codes[row, byte] = packed
        if not 0 < size < np.inf:
            return row
    return -1


@kernel
def _hamming_probes(codes: Bytes) -> Floats:
    probes = np.zeros((len(codes), TABLES_AT + 32 * codes.shape[1]), np.float32)
    for query in range(len(codes)):
        probe = probes[query]
        probe[LENGTH_AT] = probe[STEP_AT] = 1
        for byte in range(codes.shape[1]):
            store(probe, TABLES_AT + 32 * byte, load(_MINUS_DISTANCE, 16 * (codes[query, byte] & 15), 16))
            store(
                probe, TABLES_AT + 32 * byte + 16, load(_MINUS_DISTANCE, 16 * (codes[query, byte] >> 4), 16)
            )
    return probes


@kernel
def _to_cosines(minus_distances: Floats, bits: int) -> None:
    """A bit differs with probability angle / pi."""
    for at in range(len(minus_distances)):
        if minus_distances[at] > -np.inf:
            minus_distances[at] = np.cos(np.pi * minus_distances[at] / bits)
