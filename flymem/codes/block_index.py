"""Codes stored for `block_scan`, which SimHash and the compact code share."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from flymem.arrays import Bytes, Floats, Ids, State, saved_array, with_room
from flymem.codes import block_scan
from flymem.codes.base import Codec, CodeIndex, CodeSearch
from flymem.codes.block_scan import Owners, Rough
from flymem.codes.blocks import addresses_of, heads_and_tails
from flymem.codes.probes import gather_codes, round_probes, score_rows
from flymem.kernels.lookup import has_six_bit_shuffle
from flymem.threads import in_parallel, split

_NO_BLOCKS = np.empty((0, 2), np.int64)
_QUERIES_AT_ONCE = 64
SPARE_TAILS = 7  # The scan reads the last tail as whole words.
_BYTES_WORTH_A_THREAD = 4 << 20  # Waking a thread costs about as much as scanning this.


class BlockCodec(Codec):
    anchor_count = 0
    bitwise = True  # Whether each bit of the head adds to the score by itself.

    @abstractmethod
    def probes(self, queries: Floats) -> Floats: ...

    @abstractmethod
    def shortlist(self, k: int) -> int:
        """How many of the best rough scores are likely to hold the best k. Exactly k if they are exact."""

    def to_cosines(self, scores: Floats) -> None:
        """Turn scores into estimates of the cosine in place, unless they are already."""

    def new_index(self) -> CodeIndex:
        return BlockIndex(self)

    def view(self, buffer: Bytes, count: int) -> Ids:
        return addresses_of(*heads_and_tails(buffer, count, self.head_bytes, self.code_bytes))

    def joined(self, views: Sequence[Ids]) -> CodeSearch:
        return BlockSearch(self, np.concatenate([_NO_BLOCKS, *views]))


class BlockSearch(CodeSearch):
    """Codes in blocks that lie anywhere. `blocks` has the addresses of each one's heads and tails."""

    _owners: Owners = np.empty(0, np.int32)

    def __init__(self, codec: BlockCodec, blocks: Ids) -> None:
        self._codec, self._blocks = codec, blocks
        self._shape = codec.anchor_count, codec.head_bytes, codec.code_bytes - codec.head_bytes
        self._by_sixes = (
            codec.bitwise and (codec.head_bytes - codec.anchor_count) % 3 == 0 and has_six_bit_shuffle()
        )

    @property
    def nbytes(self) -> int:
        return self._blocks.nbytes

    def _slots_of(self, rows: Ids) -> Ids:
        return rows

    def codes(self, rows: Ids) -> Bytes:
        return gather_codes(self._blocks, self._shape, self._slots_of(rows), rows)

    def scores(self, queries: Floats, rows: Ids) -> Floats:
        scores = score_rows(
            self._blocks, self._shape, self._codec.probes(queries), self._slots_of(rows), rows
        )
        self._codec.to_cosines(scores)
        return scores

    def search(
        self, queries: Floats, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats, threads: int
    ) -> None:
        if len(queries) > _QUERIES_AT_ONCE:
            for start in range(0, len(queries), _QUERIES_AT_ONCE):
                some = slice(start, start + _QUERIES_AT_ONCE)
                BlockSearch.search(self, queries[some], ids, mask, best_ids[some], best_scores[some], threads)
            return
        codec = self._codec
        probes, shortlist = codec.probes(queries), codec.shortlist(best_ids.shape[1])
        tables, weights = round_probes(probes, codec.anchor_count, codec.head_bytes, self._by_sixes)
        maxima = self._block_maxima(tables, weights, mask, shortlist, threads)
        block_scan.rescore(
            self._blocks,
            self._shape,
            self._owners,
            ids,
            mask,
            probes,
            tables,
            weights,
            maxima,
            shortlist,
            best_ids,
            best_scores,
        )
        codec.to_cosines(best_scores)

    def _block_maxima(
        self, tables: Bytes, weights: Rough, mask: Bytes, shortlist: int, threads: int
    ) -> Rough:
        count = len(self._blocks)
        maxima = np.zeros((len(tables), (count + 63) // 64 * 64), np.uint16)
        if count <= shortlist + shortlist // 2:  # Most would be scored twice, so all skip the first pass.
            maxima[:, :count] = 1
            return maxima
        scan = partial(block_scan.block_maxima, self._blocks, self._shape, mask, tables, weights, maxima)
        threads = min(threads, 64 * count * self._codec.head_bytes // _BYTES_WORTH_A_THREAD)
        if threads > 1:
            in_parallel(lambda some: scan(some.start, some.stop), split(count, threads))
        else:
            scan(0, count)
        return maxima


class BlockIndex(BlockSearch, CodeIndex):
    def __init__(self, codec: BlockCodec) -> None:
        super().__init__(codec, _NO_BLOCKS)
        self._count = 0
        self._heads: Bytes = np.zeros((0, codec.head_bytes, 64), np.uint8)
        self._tails: Bytes = np.zeros((SPARE_TAILS, codec.code_bytes - codec.head_bytes), np.uint8)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy's arrays lie elsewhere."""
        vars(self).update(state)
        self._blocks = addresses_of(self._heads[: len(self._blocks)], self._tails)

    @property
    def nbytes(self) -> int:
        return self._heads.nbytes + self._tails.nbytes + self._blocks.nbytes

    def state(self) -> State:
        return {"heads": self._heads[: len(self._blocks)], "tails": self._tails[: self._count + SPARE_TAILS]}

    def restore(self, state: State, count: int) -> None:
        self._heads = saved_array(state, "heads", np.uint8, (count + 63) // 64, *self._heads.shape[1:])
        self._tails = saved_array(state, "tails", np.uint8, count + SPARE_TAILS, self._tails.shape[1])
        self._blocks, self._count = addresses_of(self._heads, self._tails), count

    def append(self, codes: Bytes) -> None:
        first, stop, width = self._count, self._count + len(codes), self._codec.head_bytes
        count = (stop + 63) // 64
        heads = with_room(self._heads, count)
        tails = with_room(self._tails, stop + SPARE_TAILS)
        rows = np.arange(first, stop)
        heads[rows >> 6, :, rows & 63], tails[first:stop] = codes[:, :width], codes[:, width:]
        moved = heads is not self._heads or tails is not self._tails or count > len(self._blocks)
        blocks = addresses_of(heads[:count], tails) if moved else self._blocks
        self._heads, self._tails, self._blocks, self._count = heads, tails, blocks, stop
