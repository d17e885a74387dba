"""The two strongest simple methods that a memory system should beat: plain fusion and windowed BM25."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.evaluation.datasets import Turn
from flymem.kernels.top_k import best_of
from flymem.retrievers import BM25Retriever
from flymem.retrievers.base import Results

_EITHER_SIDE = 2


class Fusion:
    """Adds the z-scores of exact cosine and of BM25, each taken over everything that it holds."""

    seeded = False

    def __init__(self) -> None:
        self._bm25 = BM25Retriever(threads=1)
        self._ids: Ids = np.zeros(0, np.int64)
        self._vectors: Floats = np.zeros(0, np.float32)

    @property
    def nbytes(self) -> int:
        return self._vectors.nbytes + self._bm25.nbytes

    def add(self, ids: Ids, texts: list[str], vectors: Floats) -> None:
        self._bm25.add(ids, texts=texts)
        self._ids = np.append(self._ids, ids)
        self._vectors = np.append(self._vectors, vectors).reshape(len(self._ids), -1)

    def search(self, texts: list[str], vectors: Floats, k: int) -> Results:
        found = [self._best(text, vector, k) for text, vector in zip(texts, vectors, strict=True)]
        return Results(*map(np.concatenate, zip(*found, strict=True)))

    def _best(self, text: str, vector: Floats, k: int) -> Results:
        scores = _z_scores(self._vectors @ vector) + _z_scores(self._bm25.score(text, self._ids))
        return Results(*best_of(self._ids[None], scores[None], k))


def _z_scores(scores: Floats) -> Floats:
    return np.asarray((scores - scores.mean()) / (scores.std() or 1))


def windows(turns: Sequence[Turn], first_new: int) -> dict[int, str]:
    """By position, each turn's date and text with its neighbours in the session, where that is new.

    The turn's own text counts twice, or all five turns around a match would rank alike. The window of an old
    turn is new when a new turn falls into it. A turn with no session stands alone.
    """
    sessions: dict[str | int, list[int]] = defaultdict(list)
    for position, turn in enumerate(turns):
        sessions[turn.session or position].append(position)
    texts = {}
    for members in sessions.values():
        for place, position in enumerate(members):
            window = members[max(0, place - _EITHER_SIDE) : place + _EITHER_SIDE + 1]
            if window[-1] >= first_new:
                at = turns[position].at
                date = f"{at.day} {at:%B %Y}" if at else ""
                texts[position] = "\n".join([date, *(turns[n].indexed_text for n in (position, *window))])
    return texts
