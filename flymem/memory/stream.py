"""The memory stream of Generative Agents (Park et al., 2023): relevance, importance and recency of use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from flymem.errors import InputError
from flymem.memory.limits import MAX_K
from flymem.memory.records import Hit, Record
from flymem.memory.validation import checked_count, checked_flag

UNRATED_IMPORTANCE = 5

_PARTS = ("relevance", "importance", "recency")


@dataclass(frozen=True)
class Stream:
    """The weights of the three parts, which rank the `candidates` most relevant memories.

    The default half-life is the paper's decay of 0.995 an hour. With `record`, each hit counts as a use.
    """

    relevance: float = 1.0
    importance: float = 1.0
    recency: float = 1.0
    half_life: timedelta = timedelta(hours=138)
    candidates: int = 500
    record: bool = True

    def __post_init__(self) -> None:
        weights = [getattr(self, part) for part in _PARTS]
        if not all(isinstance(w, int | float) and 0 <= w < math.inf for w in weights) or not any(weights):
            raise InputError(f"the stream's weights must be numbers of at least 0, not all 0: {weights}")
        if not isinstance(self.half_life, timedelta) or self.half_life <= timedelta():
            raise InputError(f"half_life must be a positive timedelta, not {self.half_life!r}")
        checked_count(self.candidates, "candidates", 1, MAX_K)
        checked_flag(self.record, "record")

    def ranked(
        self, hits: Sequence[Hit], unsaved_uses: Sequence[datetime | None], now: datetime
    ) -> list[Hit]:
        """`hits` are best first by relevance, which also settles ties."""
        if not hits:
            return []
        least, spread = hits[-1].score, hits[0].score - hits[-1].score
        for hit, unsaved in zip(hits, unsaved_uses, strict=True):
            idle = max(now - (unsaved or hit.last_used or hit.at or hit.created_at), timedelta())
            hit.parts = {
                "relevance": self.relevance * ((hit.score - least) / spread if spread else 1.0),
                "importance": self.importance * (importance_of(hit) - 1) / 9,
                "recency": self.recency * 0.5 ** (idle / self.half_life),
            }
            hit.score, hit.lift = sum(hit.parts.values()), 0.0
        return sorted(hits, key=lambda hit: -hit.score)


def importance_of(record: Record) -> int:
    return record.importance or UNRATED_IMPORTANCE


def as_stream(value: Any) -> Stream | None:
    if value is None or isinstance(value, Stream):
        return value
    if not isinstance(value, bool):
        raise InputError(f"stream must be True, False or a Stream, not {value!r}")
    return Stream() if value else None
