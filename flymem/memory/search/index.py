"""One namespace's search structures, in RAM."""

from datetime import datetime

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.codes import Codec
from flymem.memory.search.ranking import Ranking
from flymem.retrievers import BM25Retriever, CodeRetriever

UNDATED = int(np.iinfo(np.int64).min)
PIECE_BITS = 20


class SearchIndex:
    def __init__(self, codec: Codec, embedder_name: str | None) -> None:
        self._width = codec.code_bytes
        self._codes = CodeRetriever(codec, threads=1)
        self._words = BM25Retriever()
        self._pieces: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._pieces)

    @property
    def nbytes(self) -> int:
        return self._codes.nbytes + self._words.nbytes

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
        self.remove(keys)
        self._pieces.update(zip(keys.tolist(), (len(code) // self._width for code in codes), strict=True))
        packed = np.frombuffer(b"".join(codes), np.uint8).reshape(-1, self._width)
        self._codes.add_codes(self._piece_ids(keys), packed)
        self._words.add(keys, texts=texts)

    def remove(self, keys: Ids) -> None:
        self._codes.remove(self._piece_ids(keys))
        self._words.remove(keys)
        for key in keys.tolist():
            self._pieces.pop(key, None)

    def text_to_embed(self, query: str) -> str:
        return query

    def search(self, query: str, vector: Floats, k: int, allowed: Ids | None, now: datetime) -> Ranking:
        pieces = None if allowed is None else self._piece_ids(allowed)
        near = self._codes.search(vectors=vector[None], k=k + 32, allowed=pieces).ids[0] >> PIECE_BITS
        matching = self._words.search(texts=[query], k=k + 32, allowed=allowed).ids[0]
        keys = np.union1d(near[near >= 0], matching[matching >= 0])
        cosines = np.array([self._codes.score(vector, self._piece_ids(key)).max() for key in keys[:, None]])
        words = self._words.score(query, keys)
        scores = cosines + 0.5 * words / words.max(initial=1e-6)
        best = np.argsort(-scores, kind="stable")[:k]
        return Ranking(keys[best], scores[best], cosines[best])

    def _piece_ids(self, keys: Ids) -> Ids:
        ids = [(key << PIECE_BITS) + n for key in keys.tolist() for n in range(self._pieces.get(key, 0))]
        return np.array(ids, np.int64)
