"""One namespace's search structures. What they answer depends on its live memories and on nothing else.

The code of a memory's n-th piece has the id `key | n << KEY_BITS`, so a short memory's id is its key.
"""

import zlib
from datetime import datetime
from functools import lru_cache

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.codes import Codec
from flymem.index.timeline import NO_DAY, PIECES, Ints, Timeline
from flymem.kernels.jit import kernel
from flymem.retrievers import BM25Retriever, CodeRetriever
from flymem.text.traits import traits_of

UNDATED = int(np.iinfo(np.int64).min)
KEY_BITS = 40
KEY_MASK = (1 << KEY_BITS) - 1
# A memory's traits hold, above their bits, a byte for its cosine with each of the index's directions.
READING_SHIFTS = (8, 16)
READING_STEPS = 127

_EPOCH_DAY = datetime(1970, 1, 1).toordinal()


class SearchIndex:
    """Searches may run side by side, but not beside a write.

    `directions` are up to two unit vectors, along which each memory is read as it is added.
    """

    def __init__(self, codec: Codec, directions: Floats) -> None:
        self.codes = CodeRetriever(codec)
        self.words = BM25Retriever()
        self.timeline = Timeline()
        self._directions = directions

    def __len__(self) -> int:
        return len(self.timeline)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.words.nbytes + self.timeline.nbytes

    def add(
        self,
        keys: Ids,
        texts: list[str],
        codes: list[bytes],
        speakers: list[str | None],
        sessions: list[str | None],
        instants: Ids,
        offsets: Ids,
    ) -> None:
        """A key, below 2**40, gives a memory's place in the order. Adding it again replaces the memory."""
        if not len(keys):
            return
        keys, reversed_order = np.unique(np.asarray(keys, np.int64)[::-1], return_index=True)
        order = (len(texts) - 1 - reversed_order).tolist()
        texts, codes = [texts[at] for at in order], [codes[at] for at in order]
        width = self.codes.codec.code_bytes
        pieces = np.array([len(code) for code in codes], np.int64) // width
        self.codes.remove(self.piece_ids(keys))
        ids = piece_ids(keys, pieces)
        packed = b"".join([code[:width] for code in codes] + [code[width:] for code in codes])
        self.codes.add_codes(ids, np.frombuffer(packed, np.uint8).reshape(-1, width))
        traits = traits_of(texts)
        speakers = [speakers[at] for at in order]
        # The same words from another speaker are no repeat.
        traits[1] ^= np.array([_hashed(name) for name in speakers], np.int32)
        if len(self._directions):
            _note_readings(traits[0], best_of_pieces(self.codes.scores(self._directions, ids), pieces))
        days = _local_days(np.asarray(instants, np.int64), np.asarray(offsets, np.int64))[order]
        self.timeline.put(keys, days, speakers, [sessions[at] for at in order], pieces, traits)
        self.words.add(keys, texts=texts)

    def remove(self, keys: Ids) -> None:
        keys = np.unique(np.asarray(keys, np.int64))
        self.codes.remove(self.piece_ids(keys))
        self.words.remove(keys)
        self.timeline.remove(keys)

    def piece_ids(self, keys: Ids) -> Ids:
        """The ids of the codes of those memories that are there."""
        rows = self.timeline.rows_of(keys)
        return piece_ids(self.timeline.keys[rows], self.timeline.columns[PIECES, rows].astype(np.int64))

    def nearest(self, vector: Floats, depth: int, among: Ids | None) -> Ids:
        """The keys of the nearest memories, however many of the nearest pieces one of them has."""
        if len(self.codes) == len(self.timeline):
            nearest: Ids = self.codes.search(vectors=vector[None], k=depth, allowed=among).ids[0]
            return nearest
        pieces = None if among is None else self.piece_ids(among)
        wanted = 2 * depth
        while True:
            ids = self.codes.search(vectors=vector[None], k=wanted, allowed=pieces).ids[0].tolist()
            keys = list(dict.fromkeys([number & KEY_MASK for number in ids if number >= 0]))
            if len(keys) >= depth or ids[-1] < 0:
                return np.array(keys[:depth] + [-1] * (depth - len(keys)), np.int64)
            wanted *= 4


@kernel
def piece_ids(keys: Ids, pieces: Ids) -> Ids:
    """Every memory's first piece, in order, and then the further pieces of each."""
    ids, further = np.empty(pieces.sum(), np.int64), len(keys)
    for at, key in enumerate(keys):
        ids[at] = key
        for piece in range(1, pieces[at]):
            ids[further] = key | piece << KEY_BITS
            further += 1
    return ids


@kernel
def best_of_pieces(scores: Floats, pieces: Ids) -> Floats:
    """From rows of scores in the order of `piece_ids`, each memory's highest."""
    best = np.empty((len(scores), len(pieces)), np.float32)
    for row in range(len(scores)):
        further = len(pieces)
        for at in range(len(pieces)):
            best[row, at] = scores[row, at]
            for _ in range(1, pieces[at]):
                best[row, at] = max(best[row, at], scores[row, further])
                further += 1
    return best


@kernel
def _note_readings(traits: Ints, cosines: Floats) -> None:
    for row in range(len(cosines)):
        for at in range(len(traits)):
            steps = round(min(max(cosines[row, at], -1.0), 1.0) * READING_STEPS)
            traits[at] |= (steps & 255) << READING_SHIFTS[row]


@lru_cache(maxsize=1024)
def _hashed(speaker: str | None) -> int:
    return zlib.crc32((speaker or "").encode()) >> 1


def _local_days(instants: Ids, offsets: Ids) -> Ids:
    """The date on the speaker's own calendar, which is the one that a query will name."""
    return np.where(instants == UNDATED, NO_DAY, (instants // 10**6 + offsets) // 86_400 + _EPOCH_DAY)
