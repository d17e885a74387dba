"""FlyHash: a wide, sparse random projection of which only the strongest units stay active.

Each unit sums a random tenth of the inputs with weights of +1 or -1. The kernel adds just those inputs,
which is a tenth of the work of the dense product.
"""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flymem.arrays import Bytes, Floats, saved_array, unit_rows
from flymem.codes.base import MAX_DIM, Codec, CodeSearch, bounded, checked_seed
from flymem.codes.blocks import from_blocks
from flymem.codes.unit_index import JoinedUnits, UnitIndex, Units, pack_units, unpack_units
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.lanes import LANES, new_lanes, to_lane, to_unit
from flymem.kernels.simd import bits, load, lowest_bit, splat, store, where
from flymem.kernels.vector_type import Vector

UNITS = 2000
_MAX_UNITS = 1 << 16


def checked_units(units: int) -> int:
    return bounded(units, "units", _MAX_UNITS)


class FlyHash(Codec):
    def __init__(self, dim: int, active_bits: int = 32, units: int = UNITS, seed: int = 0) -> None:
        dim, units = bounded(dim, "dim", MAX_DIM), checked_units(units)
        random = np.random.default_rng(checked_seed(seed))
        fan_in = max(1, round(dim / 10))
        inputs = np.concatenate(
            [
                random.random((min(256, units - first), dim), np.float32).argpartition(fan_in - 1)[:, :fan_in]
                for first in range(0, units, 256)
            ],
            dtype=np.uint16,
            casting="unsafe",
        )
        signs = random.choice(np.array([-1, 1], np.int8), inputs.shape)
        self._set_projection(dim, bounded(active_bits, "active_bits", units), inputs, signs)

    def _set_projection(self, dim: int, active_bits: int, inputs: Units, signs: NDArray[np.int8]) -> None:
        self.dim, self.active_bits, self.units = dim, active_bits, len(inputs)
        self._inputs, self._signs = inputs, signs.astype(np.float32)
        self._unit_bits = max(1, (self.units - 1).bit_length())
        self.name = f"flyhash-{active_bits}" + ("" if self.units == UNITS else f"-of-{self.units}")
        self.code_bytes = (active_bits * self._unit_bits + 7) // 8
        self._cosines = _cosine_by_overlap(active_bits, self.units)

    @property
    def projection(self) -> Floats:
        """The (units, dim) matrix that the kernel applies without building it."""
        matrix = np.zeros((self.units, self.dim), np.float32)
        np.put_along_axis(matrix, self._inputs.astype(np.intp), self._signs, axis=1)
        return matrix

    def encode(self, vectors: ArrayLike) -> Units:
        """Each vector's active units, ascending so that equal codes are equal bytes."""

        def fill(chunk: Floats, active: Units) -> int:
            return _encode(chunk, self._inputs, self._signs, active)

        return self._in_chunks(vectors, self.active_bits, np.uint16, fill)

    def pack(self, vectors: ArrayLike) -> Bytes:
        return pack_units(self.encode(vectors), self._unit_bits)

    def unpack(self, codes: Bytes) -> Floats:
        active = unpack_units(self.checked_codes(codes), self.active_bits, self._unit_bits, self.units)
        return unit_rows(_sum_units(active, self._inputs, self._signs, self.dim))

    def new_index(self) -> UnitIndex:
        return UnitIndex(self.encode, self.units, self._unit_bits, self._cosines)

    def view(self, buffer: Bytes, count: int) -> UnitIndex:
        index = self.new_index()
        index.append(from_blocks(buffer, count, self.head_bytes, self.code_bytes))
        return index

    def joined(self, views: Sequence[UnitIndex]) -> CodeSearch:
        return JoinedUnits(views or [self.new_index()])

    def state(self) -> dict[str, NDArray[Any]]:
        return {"dim": np.array(self.dim), "inputs": self._inputs, "signs": self._signs.astype(np.int8)}

    @classmethod
    def from_state(cls, size: int, state: Mapping[str, NDArray[Any]]) -> Self:
        codec = cls.__new__(cls)
        dim = bounded(int(state["dim"]), "dim", MAX_DIM)
        inputs = saved_array(state, "inputs", np.uint16, None, None, below=dim)
        signs = saved_array(state, "signs", np.int8, *inputs.shape)
        if inputs.shape[1] > max(1, round(dim / 10)) or (abs(signs) != 1).any():
            raise ValueError("its units have too many inputs, or weights other than 1 and -1")
        codec._set_projection(dim, bounded(size, "active_bits", checked_units(len(inputs))), inputs, signs)
        return codec


def _cosine_by_overlap(active: int, units: int) -> Floats:
    """The cosine at which two vectors are expected to share 0, 1, ... `active` units.

    Two Gaussians with correlation sin(a) both pass a threshold t with a probability whose derivative in
    a is exp(-t^2 / (1 + sin a)) / 2 pi.
    """
    share = min(active / units, 0.5)
    angles = np.linspace(-1.2, np.pi / 2, 2048)
    shared = np.cumsum(np.exp(-(NormalDist().inv_cdf(share) ** 2) / (1 + np.sin(angles))))
    overlaps = np.maximum(np.arange(active + 1), min(active * share, 1) / 2)
    return np.sin(np.interp(overlaps, shared * active / shared[-1], angles)).astype(np.float32)


@inlined
def _reaching(activations: Floats, bar: Vector) -> Vector:
    """How many units of each lane reach its bar."""
    count = splat(np.uint32(0), LANES)
    for at in range(0, len(activations), LANES):
        count = where(load(activations, at, LANES) >= bar, count + 1, count)
    return count


@inlined
def _take_winners(activations: Floats, active: Units, places: NDArray[np.uint32]) -> None:
    """Bisect for each lane's threshold, then list the units that pass it. Ties go to lower units."""
    wanted, lanes = active.shape[1], (1 << len(active)) - 1
    # The inputs are of unit length, so no sum of up to 1,638 of them leaves this range.
    low, high = splat(np.float32(-64), LANES), splat(np.float32(64), LANES)
    above, unsettled = splat(np.uint32(0), LANES), lanes
    for _ in range(40):
        middle = (low + high) * 0.5
        count = _reaching(activations, middle)
        low, high = where(count >= wanted, middle, low), where(count >= wanted, high, middle)
        above = where(count >= wanted, above, count)
        unsettled &= ~bits((count >= wanted) & (wanted >= count))
        if not unsettled:
            break
    store(places, 0, splat(np.uint32(0), LANES))
    store(places, LANES, wanted - above)  # Room for units between the two bounds.
    for unit in range(len(activations) // LANES):
        activation = load(activations, LANES * unit, LANES)
        passing, sure = bits(activation >= low) & lanes, bits(activation >= high)
        while passing:
            lane = lowest_bit(passing)
            passing &= passing - 1
            doubtful = 1 - (sure >> lane & 1)
            if places[LANES + lane] >= doubtful:
                places[LANES + lane] -= doubtful
                active[lane, places[lane]] = unit
                places[lane] += 1


@kernel
def _encode(vectors: Floats, inputs: Units, signs: Floats, active: Units) -> int:
    """Returns a row with no direction, or -1."""
    lanes, activations = new_lanes(vectors.shape[1]), new_lanes(len(inputs))
    places, vector = np.empty(2 * LANES, np.uint32), np.empty(vectors.shape[1], np.float32)
    for first in range(0, len(vectors), LANES):
        for row in range(first, min(first + LANES, len(vectors))):
            if not to_unit(vectors[row], vector):
                return row
            to_lane(vector, lanes, row - first)
        for unit in range(len(inputs)):
            activation = splat(np.float32(0), LANES)
            for at in range(inputs.shape[1]):
                activation += load(lanes, LANES * signed(inputs[unit, at]), LANES) * signs[unit, at]
            store(activations, LANES * unit, activation)
        _take_winners(activations, active[first : first + LANES], places)
    return -1


@kernel
def _sum_units(active: Units, inputs: Units, signs: Floats, dim: int) -> Floats:
    vectors = np.zeros((len(active), dim), np.float32)
    for row in range(len(active)):
        for unit in active[row]:
            for at in range(inputs.shape[1]):
                vectors[row, inputs[unit, at]] += signs[unit, at]
    return vectors
