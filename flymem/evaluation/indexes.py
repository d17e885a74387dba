"""A conversation inside a retriever or a `Memory`, asked all of its questions at once."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids
from flymem.errors import InputError
from flymem.evaluation.corpus import Corpus

if TYPE_CHECKING:
    from flymem.memory import Hit, Memory


class Size(NamedTuple):
    """NaN where a retriever does not say."""

    bytes_per_memory: float
    fixed_bytes: float


class Found(NamedTuple):
    turns: Ids
    """A row for each question: positions in the conversation, best first, padded with -1."""
    scores: NDArray[np.float64]
    confidence: list[float | None] | None = None


class Index(Protocol):
    size: Size

    def search(self, k: int, with_confidence: bool = False) -> Found: ...

    def varies_with_seed(self, found: Found) -> bool: ...

    def close(self) -> None: ...


class RetrieverIndex:
    """Turns get their ids, and go in, in a random order, so that no tie-break can favour early turns."""

    def __init__(self, retriever: Any, corpus: Corpus, seed: int) -> None:
        self._retriever = retriever
        self._order = corpus.shuffled(seed)
        vectors = None if getattr(retriever, "needs", "vectors") == "texts" else corpus.vectors
        self._queries = {"texts": corpus.question_texts, "vectors": vectors and vectors.questions}
        retriever.add(
            np.arange(len(self._order), dtype=np.int64),
            texts=[corpus.turn_texts[position] for position in self._order.tolist()],
            vectors=vectors and vectors.turns[self._order],
        )
        self._question_count = len(corpus.question_texts)
        self.size = self._measure(vectors.mean_bytes if vectors else 0)

    def _measure(self, mean_bytes: int) -> Size:
        retriever = self._retriever
        if hasattr(retriever, "bytes_per_vector"):
            return Size(retriever.bytes_per_vector, getattr(retriever, "fixed_bytes", np.nan) + mean_bytes)
        return Size(getattr(retriever, "nbytes", np.nan) / len(self._order), np.nan)

    def search(self, k: int, with_confidence: bool = False) -> Found:
        k = min(k, len(self._order))
        ids, scores = map(np.asarray, self._retriever.search(**self._queries, k=k))
        self._check(ids, scores, k)
        return Found(np.where(ids < 0, -1, self._order[ids]), scores.astype(np.float64))

    def _check(self, ids: Ids, scores: NDArray[Any], k: int) -> None:
        """A caller's own retriever must not be able to score by accident, say by repeating a hit."""
        shape = (self._question_count, k)
        if ids.shape != shape or scores.shape != shape or ids.dtype.kind not in "iu":
            raise InputError(
                f"search must return integer ids and scores of shape {shape}, "
                f"not {ids.dtype} {ids.shape} and {scores.shape}"
            )
        if ids.min() < -1 or ids.max() >= len(self._order):
            raise InputError("search returned an id that was never added")
        ordered = np.sort(ids, axis=1)
        if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
            raise InputError("search returned one id twice for one query")
        if not np.isfinite(scores[ids >= 0]).all():
            raise InputError("search returned a score that is NaN or infinite")

    def varies_with_seed(self, found: Found) -> bool:
        ties = (found.scores[:, 1:] == found.scores[:, :-1]) & (found.turns[:, 1:] >= 0)
        return bool(getattr(self._retriever, "seeded", True) or ties.any())

    def close(self) -> None:
        """A retriever holds nothing but memory."""


class MemoryIndex:
    """`Memory` as an agent uses it: turns remembered in order, with speaker, session and time."""

    def __init__(self, memory: "Memory", corpus: Corpus) -> None:
        self._memory, self._corpus = memory, corpus
        turns = corpus.conversation.turns
        memory.remember_many(
            {
                "id": turn.id,
                "text": turn.content,
                "speaker": turn.speaker or None,
                "session": turn.session,
                "at": turn.at,
            }
            for turn in turns
            if turn.content.strip()
        )
        self._latest: datetime | None = max((turn.at for turn in turns if turn.at), default=None)
        stats = memory.stats()
        self.size = Size(stats.code_bytes / max(stats.memories, 1), np.nan)

    def search(self, k: int, with_confidence: bool = False) -> Found:
        k = min(k, len(self._corpus.positions))
        asked = [(q.text, q.asked_at or self._latest) for q in self._corpus.conversation.questions]
        if not with_confidence:
            return self._found([self._memory.recall(text, k, now=now) for text, now in asked], k)
        contexts = [self._memory.context(text, k, max_tokens=None, now=now) for text, now in asked]
        found = self._found([context.hits for context in contexts], k)
        return found._replace(confidence=[context.confidence for context in contexts])

    def _found(self, hits_by_question: Sequence[Sequence["Hit"]], k: int) -> Found:
        shape = (len(hits_by_question), k)
        found = Found(np.full(shape, -1), np.full(shape, -np.inf))
        for row, hits in enumerate(hits_by_question):
            found.turns[row, : len(hits)] = [self._corpus.positions[hit.id] for hit in hits]
            found.scores[row, : len(hits)] = [hit.score for hit in hits]
        return found

    def varies_with_seed(self, found: Found) -> bool:
        return False

    def close(self) -> None:
        self._memory.close()
