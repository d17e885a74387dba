from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from flymem.codes import load_codec
from flymem.index.search_index import UNDATED, SearchIndex
from flymem.memory.embedding import new_profile
from flymem.ranking import read_query, shipped_ranker
from flymem.ranking.confidence import confidence
from flymem.text.pieces import split_pieces

NOW = datetime(2024, 3, 13, 12, tzinfo=UTC)


class Said(NamedTuple):
    text: str
    speaker: str | None = None
    session: str | None = None
    at: str | None = None


class Shelf:
    """A SearchIndex that is fed and asked in text, as Memory does it."""

    def __init__(self, embedder, memories=(), code=None):
        self.embedder = embedder
        self.ranker = shipped_ranker(embedder.name)
        self.codec = load_codec(new_profile(embedder, code).codec)
        self.refill(dict(enumerate(memories)))

    def refill(self, memories):
        self.index = SearchIndex(self.codec, self.ranker.reading.directions)
        self.put(memories)
        return self

    def put(self, memories):
        said = [Said(memory) if isinstance(memory, str) else memory for memory in memories.values()]
        times = [datetime.fromisoformat(one.at) if one.at else None for one in said]
        self.index.add(
            np.array(list(memories), np.int64),
            [one.text for one in said],
            [self.codec.pack(self.embedder(split_pieces(one.text))).tobytes() for one in said],
            [one.speaker for one in said],
            [one.session for one in said],
            np.array([int(at.timestamp()) * 10**6 if at else UNDATED for at in times], np.int64),
            np.array([at.utcoffset().total_seconds() if at else 0 for at in times], np.int64),
        )

    def ask(self, query, k=10, allowed=None):
        read = read_query(query, self.index, NOW, self.embedder.is_word)
        vector, among = (
            self.embedder.queries([read.to_embed])[0],
            None if allowed is None else np.array(allowed, np.int64),
        )
        return self.ranker.search(read, vector, self.index, k, among)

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
