"""Codes stored for `block_scan`, which SimHash and the compact code share."""

from abc import abstractmethod

import numpy as np

from flymem.arrays import Bytes, Floats, Ids, with_room
from flymem.codes import block_scan
from flymem.codes.base import Codec, CodeIndex
from flymem.codes.probes import round_probes, score_rows
from flymem.threads import in_parallel, split

_QUERIES_AT_ONCE = 64
_BYTES_WORTH_A_THREAD = 4 << 20  # Waking a thread costs about as much as scanning this.


class BlockCodec(Codec):
    anchor_count = 0
    head_bytes: int

    @abstractmethod
    def probes(self, queries: Floats) -> Floats: ...

    @abstractmethod
    def shortlist(self, k: int) -> int:
        """How many of the best rough scores are likely to hold the best k full scores."""

    def to_cosines(self, scores: Floats) -> None:  # noqa: B027
        """Turn scores into estimates of the cosine in place, unless they are already."""

    def new_index(self) -> CodeIndex:
        return BlockIndex(self)


class BlockIndex(CodeIndex):
    def __init__(self, codec: BlockCodec) -> None:
        self._codec = codec
        self._count = 0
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

    def score(self, query: Floats, rows: Ids) -> Floats:
        codec = self._codec
        scores = score_rows(self._heads, self._tails, codec.anchor_count, codec.probes(query)[0], rows)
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
        codec, heads, tails, anchors = self._codec, self._heads, self._tails, self._codec.anchor_count
        probes, shortlist = codec.probes(queries), codec.shortlist(best_ids.shape[1])
        threads = min(threads, heads.nbytes // _BYTES_WORTH_A_THREAD)
        if threads > 1:
            rounded = self._scan_in_parts(probes, mask, threads)
            block_scan.rescore(
                heads, tails, anchors, ids, mask, probes, *rounded, shortlist, best_ids, best_scores
            )
        else:
            block_scan.search(
                heads, tails, anchors, self._count, ids, mask, probes, shortlist, best_ids, best_scores
            )
        codec.to_cosines(best_scores)

    def _scan_in_parts(
        self, probes: Floats, mask: Bytes, threads: int
    ) -> tuple[Bytes, block_scan.Rough, block_scan.Rough]:
        anchors, blocks = self._codec.anchor_count, (self._count + 63) // 64
        tables, weights = round_probes(probes, anchors, self._codec.head_bytes)
        maxima = block_scan.no_maxima(len(probes), blocks)

        def scan(some: slice) -> None:
            block_scan.block_maxima(
                self._heads, anchors, mask, tables, weights, some.start, some.stop, maxima
            )

        in_parallel(scan, split(blocks, threads))
        return tables, weights, maxima
