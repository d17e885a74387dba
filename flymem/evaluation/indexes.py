"""A conversation inside a retriever or a `Memory`, which grows as its questions come to see more of it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids
from flymem.errors import InputError
from flymem.evaluation.baselines import windows
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Stage, Turn

if TYPE_CHECKING:
    from flymem.memory import Memory


class Size(NamedTuple):
    """NaN where a retriever does not say."""

    bytes_per_memory: float
    fixed_bytes: float


class Found(NamedTuple):
    turns: Ids
    """A row for each question: positions in the conversation, best first, padded with -1."""
    scores: NDArray[np.float64]
    confidence: dict[int, float | None]
    """By row, from a method that gives one and was asked to."""


class Index(Protocol):
    @property
    def size(self) -> Size: ...

    def grow(self, stage: Stage) -> None:
        """Add the stage's new turns."""

    def search(self, stage: Stage, found: Found, with_confidence: bool) -> None:
        """Fill in the rows of the stage's questions."""

    def varies_with_seed(self, found: Found) -> bool: ...

    def close(self) -> None: ...


def ask_all(index: Index, corpus: Corpus, ks: Sequence[int], with_confidence: bool = False) -> list[Found]:
    """What a new, empty index finds at each k, with every question asked of just the turns that it sees."""
    conversation = corpus.conversation
    shapes = [(len(conversation.questions), min(k, len(conversation.turns))) for k in ks]
    founds = [Found(np.full(shape, -1), np.full(shape, -np.inf), {}) for shape in shapes]
    for stage in conversation.stages():
        if stage.stop:
            index.grow(stage)
            for found in founds:
                index.search(stage, found, with_confidence)
    return founds


def remember_turns(memory: "Memory", turns: Iterable[Turn]) -> None:
    """Remember turns as an agent would: in order, with speaker, session and time."""
    memory.remember_many(turn.as_memory() for turn in turns if turn.content.strip())


class RetrieverIndex:
    """Turns get their ids, and go in, in a random order, so that no tie-break can favour early turns."""

    def __init__(self, retriever: Any, corpus: Corpus, seed: int) -> None:
        self._retriever, self._corpus = retriever, corpus
        self._order = corpus.shuffled(seed)
        self._id_of = np.argsort(self._order)
        self._vectors = None if getattr(retriever, "needs", "vectors") == "texts" else corpus.vectors
        self._held = 0

    @property
    def size(self) -> Size:
        retriever, mean_bytes = self._retriever, self._vectors.mean_bytes if self._vectors else 0
        if hasattr(retriever, "bytes_per_vector"):
            return Size(retriever.bytes_per_vector, getattr(retriever, "fixed_bytes", np.nan) + mean_bytes)
        return Size(getattr(retriever, "nbytes", np.nan) / max(self._held, 1), np.nan)

    def grow(self, stage: Stage) -> None:
        texts = self._new_texts(stage)
        ids = np.sort(self._id_of[list(texts)])
        self._retriever.add(
            ids,
            texts=[texts[position] for position in self._order[ids].tolist()],
            vectors=self._vectors and self._vectors.turns[self._order[ids]],
        )
        self._held = stage.stop

    def _new_texts(self, stage: Stage) -> dict[int, str]:
        return dict(enumerate(self._corpus.turn_texts[stage.start : stage.stop], stage.start))

    def search(self, stage: Stage, found: Found, with_confidence: bool) -> None:
        rows, k = stage.rows, min(found.turns.shape[1], self._held)
        texts = [self._corpus.question_texts[row] for row in rows]
        vectors = self._vectors and self._vectors.questions[rows]
        ids, scores = map(np.asarray, self._retriever.search(texts=texts, vectors=vectors, k=k))
        self._check(ids, scores, (len(rows), k))
        found.turns[rows, :k], found.scores[rows, :k] = np.where(ids < 0, -1, self._order[ids]), scores

    def _check(self, ids: Ids, scores: NDArray[Any], shape: tuple[int, int]) -> None:
        """A caller's own retriever must not be able to score by accident, say by repeating a hit."""
        if ids.shape != shape or scores.shape != shape or ids.dtype.kind not in "iu":
            raise InputError(
                f"search must return integer ids and scores of shape {shape}, "
                f"not {ids.dtype} {ids.shape} and {scores.shape}"
            )
        if (
            ids.min() < -1
            or ids.max() >= len(self._order)
            or (self._order[ids[ids >= 0]] >= self._held).any()
        ):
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


class WindowedIndex(RetrieverIndex):
    """Gives a keyword retriever each turn's window, and gives it again when a later turn widens it."""

    def _new_texts(self, stage: Stage) -> dict[int, str]:
        return windows(self._corpus.conversation.turns[: stage.stop], stage.start)


class MemoryIndex:
    """`Memory` as an agent uses it."""

    def __init__(self, memory: "Memory", corpus: Corpus) -> None:
        self._memory, self._corpus = memory, corpus

    @property
    def size(self) -> Size:
        stats = self._memory.stats()
        return Size(stats.code_bytes / max(stats.memories, 1), np.nan)

    def grow(self, stage: Stage) -> None:
        remember_turns(self._memory, self._corpus.conversation.turns[stage.start : stage.stop])

    def search(self, stage: Stage, found: Found, with_confidence: bool) -> None:
        k = found.turns.shape[1]
        for row in stage.rows:
            question = self._corpus.conversation.questions[row]
            now = question.asked_at or stage.latest
            if with_confidence:
                context = self._memory.context(question.text, k, max_tokens=None, now=now)
                hits, found.confidence[row] = context.hits, context.confidence
            else:
                hits = self._memory.recall(question.text, k, now=now)
            found.turns[row, : len(hits)] = [self._corpus.positions[hit.id] for hit in hits]
            found.scores[row, : len(hits)] = [hit.score for hit in hits]

    def varies_with_seed(self, found: Found) -> bool:
        return False

    def close(self) -> None:
        self._memory.close()
