"""One namespace's search structures, in RAM. Results depend on its live memories and on nothing else."""

import re
from datetime import datetime

import numpy as np

from flymem.arrays import Floats, Ids
from flymem.codes import Codec
from flymem.memory.search.candidates import KEY_MASK, Pool, focused_rows, gather, piece_ids
from flymem.memory.search.dates import periods_in, without_spans
from flymem.memory.search.keywords import Keywords, keywords_of
from flymem.memory.search.matches import match_keywords, match_meaning, match_sessions
from flymem.memory.search.ranking import Ranking, rank
from flymem.memory.search.signals import Measured, measure
from flymem.memory.search.timeline import NO_DAY, Timeline
from flymem.memory.search.traits import traits_of
from flymem.memory.search.weights import shipped_weights
from flymem.retrievers import BM25Retriever, CodeRetriever

UNDATED = int(np.iinfo(np.int64).min)
DEPTH = 20
"""How many memories each retriever puts forward, unless more hits are asked for."""

_RARE_SPEAKER = 0.25
_EPOCH_DAY = datetime(1970, 1, 1).toordinal()
_NO_IDS = np.empty(0, np.int64)
_NO_PERIODS = np.empty((0, 2), np.int64)
_ASKS_WHEN = re.compile(
    r"\W{0,9}(?:when|since when|how long|(?:\w\w )?(?:what|which) (?:year|month|day|date))\b", re.I
)


class SearchIndex:
    """Searches may run side by side, but not beside a write."""

    def __init__(self, codec: Codec, embedder_name: str | None) -> None:
        self._code_bytes = codec.code_bytes
        self._embedder_name = embedder_name
        self._codes = CodeRetriever(codec)
        self._words = BM25Retriever()
        self._timeline = Timeline()

    def __len__(self) -> int:
        return len(self._timeline)

    @property
    def nbytes(self) -> int:
        return self._codes.nbytes + self._words.nbytes + self._timeline.nbytes

    def add(
        self,
        keys: Ids,
        texts: list[str],
        codes: list[bytes],
        speakers: list[str | None],
        sessions: list[str | None],
        instants: Ids,
        offsets: Ids,
    ) -> None:
        """A key, below 2**40, gives a memory's place in the order. Adding it again replaces the memory."""
        if not len(keys):
            return
        keys, reversed_order = np.unique(np.asarray(keys, np.int64)[::-1], return_index=True)
        order = (len(texts) - 1 - reversed_order).tolist()
        texts, codes = [texts[at] for at in order], [codes[at] for at in order]
        pieces = np.array([len(code) for code in codes], np.int64) // self._code_bytes
        self._codes.remove(self._piece_ids(self._timeline.rows_of(keys)))
        days = _local_days(np.asarray(instants, np.int64), np.asarray(offsets, np.int64))[order]
        labels = [speakers[at] for at in order], [sessions[at] for at in order]
        self._timeline.put(keys, days, *labels, pieces, traits_of(texts))
        width = self._code_bytes
        packed = b"".join([code[:width] for code in codes] + [code[width:] for code in codes])
        ids = self._piece_ids(self._timeline.rows_of(keys))
        self._codes.add_codes(ids, np.frombuffer(packed, np.uint8).reshape(-1, width))
        self._words.add(keys, texts=texts)

    def remove(self, keys: Ids) -> None:
        keys = np.unique(np.asarray(keys, np.int64))
        self._codes.remove(self._piece_ids(self._timeline.rows_of(keys)))
        self._words.remove(keys)
        self._timeline.remove(keys)

    def text_to_embed(self, query: str) -> str:
        return self._timeline.speakers.named_in(query).first_person

    def search(self, query: str, vector: Floats, k: int, allowed: Ids | None, now: datetime) -> Ranking:
        """`allowed` is ascending. Other memories still count as context, but are never returned."""
        weights = shipped_weights()
        measured = self.measure(query, vector, k, allowed, now)
        return rank(measured, weights, k, self._embedder_name in weights.calibrated_for)

    def measure(self, query: str, vector: Floats, k: int, allowed: Ids | None, now: datetime) -> Measured:
        naming = self._timeline.speakers.named_in(query)
        periods = _periods(query, now)
        keywords = keywords_of(without_spans(naming.topic) if len(periods) else naming.topic, naming.names)
        spoken = sum([self._timeline.speakers.uses[number] for number in naming.speakers]) / (len(self) or 1)
        # A name that is all over the store would fill the keyword hits with greetings.
        rare = naming.speakers if spoken < _RARE_SPEAKER else []
        pool, pieces = self._candidates(vector, keywords, rare, periods, max(k, DEPTH), allowed)
        match_meaning(pool, self._codes.score(vector, pieces))
        term_scores = self._words.term_scores(keywords.with_names, pieces[: len(pool) - 1])
        shares = match_keywords(pool, *term_scores, self._words.mean_length, keywords.names_start)
        match_sessions(pool, np.array(naming.speakers, np.int64) if naming.speakers else _NO_IDS)
        values, settings = measure(pool, shares, periods, bool(_ASKS_WHEN.match(query)), spoken)
        return Measured(query, len(self) if allowed is None else len(allowed), pool, values, settings)

    def _candidates(
        self,
        vector: Floats,
        keywords: Keywords,
        speakers: list[int],
        periods: Ids,
        depth: int,
        allowed: Ids | None,
    ) -> tuple[Pool, Ids]:
        timeline = self._timeline
        words = keywords.with_names if speakers else keywords.text
        near = self._nearest(vector, depth, allowed)
        matching = self._words.search(texts=[words], k=depth, allowed=allowed).ids[0]
        focused = self._focused(vector, periods, speakers, allowed)
        seeds = np.concatenate([near[:DEPTH], matching[:DEPTH], focused, near[DEPTH:], matching[DEPTH:]])
        core = len(seeds) - len(near[DEPTH:]) - len(matching[DEPTH:])
        found: tuple[Pool, Ids] = gather(
            timeline.keys,
            timeline.columns,
            seeds,
            core,
            _NO_IDS if allowed is None else allowed,
            allowed is not None,
        )
        return found

    def _nearest(self, vector: Floats, depth: int, among: Ids | None) -> Ids:
        """The keys of the nearest memories, however many of the nearest pieces one of them has."""
        if len(self._codes) == len(self._timeline):
            nearest: Ids = self._codes.search(vectors=vector[None], k=depth, allowed=among).ids[0]
            return nearest
        pieces = None if among is None else self._piece_ids(self._timeline.rows_of(among))
        wanted = 2 * depth
        while True:
            ids = self._codes.search(vectors=vector[None], k=wanted, allowed=pieces).ids[0].tolist()
            keys = list(dict.fromkeys([number & KEY_MASK for number in ids if number >= 0]))
            if len(keys) >= depth or ids[-1] < 0:
                return np.array(keys[:depth], np.int64)
            wanted *= 4

    def _focused(self, vector: Floats, periods: Ids, speakers: list[int], allowed: Ids | None) -> Ids:
        """The nearest memories of a named period or speaker, which a search of the whole may not reach."""
        if not (len(periods) or speakers):
            return _NO_IDS
        timeline = self._timeline
        rows = focused_rows(timeline.columns, len(timeline.keys), periods, speakers)
        if 2 * len(rows) > len(timeline):
            return _NO_IDS
        keys = timeline.keys[rows]
        if allowed is not None:
            keys = keys[np.isin(keys, allowed, assume_unique=True)]
        return keys if len(keys) <= DEPTH else self._nearest(vector, DEPTH, keys)

    def _piece_ids(self, rows: Ids) -> Ids:
        ids: Ids = piece_ids(self._timeline.keys, self._timeline.columns, rows)
        return ids


def _periods(query: str, now: datetime) -> Ids:
    periods = [(first.toordinal(), last.toordinal()) for first, last in periods_in(query, now.date())]
    return np.array(periods, np.int64) if periods else _NO_PERIODS


def _local_days(instants: Ids, offsets: Ids) -> Ids:
    """The date on the speaker's own calendar, which is the one that a query will name."""
    return np.where(instants == UNDATED, NO_DAY, (instants // 10**6 + offsets) // 86_400 + _EPOCH_DAY)
