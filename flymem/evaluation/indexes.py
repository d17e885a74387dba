"""A conversation inside a retriever or a memory system, which grows as its questions come to see more."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids
from flymem.errors import InputError
from flymem.evaluation.baselines import windows
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Stage, Turn
from flymem.evaluation.metrics import RESULTS_A_TURN


class Size(NamedTuple):
    """NaN where a method does not say."""

    bytes_per_memory: float = math.nan
    fixed_bytes: float = math.nan
    code_bytes: float = math.nan
    """The share of a `Memory`'s bytes that is codes."""


class Found(NamedTuple):
    turns: Ids
    """A row for each question: positions in the conversation, best first, with -1 for none."""
    scores: NDArray[np.float64]
    confidence: dict[int, float | None]
    """By row, from a method that gives one and was asked to."""


class Index(Protocol):
    embeds: bool
    """Whether it uses the benchmark's embedder."""

    @property
    def size(self) -> Size: ...

    def grow(self, stage: Stage) -> None:
        """Add the stage's new turns."""

    def search(self, stage: Stage, found: Found, with_confidence: bool) -> None:
        """Fill in the rows of the stage's questions."""

    def close(self) -> None: ...


def ask_all(index: Index, corpus: Corpus, ks: Sequence[int], with_confidence: bool = False) -> list[Found]:
    """What a new, empty index finds at each k, with every question asked of just the turns that it sees."""
    conversation = corpus.conversation
    most = len(conversation.turns) * (1 if isinstance(index, RetrieverIndex) else RESULTS_A_TURN)
    shapes = [(len(conversation.questions), min(k, most)) for k in ks]
    founds = [Found(np.full(shape, -1), np.full(shape, -np.inf), {}) for shape in shapes]
    for stage in conversation.stages():
        if stage.stop:
            index.grow(stage)
            for found in founds:
                index.search(stage, found, with_confidence)
    return founds


def remember_turns(system: Any, turns: Iterable[Turn]) -> None:
    """Remember turns as an agent would: in order, with speaker, session and time."""
    if items := [turn.as_memory() for turn in turns if turn.content.strip()]:
        system.remember_many(items)


class RetrieverIndex:
    """Turns get their ids, and go in, in a random order, so that no tie-break can favour early turns."""

    def __init__(self, retriever: Any, corpus: Corpus, seed: int) -> None:
        self._retriever, self._corpus = retriever, corpus
        self._order = corpus.shuffled(seed)
        self._id_of = np.argsort(self._order)
        self._vectors = None if getattr(retriever, "needs", "vectors") == "texts" else corpus.vectors
        self._held, self.embeds = 0, self._vectors is not None

    @property
    def size(self) -> Size:
        retriever, mean_bytes = self._retriever, self._vectors.mean_bytes if self._vectors else 0
        if hasattr(retriever, "bytes_per_vector"):
            return Size(retriever.bytes_per_vector, getattr(retriever, "fixed_bytes", np.nan) + mean_bytes)
        return Size(getattr(retriever, "nbytes", np.nan) / max(self._held, 1))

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
        _close(self._retriever)


class WindowedIndex(RetrieverIndex):
    """Gives a keyword retriever each turn's window, and gives it again when a later turn widens it."""

    def _new_texts(self, stage: Stage) -> dict[int, str]:
        return windows(self._corpus.conversation.turns[: stage.stop], stage.start)


class SystemIndex:
    """A memory system, through the calls that `Memory` has: `remember_many`, `recall` and `close`."""

    def __init__(self, system: Any, corpus: Corpus, embeds: bool = False) -> None:
        from flymem.memory import Memory

        self._system, self._corpus, self.embeds = system, corpus, embeds
        self._is_ours, self._held = isinstance(system, Memory), 0
        self._empty_bytes = getattr(system, "nbytes", math.nan)

    @property
    def size(self) -> Size:
        codes, count = self._system.stats().code_bytes if self._is_ours else math.nan, max(self._held, 1)
        added = getattr(self._system, "nbytes", math.nan) - self._empty_bytes
        return Size(added / count, self._empty_bytes, codes / count)

    def grow(self, stage: Stage) -> None:
        remember_turns(self._system, self._corpus.conversation.turns[stage.start : stage.stop])
        self._held = stage.stop

    def search(self, stage: Stage, found: Found, with_confidence: bool) -> None:
        k = found.turns.shape[1]
        for row in stage.rows:
            question = self._corpus.conversation.questions[row]
            now = question.asked_at or stage.latest
            if with_confidence and self._is_ours:
                context = self._system.context(question.text, k, max_tokens=None, now=now)
                results, found.confidence[row] = context.hits, context.confidence
            else:
                results = self._system.recall(question.text, k, now=now)
            if isinstance(results, str | Mapping) or not isinstance(results, Iterable):
                raise InputError(f"recall must return a list of results, not {results!r:.60}")
            for place, result in zip(range(k), results, strict=False):
                found.turns[row, place], found.scores[row, place] = self._read(result, place)

    def _read(self, result: Any, place: int) -> tuple[int, float]:
        """A result's turn and score. One that has no score gets the inverse of its rank."""
        if isinstance(result, Mapping):
            id_, score = result.get("id"), result.get("score")
        else:
            id_, score = getattr(result, "id", result), getattr(result, "score", None)
        position = self._corpus.positions.get(id_, self._held) if isinstance(id_, str) else self._held
        if position >= self._held:
            raise InputError(
                f"recall returned {result!r:.80}, which does not name a turn that it was given: "
                "return the turn's id, or an object or dictionary with that as its `id`"
            )
        if isinstance(score, int | float | np.floating) and math.isfinite(score):
            return position, float(score)
        return position, 1 / (place + 1)

    def close(self) -> None:
        _close(self._system)


def _close(method: Any) -> None:
    if hasattr(method, "close"):
        method.close()
