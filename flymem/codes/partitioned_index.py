"""Compact codes whose heads are stored list by list, so that a search can read only some of them.

Tails stay in the order of their rows. A head has a slot in its home list, and perhaps another in a second
list. Lists follow each other with no gap. New heads wait after the last list until enough have come to be
worth laying all out again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import (
    Bytes,
    Floats,
    Ids,
    State,
    aligned_zeros,
    saved_array,
    saved_starts,
    with_room,
    written,
)
from flymem.codes.base import CodeIndex
from flymem.codes.block_index import SPARE_TAILS, BlockSearch
from flymem.codes.block_scan import Owners
from flymem.codes.blocks import addresses_of
from flymem.codes.compact import Compact
from flymem.codes.list_scan import search_lists
from flymem.codes.lists import Sorter
from flymem.kernels.jit import kernel
from flymem.kernels.locate import add_row, has_row
from flymem.kernels.simd import bits, load_mask, lowest_bit

FEWEST_FOR_LISTS = 1 << 15  # A smaller index is scanned whole about as quickly.
_FEWEST_WAITING = 512
_WAITING_ONE_IN = 512
_QUERIES_AT_ONCE = 64
_LONGER_SHORTLIST = 1.2  # A head in two lists can take two of its places.


class PartitionedIndex(BlockSearch, CodeIndex):
    _codec: Compact

    def __init__(self, codec: Compact, threads: int) -> None:
        super().__init__(codec, np.empty((0, 2), np.int64))
        self._threads, self._count, self._filled = threads, 0, 0
        self._tails: Bytes = np.zeros((SPARE_TAILS, codec.code_bytes - codec.head_bytes), np.uint8)
        self._slots: NDArray[np.int32] = np.zeros((0, 2), np.int32)  # Each row's two, or its one twice.
        self._heads: Bytes = np.zeros((0, codec.head_bytes, 64), np.uint8)
        self._owners = np.zeros(0, np.int32)
        self._live: Bytes = np.zeros(0, np.uint8)  # A bit a slot.
        self._live_homes: Bytes | None = None  # Made when a full scan needs it.
        self._centres, self._starts, self._limits = self._heads, np.zeros(1, np.int64), np.zeros(0, np.int64)
        self._find_blocks()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy's arrays lie elsewhere."""
        vars(self).update(state)
        self._find_blocks()

    def _find_blocks(self) -> None:
        self._blocks = addresses_of(self._heads[: (self._filled + 63) // 64], self._tails)
        self._centre_blocks = addresses_of(self._centres, self._tails)

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    @property
    def lookup_bytes(self) -> int:
        second_heads = (self._filled - self._count) * self._codec.head_bytes
        return second_heads + self._centres.nbytes + 4 * self._filled + 8 * self._count

    def _slots_of(self, rows: Ids) -> Ids:
        return np.asarray(self._slots[rows, 0], np.int64)

    def append(self, codes: Bytes) -> None:
        self._live_homes = None
        width, rows = self._codec.head_bytes, np.arange(self._count, self._count + len(codes))
        slots, blocks = rows + (self._filled - self._count), (self._filled + len(codes) + 63) // 64
        heads, live = with_room(self._heads, blocks), with_room(self._live, 8 * blocks)
        tails = with_room(self._tails, self._count + len(codes) + SPARE_TAILS)
        heads[slots >> 6, :, slots & 63], tails[rows] = codes[:, :width], codes[:, width:]
        owners = written(with_room(self._owners, 64 * blocks), self._filled, rows)
        self._slots = written(self._slots, self._count, slots[:, None])
        _add_slots(live, slots)
        moved = heads is not self._heads or tails is not self._tails or blocks > len(self._blocks)
        addresses = addresses_of(heads[:blocks], tails) if moved else self._blocks
        self._heads, self._tails, self._blocks, self._owners, self._live = (
            heads,
            tails,
            addresses,
            owners,
            live,
        )
        self._count, self._filled = self._count + len(codes), self._filled + len(codes)
        waiting = self._filled - self._starts[-1]
        if self._count >= FEWEST_FOR_LISTS and waiting >= max(
            _FEWEST_WAITING, self._count // _WAITING_ONE_IN
        ):
            self._sort_into_lists(self._count - waiting)

    def retire(self, rows: Ids) -> None:
        slots, self._live_homes = self._slots[rows].ravel(), None
        np.bitwise_and.at(self._live, slots >> 3, ~(1 << (slots & 7)).astype(np.uint8))

    def _sort_into_lists(self, listed: int) -> None:
        width, lists = self._codec.head_bytes, len(self._limits)
        list_of_slot = np.repeat(np.arange(lists, dtype=np.int32), np.diff(self._starts))
        centres, choices, limits = Sorter(self._codec, self.codes, self._threads).with_new_rows(
            self._centres.transpose(0, 2, 1).reshape(-1, width)[:lists],
            list_of_slot[self._slots[:listed]],
            self._limits,
            self._count,
        )
        starts, slots, owners, live = _placed(choices, len(centres), self._slots, self._live)
        heads = aligned_zeros((len(owners) // 64, width, 64), np.uint8)
        _copy_heads(self._heads, self._slots, owners, heads)
        blocks, numbers = (
            aligned_zeros((-(-len(centres) // 64), width, 64), np.uint8),
            np.arange(len(centres)),
        )
        blocks[numbers >> 6, :, numbers & 63] = centres
        # In one step, so that Ctrl-C leaves the old layout or the new.
        vars(self).update(
            _heads=heads,
            _blocks=addresses_of(heads, self._tails),
            _slots=slots,
            _owners=owners,
            _live=live,
            _filled=int(starts[-1]),
            _starts=starts,
            _limits=limits,
            _centres=blocks,
            _centre_blocks=addresses_of(blocks, self._tails),
        )

    def search(
        self, queries: Floats, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats, threads: int
    ) -> None:
        homes = _homes(mask, self._slots, self._count, len(self._live))
        super().search(queries, ids, homes, best_ids, best_scores, threads)

    def search_nearby(
        self,
        queries: Floats,
        ids: Ids,
        alive: Bytes,
        best_ids: Ids,
        best_scores: Floats,
        threads: int,
        effort: float,
    ) -> None:
        """`search` among the rows that were not retired, reading only the lists near each query."""
        if not len(self._limits):
            return super().search(queries, ids, self._live, best_ids, best_scores, threads)
        if len(queries) > _QUERIES_AT_ONCE:
            for start in range(0, len(queries), _QUERIES_AT_ONCE):
                some = slice(start, start + _QUERIES_AT_ONCE)
                self.search_nearby(
                    queries[some], ids, alive, best_ids[some], best_scores[some], threads, effort
                )
            return None
        probes, shortlist = (
            self._codec.probes(queries),
            int(self._codec.shortlist(best_ids.shape[1]) * _LONGER_SHORTLIST),
        )
        if search_lists(
            self._blocks,
            self._shape,
            self._owners,
            self._live,
            self._centre_blocks,
            self._starts,
            ids,
            probes,
            self._by_sixes,
            shortlist,
            effort,
            best_ids,
            best_scores,
        ):
            left = np.flatnonzero(best_ids[:, 0] < 0)
            found, scores = best_ids[left], best_scores[left]
            if self._live_homes is None:
                self._live_homes = _homes(alive, self._slots, self._count, len(self._live))
            super().search(queries[left], ids, self._live_homes, found, scores, threads)
            best_ids[left], best_scores[left] = found, scores
        return None

    def state(self) -> State:
        blocks = len(self._blocks)
        return {
            "filled": self._filled,
            "heads": self._heads[:blocks],
            "tails": self._tails[: self._count + SPARE_TAILS],
            "slots": self._slots[: self._count],
            "owners": self._owners[: 64 * blocks],
            "live": self._live[: 8 * blocks],
            "centres": self._centres,
            "starts": self._starts,
            "limits": self._limits,
        }

    def restore(self, state: State, count: int) -> None:
        filled, block = int(state["filled"]), self._heads.shape[1:]
        blocks = (filled + 63) // 64
        self._heads = saved_array(state, "heads", np.uint8, blocks, *block)
        self._tails = saved_array(state, "tails", np.uint8, count + SPARE_TAILS, self._tails.shape[1])
        self._slots = saved_array(state, "slots", np.int32, count, 2, below=filled)
        self._owners = saved_array(state, "owners", np.int32, 64 * blocks, below=count)
        self._live = saved_array(state, "live", np.uint8, 8 * blocks)
        self._limits = saved_array(state, "limits", np.int64, None)
        self._centres = saved_array(state, "centres", np.uint8, (len(self._limits) + 63) // 64, *block)
        self._starts = saved_starts(state, "starts", len(self._limits), min(filled, int(state["starts"][-1])))
        if filled < count:
            raise ValueError("it has fewer heads than rows")
        self._count, self._filled = count, filled
        self._find_blocks()


@kernel
def _add_slots(mask: Bytes, slots: Ids) -> None:
    for slot in slots:
        add_row(mask, slot)


@kernel
def _homes(rows: Bytes, slots: NDArray[np.int32], count: int, size: int) -> Bytes:
    """The mask of these rows' home slots."""
    mask = np.zeros(size, np.uint8)
    for first in range(0, count, 64):
        allowed = bits(load_mask(rows, first >> 3, 64))
        while allowed:
            add_row(mask, slots[first + lowest_bit(allowed), 0])
            allowed &= allowed - 1
    return mask


@kernel
def _placed(
    choices: NDArray[np.int32], lists: int, old_slots: NDArray[np.int32], old_live: Bytes
) -> tuple[Ids, NDArray[np.int32], Owners, Bytes]:
    """A counting sort of the rows into their lists: the lists' starts, slots, owners and live slots."""
    starts = np.zeros(lists + 1, np.int64)
    for row in range(len(choices)):
        starts[choices[row, 0] + 1] += 1
        starts[choices[row, 1] + 1] += choices[row, 1] != choices[row, 0]
    for number in range(lists):
        starts[number + 1] += starts[number]
    blocks, free, slots = (starts[-1] + 63) // 64, starts.copy(), np.empty_like(choices)
    owners, live = np.zeros(64 * blocks, np.int32), np.zeros(8 * blocks, np.uint8)
    for row in range(len(choices)):
        for which in range(1 + (choices[row, 1] != choices[row, 0])):
            slot = free[choices[row, which]]
            free[choices[row, which]] += 1
            slots[row, which], slots[row, 1], owners[slot] = slot, slot, row
            if has_row(old_live, old_slots[row, 0]):
                add_row(live, slot)
    return starts, slots, owners, live


@kernel
def _copy_heads(old: Bytes, old_slots: NDArray[np.int32], owners: Owners, heads: Bytes) -> None:
    for slot in range(len(owners)):
        source = old_slots[owners[slot], 0]
        for byte in range(heads.shape[1]):
            heads[slot >> 6, byte, slot & 63] = old[source >> 6, byte, source & 63]
