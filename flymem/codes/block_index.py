"""Codes stored for `block_scan`, which SimHash and the compact code share."""

from abc import abstractmethod
from functools import partial

import numpy as np

from flymem.arrays import Bytes, Floats, Ids, with_room
from flymem.codes import block_scan
from flymem.codes.base import Codec, CodeIndex
from flymem.codes.block_scan import Rough
from flymem.codes.probes import round_probes, score_rows
from flymem.kernels.lookup import has_six_bit_shuffle
from flymem.threads import in_parallel, split

_QUERIES_AT_ONCE = 64
_BYTES_WORTH_A_THREAD = 4 << 20  # Waking a thread costs about as much as scanning this.


class BlockCodec(Codec):
    anchor_count = 0
    head_bytes: int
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


class BlockIndex(CodeIndex):
    def __init__(self, codec: BlockCodec) -> None:
        self._codec = codec
        self._count = 0
        self._by_sixes = (
            codec.bitwise and (codec.head_bytes - codec.anchor_count) % 3 == 0 and has_six_bit_shuffle()
        )
        self._heads: Bytes = np.zeros((0, codec.head_bytes, 64), np.uint8)
        self._tails: Bytes = np.zeros((0, codec.code_bytes - codec.head_bytes), np.uint8)

    @property
    def nbytes(self) -> int:
        return self._heads.nbytes + self._tails.nbytes

    def append(self, codes: Bytes) -> None:
        first, stop, width = self._count, self._count + len(codes), self._codec.head_bytes
        self._heads = with_room(self._heads, (stop + 63) // 64)
        self._tails = with_room(self._tails, stop + 7)  # The scan reads the last tail as whole words.
        rows = np.arange(first, stop)
        self._heads[rows >> 6, :, rows & 63] = codes[:, :width]
        self._tails[first:stop] = codes[:, width:]
        self._count = stop

    def codes(self, rows: Ids) -> Bytes:
        return np.concatenate([self._heads[rows >> 6, :, rows & 63], self._tails[rows]], axis=1)

    def scores(self, queries: Floats, rows: Ids) -> Floats:
        codec = self._codec
        scores = score_rows(self._heads, self._tails, codec.anchor_count, codec.probes(queries), rows)
        codec.to_cosines(scores)
        return scores

    def search(
        self, queries: Floats, ids: Ids, mask: Bytes, best_ids: Ids, best_scores: Floats, threads: int
    ) -> None:
        if len(queries) > _QUERIES_AT_ONCE:
            for start in range(0, len(queries), _QUERIES_AT_ONCE):
                some = slice(start, start + _QUERIES_AT_ONCE)
                self.search(queries[some], ids, mask, best_ids[some], best_scores[some], threads)
            return
        codec, heads, anchors = self._codec, self._heads, self._codec.anchor_count
        probes, shortlist = codec.probes(queries), codec.shortlist(best_ids.shape[1])
        tables, weights = round_probes(probes, anchors, codec.head_bytes, self._by_sixes)
        maxima = self._block_maxima(tables, weights, mask, shortlist, threads)
        block_scan.rescore(
            heads,
            self._tails,
            anchors,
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
        blocks = (self._count + 63) // 64
        maxima = np.zeros((len(tables), (blocks + 63) // 64 * 64), np.uint16)
        if blocks <= shortlist + shortlist // 2:  # Most would be scored twice, so all skip the first pass.
            maxima[:, :blocks] = 1
            return maxima
        scan = partial(
            block_scan.block_maxima, self._heads, self._codec.anchor_count, mask, tables, weights, maxima
        )
        threads = min(threads, self._heads.nbytes // _BYTES_WORTH_A_THREAD)
        if threads > 1:
            in_parallel(lambda some: scan(some.start, some.stop), split(blocks, threads))
        else:
            scan(0, blocks)
        return maxima
