"""Every kind of store that the ranker is fitted or checked on, and how much each question of it counts."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.ranker import stores as derive
from benchmarks.ranker.cases import SESSION_DEPTH, Case, cases_of
from benchmarks.ranker.stores import Store
from flymem.embedders import CachedEmbedder, Embedder, load_embedder

LOCOMO = "LoCoMo"
LOCOMO_16 = "LoCoMo, compact-16"
ADVERSARIAL = "LoCoMo, category 5"
LONGMEMEVAL = "LongMemEval"
SMALL = "Excerpts of 1 to 200 memories"
TINY = "Written: 8 to 12 memories"
NEVER_STORED = "Never stored, other topics"
LEFT_OUT = "Never stored, same people and topics"
UNANSWERABLE = (NEVER_STORED, LEFT_OUT)
EMBEDDER_KINDS = ("Hashed trigrams as the embedder", "e5-small-v2")


class Kind(NamedTuple):
    name: str
    stores: Iterable[Store]
    weight: float = 0.0
    """Zero where the kind is only checked."""
    code: str = "compact-48"
    embedder: Embedder | None = None
    k: int = 10


def trigrams(texts: list[str]) -> np.ndarray:
    vectors = np.zeros((len(texts), 256), np.float32)
    for vector, text in zip(vectors, (f"  {text.lower()} " for text in texts), strict=True):
        np.add.at(vector, [zlib.crc32(text[at : at + 3].encode()) % 256 for at in range(len(text) - 2)], 1)
    return np.sqrt(vectors)


def kinds(locomo: Path, longmemeval: Path) -> Iterator[Kind]:
    chats, adversarial = derive.locomo(locomo), derive.locomo(locomo, adversarial=True)
    haystacks = derive.longmemeval(longmemeval)
    some = [derive.some_questions(chat, 70) for chat in chats]
    logs = derive.observations(locomo, some)
    notes = list(map(derive.bare, logs))
    bursts = list(map(derive.bursts, some[:5]))
    long_turns = map(derive.few_sessions, derive.longmemeval(longmemeval, all_turns=True)[2::3])
    yield Kind(LOCOMO, chats, 1.0)
    yield Kind(LOCOMO_16, chats + adversarial, code="compact-16")
    yield Kind(ADVERSARIAL, adversarial, 0.1)
    yield Kind(LONGMEMEVAL, haystacks, 6.0, k=SESSION_DEPTH)
    yield Kind("Long assistant turns", (store for store in long_turns if store.queries), 3.0)
    yield Kind("Bursts of short messages", bursts, 0.4)
    yield Kind("Bursts from one person", map(derive.one_sided, bursts), 0.4)
    yield Kind("Nicknames", map(derive.nicknamed, some), 0.3)
    yield Kind("Plain notes", notes, 1.0)
    yield Kind("Turns with no speaker, session or time", map(derive.bare, some))
    yield Kind("Notes logged by session", logs, 0.3)
    yield Kind("Unrelated notes in one session", map(derive.unrelated, logs), 0.4)
    yield Kind("Turns, logs and notes together", map(derive.mixed, some, logs), 0.5)
    yield Kind("Long notes among short ones", map(derive.bare, map(derive.buried, logs)), 0.3)
    sources = [*some, *notes, *map(derive.unrelated, logs)]
    yield Kind(SMALL, (part for store in sources for part in derive.excerpts(store, 30)), 0.3)
    yield Kind(TINY, derive.written("tiny"), 3.0)
    yield Kind("Written: German, Spanish, Chinese, Russian", derive.written("languages"), 1.0)
    yield Kind("flyhash-32", some[:5], code="flyhash-32")
    yield Kind("simhash-128", some[:5], code="simhash-128")
    yield Kind("Plain notes, flyhash-32", notes, 0.4, code="flyhash-32")
    yield Kind(EMBEDDER_KINDS[0], some[:3] + notes, embedder=load_embedder(trigrams))
    e5 = CachedEmbedder(load_embedder("intfloat/e5-small-v2"))
    yield Kind(EMBEDDER_KINDS[1], some[:2] + notes[:4], embedder=e5)
    yield Kind(NEVER_STORED, _never_stored(some, notes, haystacks))
    yield Kind(
        LEFT_OUT, (part for store in some + notes for part in derive.excerpts(store, 15, answerable=False))
    )


def _never_stored(chats: list[Store], notes: list[Store], haystacks: list[Store]) -> Iterator[Store]:
    """Stores of every size, asked about other things."""
    for store in derive.written("tiny")[:2] * 5:
        yield from derive.without_answer(store)
    for number, (chat, own_notes) in enumerate(zip(chats, notes, strict=True)):
        for own in (chat, own_notes, haystacks[number]):
            others = [chats[number - 1], *haystacks[10 + number :: 10]]
            for part in [own, *derive.excerpts(own, 12)] if own.queries[0].evidence else [own]:
                yield derive.strangers(part, others, chat.items[0].speaker)


def measured(locomo: Path, longmemeval: Path) -> dict[str, list[Case]]:
    default = CachedEmbedder(load_embedder())
    return {
        kind.name: [
            case
            for store in kind.stores
            for case in cases_of(store, kind.embedder or default, kind.code, kind.weight, kind.k)
        ]
        for kind in kinds(locomo, longmemeval)
    }
