"""The groups of cases that the ranker is fitted on, and how much a question of each counts.

Stores are dealt into two halves. Each half is measured with an adapter and a reading that were fitted on the
other, or the weights would trust them as much as they deserve on their own training data.
"""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.quality import SETS
from benchmarks.training.adapter import tuned
from benchmarks.training.cases import (
    Case,
    among_paragraphs,
    bare,
    buried,
    cases_of,
    excerpts,
    padded,
    with_lookups,
)
from benchmarks.training.data import Stores, halves, is_english
from benchmarks.training.lookalikes import with_lookalikes
from benchmarks.training.readings import fit_reading
from benchmarks.training.trigrams import trigrams
from flymem.embedders import DEFAULT_MODEL, INT8_MODEL, TUNED_MODEL, CachedEmbedder, Embedder, load_embedder
from flymem.ranking.weights import Reading

MULTILINGUAL_MODEL = "paraphrase-multilingual-MiniLM-L12-v2"
PLAIN_MODELS = {DEFAULT_MODEL: 0.3, INT8_MODEL: 0.0, MULTILINGUAL_MODEL: 0.15}
LONG_CHAT = 260  # turns
PUBLIC = {"longmemeval": (None, 3.0), "lifebench": (2, 1.0), "realmem": (1, 0.4)}
"""How many stores of each half are used, and the weight of a question."""


class Group(NamedTuple):
    name: str
    model: str | None
    """The embedder whose confidence it calibrates, if any."""
    half: int
    weight: float
    cases: list[Case]


def reading_of(model: str, embedder: Embedder, stores: Stores) -> Reading:
    return fit_reading(embedder, stores, english_only=model != MULTILINGUAL_MODEL, tuned=model == TUNED_MODEL)


def groups(stores: Stores) -> Iterator[Group]:
    parts = halves(stores)
    for half, (own, other) in enumerate(zip(parts, reversed(parts), strict=True)):
        lived = own["lived"] + own["written"]
        small = [part for store in lived for part in excerpts(store, 8)]
        embedder: Embedder = CachedEmbedder(tuned(other))
        reading = reading_of(TUNED_MODEL, embedder, other)
        long = [store for store in own["written"] if len(store.turns) > LONG_CHAT]
        short = [store for store in own["written"] if len(store.turns) <= LONG_CHAT]
        variants = {"lived": (own["lived"], 1.0), "written": (short, 1.0), "long chats": (long, 2.0)}
        variants["small"] = (small, 0.4)
        variants["bare"] = ([bare(store) for store in lived[::2]], 0.3)
        variants["buried"] = ([buried(store, own["longmemeval"]) for store in lived[1::2]], 0.6)
        alike = [with_lookalikes(store, seed) for store in lived if is_english(store) for seed in range(2)]
        variants["look-alikes"] = (alike, 0.8)
        variants["single words"] = ([with_lookups(store, 3) for store in lived + small], 0.4)
        wordy = [padded(store, own["longmemeval"]) for store in short[::3] if is_english(store)]
        variants["long texts"] = (wordy + [part for store in wordy for part in excerpts(store, 8)], 0.6)
        terse = [among_paragraphs(store, own["longmemeval"]) for store in own["facts"] if is_english(store)]
        terse = [part for store in terse for part in (store, *excerpts(store, 6))]
        for name, (some, weight) in variants.items():
            yield Group(name, TUNED_MODEL, half, weight, cases_of(some, embedder, reading))
        # Their questions are oblique on purpose, which would teach confidence to trust a poor match.
        yield Group("terse facts", None, half, 0.4, cases_of(terse, embedder, reading))
        for name, (count, weight) in PUBLIC.items():
            cases = cases_of(own[name][:count], embedder, reading, SETS[name].depth)
            yield Group(name, None if name == "realmem" else TUNED_MODEL, half, weight, cases)
        yield Group("flyhash-32", None, half, 0.1, cases_of(lived[::3], embedder, reading, code="flyhash-32"))
        for model, weight in PLAIN_MODELS.items():
            embedder = CachedEmbedder(load_embedder(model))
            reading = reading_of(model, embedder, other)
            yield Group(model, model, half, weight, cases_of(lived, embedder, reading))
            yield Group(f"{model}, small", model, half, weight / 2, cases_of(small[::2], embedder, reading))
            if model == DEFAULT_MODEL:
                yield Group("terse facts, plain", None, half, 0.3, cases_of(terse, embedder, reading))
        plain = CachedEmbedder(load_embedder())
        yield Group("look-alikes, no reading", None, half, 0.4, cases_of(alike[::2], plain, Reading()))
        yield Group("a model with no reading", None, half, 0.2, cases_of(lived[1::2], plain, Reading()))
        yield Group(
            "hashed trigrams", None, half, 0.1, cases_of(lived[::3], load_embedder(trigrams), Reading())
        )
