"""FlyHash codes, bit-packed, with an inverted index over their units.

Codes with equally many active units are nearer in Hamming distance the more units they share, so a query
reads only the postings of its own units.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats, Ids, State, saved_array, written
from flymem.codes.base import CodeIndex, CodeSearch
from flymem.kernels import top_k
from flymem.kernels.jit import inlined, kernel, signed
from flymem.kernels.postings import SEGMENT_ROWS, Lists, Postings, Terms, run_of
from flymem.kernels.simd import bits, load, load_mask, lowest_bit, splat, store

Units = NDArray[np.uint16]


class UnitIndex(CodeIndex):
    def __init__(
        self, encode: Callable[[Floats], Units], units: int, unit_bits: int, cosines: Floats
    ) -> None:
        self.encode, self._units, self._unit_bits, self._cosines = encode, units, unit_bits, cosines
        self._active = len(cosines) - 1
        self._codes: Bytes = np.zeros((0, (self._active * unit_bits + 7) // 8), np.uint8)
        self.count = 0
        self._postings = Postings()

    @property
    def nbytes(self) -> int:
        return self._codes.nbytes + self._postings.nbytes

    @property
    def lookup_bytes(self) -> int:
        return self._postings.nbytes if self._postings.lists.sealed_rows else 0

    def append(self, codes: Bytes) -> None:
        self._codes = written(self._codes, self.count, codes)
        self.count += len(codes)
        self._postings.catch_up(self.count, self._read)

    def state(self) -> State:
        return {"codes": self._codes[: self.count]}

    def restore(self, state: State, count: int) -> None:
        self._codes, self.count = saved_array(state, "codes", np.uint8, count, self._codes.shape[1]), count
        self._postings.catch_up(count, self._read)

    def _read(self, first: int, stop: int) -> tuple[Ids, Terms, Bytes]:
        units = self._unpacked(self._codes[first:stop])
        return (
            np.arange(stop - first + 1) * self._active,
            units.ravel().astype(np.uint32),
            np.zeros(0, np.uint8),
        )

    def _unpacked(self, codes: Bytes) -> Units:
        return unpack_units(codes, self._active, self._unit_bits, self._units)

    def codes(self, rows: Ids) -> Bytes:
        return self._codes[rows]

    def scores(self, queries: Floats, rows: Ids) -> Floats:
        return self.scores_of(queries, self._codes[rows])

    def scores_of(self, queries: Floats, codes: Bytes) -> Floats:
        is_active = np.zeros((len(queries), self._units), np.bool_)
        np.put_along_axis(is_active, self.encode(queries).astype(np.int64), True, axis=1)
        scores: Floats = self._cosines[is_active[:, self._unpacked(codes)].sum(axis=2)]
        return scores

    def search(
        self, queries: Floats, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats, threads: int
    ) -> None:
        self.search_units(self.encode(queries), ids, mask, best_ids, best_scores)

    def search_units(self, active: Units, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats) -> None:
        lists = self._postings.lists
        loose = self._unpacked(self._codes[lists.sealed_rows : self.count])
        _search(active, lists, loose, self._units, self._cosines, ids, mask, best_ids, best_scores)


class JoinedUnits(CodeSearch):
    """Several indexes searched as one. Overlaps are exact, so the best of all are among the best of each."""

    def __init__(self, parts: Sequence[UnitIndex]) -> None:
        self._parts = parts
        self._firsts = np.cumsum([0, *(-(-part.count // 64) * 64 for part in parts)])[:-1]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._parts)

    def codes(self, rows: Ids) -> Bytes:
        owners = self._firsts.searchsorted(rows, "right") - 1
        codes = np.empty((len(rows), self._parts[0].codes(rows[:0]).shape[1]), np.uint8)
        for owner in set(owners.tolist()):
            codes[owners == owner] = self._parts[owner].codes(rows[owners == owner] - self._firsts[owner])
        return codes

    def scores(self, queries: Floats, rows: Ids) -> Floats:
        return self._parts[0].scores_of(queries, self.codes(rows))

    def search(
        self, queries: Floats, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats, threads: int
    ) -> None:
        active, shape = self._parts[0].encode(queries), (len(self._parts), *best_ids.shape)
        found, scores = np.empty(shape, np.int64), np.empty(shape, np.float32)
        for at, first in enumerate(self._firsts.tolist()):
            self._parts[at].search_units(active, ids[first:], mask[first >> 3 :], found[at], scores[at])
        if not len(ids):
            found += (found >= 0) * self._firsts[:, None, None]
        best_ids[:], best_scores[:] = top_k.best_of(
            np.hstack(list(found)), np.hstack(list(scores)), shape[-1]
        )


@kernel
def pack_units(active: Units, unit_bits: int) -> Bytes:
    codes = np.zeros((len(active), (active.shape[1] * unit_bits + 7) // 8), np.uint8)
    for row in range(len(active)):
        pending = held = byte = 0
        for unit in active[row]:
            pending |= signed(unit) << held
            held += unit_bits
            while held >= 8:
                codes[row, byte] = pending & 255
                pending, held, byte = pending >> 8, held - 8, byte + 1
        if held:
            codes[row, byte] = pending
    return codes


@kernel
def unpack_units(codes: Bytes, count: int, unit_bits: int, units: int) -> Units:
    """Never a unit out of range, whatever the bytes are."""
    active = np.empty((len(codes), count), np.uint16)
    for row in range(len(codes)):
        pending = held = byte = 0
        for place in range(count):
            while held < unit_bits:
                pending |= signed(codes[row, np.uint64(byte)]) << held
                held, byte = held + 8, byte + 1
            active[row, place] = min(pending & (1 << unit_bits) - 1, units - 1)
            pending, held = pending >> unit_bits, held - unit_bits
    return active


@inlined
def _offer_overlaps(
    overlaps: Units, first: int, count: int, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats
) -> None:
    """Leaves `overlaps` zero."""
    for at in range(0, count, 16):
        bar = signed(max(best_scores[0], 0))
        passing = bits((load(overlaps, at, 16) >= bar) & load_mask(mask, (first + at) >> 3, 16))
        while passing:
            lane = at + lowest_bit(passing)
            passing &= passing - 1
            top_k.offer(
                best_ids,
                best_scores,
                ids[first + lane] if len(ids) else first + lane,
                np.float32(overlaps[lane]),
            )
        store(overlaps, at, splat(np.uint16(0), 16))


@kernel
def _search(
    queries: Units,
    lists: Lists,
    loose: Units,
    units: int,
    cosines: Floats,
    ids: Ids,
    mask: Bytes,
    best_ids: Ids,
    best_scores: Floats,
) -> None:
    overlaps = np.zeros(max(min(lists.sealed_rows, SEGMENT_ROWS), len(loose)) + 16, np.uint16)
    is_active, rows = np.zeros(units, np.uint8), lists.rows
    for query in range(len(queries)):
        top_ids, top_scores = best_ids[query], best_scores[query]
        top_k.start(top_ids, top_scores)
        for first in range(0, lists.sealed_rows, SEGMENT_ROWS):
            for unit in queries[query]:
                start, stop = run_of(lists, first // SEGMENT_ROWS, unit)
                for posting in range(start, stop):
                    overlaps[rows[posting]] += 1
            count = min(SEGMENT_ROWS, lists.sealed_rows - first)
            _offer_overlaps(overlaps, first, count, ids, mask, top_ids, top_scores)
        for unit in queries[query]:
            is_active[unit] = 1
        for row in range(len(loose)):
            shared = 0
            for place in range(loose.shape[1]):
                shared += is_active[loose[row, place]]
            overlaps[row] = shared
        for unit in queries[query]:
            is_active[unit] = 0
        _offer_overlaps(overlaps, lists.sealed_rows, len(loose), ids, mask, top_ids, top_scores)
        top_k.finish(top_ids, top_scores)
        for place in range(len(top_ids)):
            if top_ids[place] >= 0:
                top_scores[place] = cosines[signed(min(top_scores[place], len(cosines) - 1))]
