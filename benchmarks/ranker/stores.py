"""Stores with labelled questions, of the kinds that people keep, derived from the two public sets."""

import json
import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path

from flymem.evaluation.datasets import Conversation, Turn, load_dataset
from flymem.retrievers.tokens import tokenize

WRITTEN = Path(__file__).with_name("written.json")


@dataclass(frozen=True)
class Item:
    text: str
    holds: frozenset[str]
    """The labels by which questions name it as evidence. Several items can hold one label."""
    speaker: str | None = None
    session: str | None = None
    at: datetime | None = None


@dataclass(frozen=True)
class Query:
    text: str
    evidence: tuple[str, ...]
    category: str = ""
    sessions: tuple[str, ...] = ()
    answer: str = ""


@dataclass(frozen=True)
class Store:
    fold: int
    """Everything derived from one conversation shares a fold, so none of it is seen while it is scored."""
    items: list[Item]
    queries: list[Query]
    now: datetime

    def holding(self, items: Iterable[Item]) -> "Store":
        """The same questions over other items, less the evidence that those lack."""
        items = list(items)
        held = frozenset().union(*(item.holds for item in items))
        queries = [replace(q, evidence=tuple(e for e in q.evidence if e in held)) for q in self.queries]
        return replace(self, items=items, queries=[query for query in queries if query.evidence])


def _item(turn: Turn) -> Item:
    return Item(turn.content, frozenset([turn.id]), turn.speaker, turn.session, turn.at)


def _store(fold: int, conversation: Conversation, questions: Iterable) -> Store:
    queries = [Query(q.text, q.evidence, q.category, q.evidence_sessions, q.answer or "") for q in questions]
    now = conversation.questions[0].asked_at or max(turn.at for turn in conversation.turns)
    return Store(fold, [_item(turn) for turn in conversation.turns], queries, now)


def locomo(path: Path, adversarial: bool = False) -> list[Store]:
    return [
        _store(fold, chat, (q for q in chat.questions if q.evidence and q.unanswerable == adversarial))
        for fold, chat in enumerate(load_dataset("locomo", path))
    ]


def longmemeval(path: Path, all_turns: bool = False) -> list[Store]:
    chats = load_dataset("longmemeval", path, all_turns=all_turns)
    answerable = (chat for chat in chats if not chat.questions[0].unanswerable)
    return [_store(number % 10, chat, chat.questions) for number, chat in enumerate(answerable)]


def observations(path: Path, chats: list[Store]) -> list[Store]:
    """LoCoMo's own third-person notes on each session, as an agent would log them."""
    samples = json.loads(path.read_bytes())
    return [chat.holding(_notes(sample, chat)) for sample, chat in zip(samples, chats, strict=True)]


def _notes(sample: dict, chat: Store) -> Iterator[Item]:
    turns = {label: item for item in chat.items for label in item.holds}
    for by_speaker in sample["observation"].values():
        for text, source in (note for notes in by_speaker.values() for note in notes):
            if labels := [label for label in re.findall(r"D\d+:\d+", str(source)) if label in turns]:
                yield replace(turns[labels[0]], text=text, holds=frozenset(labels), speaker=None)


def bare(store: Store) -> Store:
    return store.holding(Item(item.text, item.holds) for item in store.items)


def nicknamed(store: Store) -> Store:
    """Speakers go by handles that no question uses."""
    handles = {name: f"u{n}" for n, name in enumerate(sorted({item.speaker for item in store.items}))}
    return store.holding(replace(item, speaker=handles[item.speaker]) for item in store.items)


def bursts(store: Store) -> Store:
    """Every sentence is a message. Of an evidence turn's sentences, the one most like the answer counts."""
    sentences = {min(item.holds): re.split(r"(?<=[.!?]) +(?=\S)", item.text) for item in store.items}

    def telling(query: Query, turn: str) -> str:
        answer = set(tokenize(query.answer))
        fits = [(len(answer.intersection(tokenize(text))), len(text)) for text in sentences[turn]]
        return f"{turn}#{fits.index(max(fits))}"

    queries = [replace(q, evidence=tuple(telling(q, turn) for turn in q.evidence)) for q in store.queries]
    return replace(store, queries=queries).holding(
        replace(item, text=text, holds=frozenset([f"{min(item.holds)}#{number}"]))
        for item in store.items
        for number, text in enumerate(sentences[min(item.holds)])
    )


def one_sided(store: Store) -> Store:
    return store.holding(item for item in store.items if item.speaker == store.items[0].speaker)


def unrelated(store: Store) -> Store:
    """One session in which no memory has to do with the next."""
    items = random.Random(store.fold).sample(store.items, len(store.items))
    return store.holding(replace(item, session="log") for item in items)


def mixed(chat: Store, notes: Store) -> Store:
    """Sessions take turns at being kept as they were said, as a log of notes, and as loose notes."""
    sessions = list(dict.fromkeys(item.session for item in chat.items))
    items = [item for item in chat.items if item.session in sessions[::3]]
    items += [note for note in notes.items if note.session in sessions[1::3]]
    return chat.holding(
        items + [replace(n, session=None) for n in notes.items if n.session in sessions[2::3]]
    )


def buried(notes: Store) -> Store:
    """The notes of every third session are run together into one long memory."""
    items = []
    for number, (_, session) in enumerate(groupby(notes.items, lambda item: item.session)):
        own = list(session)
        holds = frozenset().union(*(item.holds for item in own))
        items += own if number % 3 else [replace(own[0], text=" ".join(i.text for i in own), holds=holds)]
    return notes.holding(items)


def without_answer(store: Store) -> Iterator[Store]:
    for query in store.queries:
        yield replace(
            store, items=[i for i in store.items if i.holds.isdisjoint(query.evidence)], queries=[query]
        )


def some_questions(store: Store, count: int) -> Store:
    return replace(store, queries=random.Random(0).sample(store.queries, min(count, len(store.queries))))


def excerpts(store: Store, count: int, answerable: bool = True) -> Iterator[Store]:
    """Stores of 1 to 200 consecutive memories, each with a question that it can, or cannot, answer."""
    rng = random.Random(store.fold + answerable)
    for query in rng.choices(store.queries, k=count):
        size = rng.choice([1, 2, 3, 5, 8, 15, 50, 200])
        marked = [not item.holds.isdisjoint(query.evidence) for item in store.items]
        if answerable:
            start = max(0, marked.index(True) - rng.randrange(size))
            yield replace(store, queries=[query]).holding(store.items[start : start + size])
        else:
            told = {item.session for item, mark in zip(store.items, marked, strict=True) if mark} - {None}
            rest = [
                i for i, mark in zip(store.items, marked, strict=True) if not mark and i.session not in told
            ]
            start = rng.randrange(max(1, len(rest) - size))
            yield replace(store, items=rest[start : start + size], queries=[query])


def strangers(store: Store, others: list[Store], name: str) -> Store:
    """Asked about other people's lives, and about things that `name` never brought up."""
    rng = random.Random(store.items[0].text)
    texts = [rng.choice(rng.choice(others).queries).text, rng.choice(others[0].queries).text]
    texts += [text.format(name) for text in rng.sample(json.loads(WRITTEN.read_bytes())["never_stored"], 2)]
    return replace(store, queries=[Query(text, ("absent",)) for text in texts])


def few_sessions(store: Store, others: int = 3) -> Store:
    """The evidence's sessions and a few more: long assistant turns are slow to embed."""
    wanted = set(store.queries[0].sessions)
    wanted |= set(
        [s for s in dict.fromkeys(item.session for item in store.items) if s not in wanted][:others]
    )
    return store.holding(item for item in store.items if item.session in wanted)


def written(kind: str) -> list[Store]:
    """Small model-written, model-labelled stores. A line is `speaker|text|question it answers|...`."""
    stores = []
    for fold, sessions in enumerate(json.loads(WRITTEN.read_bytes())[kind]):
        items, queries = [], []
        for day, lines in enumerate(sessions, start=1):
            for speaker, text, *questions in (line.split("|") for line in lines):
                at = datetime(2025, 3, day, tzinfo=UTC)
                items.append(Item(text, frozenset([text]), speaker or None, str(day), at))
                queries += [Query(question, (text,)) for question in questions]
        stores.append(Store(fold % 10, items, queries, datetime(2025, 4, 1, tzinfo=UTC)))
    return stores
