"""Questions put to a real `Memory`, with all that it measured about their candidates."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from unittest.mock import patch

import numpy as np

from benchmarks.quality import questions_with_memory
from flymem.arrays import Floats
from flymem.embedders import Embedder
from flymem.evaluation.datasets import Conversation, Question
from flymem.ranking import Ranker
from flymem.ranking.matches import Matches
from flymem.ranking.scorer import Scorer, rank
from flymem.ranking.weights import Reading
from flymem.text.tokens import tokenize, words


@dataclass(frozen=True)
class Case:
    store: Conversation
    question: Question
    matches: Matches
    ids: np.ndarray
    """Of the candidates."""

    def among(self, ids: Iterable[str]) -> np.ndarray:
        return np.isin(self.ids, list(ids))

    def hits(self, scorer: Scorer, k: int) -> list[str]:
        return self.ids[rank(self.matches, scorer, k).places].tolist()

    def is_answered_by(self, ids: Iterable[str]) -> bool:
        found = set(ids).intersection(self.question.evidence)
        return bool(found) and (self.question.any_evidence or len(found) == len(self.question.evidence))


class _Unscored:
    """Notes the last search's matches. The pool does not depend on the weights, so there need be none yet."""

    names = ("nothing",)
    matches: Matches

    def parts(self, matches: Matches) -> Floats:
        self.matches = matches
        return np.zeros((len(matches.pool) - 1, 1), np.float32)


def cases_of(
    stores: Iterable[Conversation], embedder: Embedder, reading: Reading, k: int = 10, code: str | None = None
) -> list[Case]:
    cases, scorer = [], _Unscored()
    with patch("flymem.memory.recall.shipped_ranker", lambda name: Ranker(reading, scorer, None)):
        for store in stores:
            ids = np.array([turn.id for turn in store.turns if turn.content.strip()])
            for _, question, memory, now in questions_with_memory(store, embedder, code):
                if memory.recall(question.text, k, now=now):
                    cases.append(Case(store, question, scorer.matches, ids[scorer.matches.pool["key"][:-1]]))
    return cases


def bare(store: Conversation) -> Conversation:
    """As `remember(text)` would store it: in order, with no speaker or session, and all in one day."""
    turns = tuple(replace(turn, speaker="", session="", at=store.turns[-1].at) for turn in store.turns)
    return replace(store, turns=turns, questions=tuple(q for q in store.questions if q.category != "recent"))


def buried(store: Conversation, others: Sequence[Conversation]) -> Conversation:
    """A large store: this one, with the sessions of six `others` strewn over its days."""
    rng, turns = random.Random(store.id), list(store.turns)
    for other in rng.sample(others, 6):
        for session, own in groupby(other.turns, lambda turn: turn.session):
            at, name = rng.choice(store.turns).at, f"{other.id} {session}"
            turns += [replace(turn, id=f"{other.id} {turn.id}", session=name, at=at) for turn in own]
    asked = tuple(question for question in store.questions if question.category not in ("recent", "none"))
    return replace(store, turns=tuple(sorted(turns, key=lambda turn: turn.at)), questions=asked)


def excerpts(store: Conversation, count: int) -> Iterator[Conversation]:
    """Small stores, of 1 to 60 of its memories. A question that keeps none of its evidence has no answer."""
    rng = random.Random(store.id)
    topical = [question for question in store.questions if question.category in ("stable", "changed", "none")]
    for _ in range(count):
        questions = rng.sample(topical, rng.randint(2, 5))
        wanted = {id_ for q in questions[1:] for id_ in (*q.evidence, *q.stale)}
        barred = {*questions[0].evidence, *questions[0].stale} - wanted
        kept = (
            wanted
            | {turn.id for turn in rng.sample(store.turns, min(int(60 ** rng.random()), len(store.turns)))}
        ) - barred
        if turns := tuple(turn for turn in store.turns if turn.id in kept):
            asked = (replace(q, evidence=tuple(id_ for id_ in q.evidence if id_ in kept)) for q in questions)
            yield replace(
                store, turns=turns, questions=tuple(replace(q, unanswerable=not q.evidence) for q in asked)
            )


def with_lookups(store: Conversation, count: int) -> Conversation:
    """Its questions replaced by single words that just one memory holds, as people type into a search box."""
    holders = Counter(term for turn in store.turns for term in set(tokenize(turn.content)))
    stale = {id_ for question in store.questions for id_ in question.stale}
    rare = [
        (word, turn.id)
        for turn in store.turns
        for word in (run if len(tokenize(run)) == 1 else run[2:5] for run in words(turn.content))
        if turn.id not in stale and (terms := tokenize(word)) and holders[terms[0]] == 1
    ]
    chosen = random.Random(store.id).sample(rare, min(count, len(rare)))
    questions = [Question(f"{store.id} {word}", word, "stable", None, (id_,)) for word, id_ in chosen]
    return replace(store, questions=tuple(questions))


def padded(store: Conversation, others: Sequence[Conversation]) -> Conversation:
    """A fifth of its memories set inside long texts, so that length alone does not rule an answer out."""
    rng = random.Random(store.id)
    filler = [turn.text[:400] for turn in rng.choice(others).turns]

    def long(text: str) -> str:
        parts = rng.sample(filler, rng.choice([3, 6, 14]))
        parts.insert(rng.randrange(len(parts) + 1), text)
        return " ".join(parts)

    turns = [replace(turn, text=long(turn.text)) if rng.random() < 0.2 else turn for turn in store.turns]
    return replace(store, turns=tuple(turns))


def among_paragraphs(facts: Conversation, others: Sequence[Conversation]) -> Conversation:
    """Terse facts shuffled with wordy strangers. In chats, what is that short is seldom the answer."""
    rng = random.Random(facts.id)
    strangers = rng.sample(rng.choice(others).turns, len(facts.turns) // 2)
    turns = [*facts.turns, *(replace(turn, speaker="", session="", at=None) for turn in strangers)]
    rng.shuffle(turns)
    timeless = tuple(question for question in facts.questions if question.category in ("stable", "none"))
    return replace(facts, turns=tuple(turns), questions=timeless)
