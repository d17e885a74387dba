from datetime import UTC, datetime
from typing import NamedTuple

from flymem.index.segment import SEARCH, Builder
from flymem.index.snapshot import SearchIndex
from flymem.memory.drafts import draft_of
from flymem.memory.embedding import coding_of, new_profile
from flymem.ranking import read_query, shipped_ranker
from flymem.ranking.confidence import confidence

NOW = datetime(2024, 3, 13, 12, tzinfo=UTC)


class Said(NamedTuple):
    text: str
    speaker: str | None = None
    session: str | None = None
    at: str | None = None


class Shelf:
    """An index that is fed and asked in text, as Memory does it, with a segment for every `width` keys."""

    def __init__(self, embedder, memories=(), code=None):
        self.embedder = embedder
        self.ranker = shipped_ranker(embedder.name)
        self.coding = coding_of(new_profile(embedder, code), embedder)
        self.builder = Builder(self.coding.codec, (SEARCH,))
        self.refill(dict(enumerate(memories)))

    def refill(self, memories, width=37):
        self.width, self.segments, self.index = width, {}, None
        self.put(memories)
        return self

    def put(self, memories):
        said = [Said(memory) if isinstance(memory, str) else memory for memory in memories.values()]
        rows = [
            draft_of(one._asdict(), "").row._replace(key=key, codes=self.coding.encode([one.text])[0])
            for key, one in zip(memories, said, strict=True)
        ]
        self.change(memories, sorted(rows))

    def change(self, keys, rows=()):
        for number in {key // self.width for key in keys}:
            span = range(number * self.width, (number + 1) * self.width)
            old = [self.segments[number]] if number in self.segments else []
            new = self.builder.tables_of([row for row in rows if row.key in span])
            [self.segments[number]] = self.builder.rebuilt(old, [new], span, list(keys))
        layers = [self.segments[number].layers[SEARCH] for number in sorted(self.segments)]
        self.index = SearchIndex(layers, self.coding.codec, self.index)

    def ask(self, query, k=10, allowed=None):
        read = read_query(query, self.index, NOW, self.embedder.is_word)
        among = None if allowed is None else self.index.bitmap_of(self.index.rows_of(allowed))
        return self.ranker.search(read, self.embedder.queries([read.to_embed])[0], self.index, k, among)

    def confidence(self, query, rendered):
        return confidence(self.ask(query), rendered, self.ranker.calibration)

    def first(self, query):
        return self.ask(query).keys[0]


def chores(count):
    verbs = ["cleaned", "painted", "moved", "ordered", "measured", "repaired", "sold", "photographed"]
    things = [
        "sofa",
        "window",
        "ladder",
        "carpet",
        "fence",
        "kettle",
        "shelf",
        "lamp",
        "mirror",
        "desk",
        "oven",
    ]
    places = ["attic", "garage", "hall", "cellar", "shed", "porch", "studio"]
    return [f"We {verbs[n % 8]} the {things[n % 11]} in the {places[n % 7]}." for n in range(count)]
