"""Putting a set's questions to `Memory`, or to a baseline. Either gives a ranking for each question id."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime
from typing import NamedTuple

from flymem import Memory
from flymem.embedders import TUNED_INT8_MODEL, CachedEmbedder, Embedder, load_embedder
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Conversation, Question
from flymem.evaluation.indexes import ask_all, remember_turns
from flymem.evaluation.methods import index_builders


class Asked(NamedTuple):
    store: Conversation
    question: Question
    memory: Memory
    """Holds just what the question may see, under the store's own ids, until the next one is drawn."""
    now: datetime | None


class Ranked(NamedTuple):
    ids: Sequence[str]
    """Of memories, best first."""
    confidence: float | None = None


def questions_with_memory(
    store: Conversation, embedder: Embedder | None = None, code: str | None = None
) -> Iterator[Asked]:
    """Each question of a store with one growing `Memory`, those that see the fewest memories first."""
    with Memory(embedder=embedder or CachedEmbedder(load_embedder(TUNED_INT8_MODEL)), code=code) as memory:
        for stage in store.stages():
            remember_turns(memory, store.turns[stage.start : stage.stop])
            for question in (store.questions[row] for row in stage.rows):
                yield Asked(store, question, memory, question.asked_at or stage.latest)


def shipped_ranker(asked: Asked, k: int) -> Ranked:
    context = asked.memory.context(asked.question.text, k, max_tokens=None, now=asked.now)
    return Ranked([hit.id for hit in context.hits], context.confidence)


def ask_memory(
    stores: Iterable[Conversation],
    k: int,
    rank: Callable[[Asked, int], Ranked] = shipped_ranker,
    embedder: Embedder | None = None,
) -> dict[str, Ranked]:
    """What `rank` finds for each question. Pass another to try weights that never saw the store."""
    return {
        asked.question.qid: rank(asked, k)
        for store in stores
        for asked in questions_with_memory(store, embedder)
    }


def ask_baseline(
    stores: Iterable[Conversation], k: int, method: str, embedder: Embedder | None = None
) -> dict[str, Ranked]:
    """What a method of `flymem bench` finds for each question, with ties broken as under seed 0."""
    build = index_builders({method: method}, None)[method]
    rankings = {}
    for store in stores:
        corpus = Corpus(store, embedder or CachedEmbedder(load_embedder()), center=False)
        with closing(build(corpus, 0)) as index:
            (found,) = ask_all(index, corpus, [k])
        for question, positions in zip(store.questions, found.turns.tolist(), strict=True):
            rankings[question.qid] = Ranked([store.turns[at].id for at in positions if at >= 0])
    return rankings
