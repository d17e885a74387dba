"""What `Memory` returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from flymem.memory.times import as_instant, clock, moment, to_datetime
from flymem.ranking import Signals
from flymem.store import Row, metadata_of, sources_of

_EXPORTED = (
    *("namespace", "id", "text", "speaker", "session", "at", "metadata", "expires", "kind", "importance"),
    *("sources", "status", "derived", "created_at", "updated_at", "version"),
    *("uses", "last_used", "last_checked", "pinned", "replaced_by", "replaced_at", "revised_at"),
)


class Record:
    """One version of a memory, as it was read. Fields are decoded when asked for, which keeps recall fast."""

    __slots__ = ("_row", "namespace")

    def __init__(self, namespace: str, row: Row) -> None:
        self.namespace = namespace
        self._row = row

    @property
    def id(self) -> str:
        return self._row.id

    @property
    def text(self) -> str:
        return self._row.text

    @property
    def speaker(self) -> str | None:
        return self._row.speaker

    @property
    def session(self) -> str | None:
        return self._row.session

    @property
    def at(self) -> datetime | None:
        """When it happened, in the offset that it was given in."""
        return moment(self._row.instant, self._row.utc_offset)

    @property
    def metadata(self) -> dict[str, Any]:
        """A fresh copy: use `revise` to change it."""
        return metadata_of(self._row)

    @property
    def expires(self) -> datetime | None:
        return moment(self._row.expires)

    @property
    def indexed(self) -> bool:
        return self._row.codes is not None

    @property
    def kind(self) -> str:
        return self._row.kind

    @property
    def importance(self) -> int | None:
        return self._row.importance

    @property
    def sources(self) -> tuple[str, ...]:
        return sources_of(self._row)

    @property
    def status(self) -> str:
        return self._row.status

    @property
    def derived(self) -> bool:
        return bool(self._row.derived)

    @property
    def pinned(self) -> bool:
        return bool(self._row.pinned)

    @property
    def replaced_by(self) -> str | None:
        """The id of the memory that takes over from this one."""
        return self._row.replaced_by

    @property
    def replaced_at(self) -> datetime | None:
        """Until when it holds, which may be in the future."""
        return moment(self._row.replaced)

    @property
    def revised_at(self) -> datetime | None:
        """When its text was last changed, if ever."""
        return moment(self._row.revised)

    @property
    def created_at(self) -> datetime:
        return to_datetime(self._row.created)

    @property
    def updated_at(self) -> datetime:
        return to_datetime(self._row.updated)

    @property
    def version(self) -> int:
        return self._row.version

    @property
    def uses(self) -> int:
        return self._row.uses

    @property
    def last_used(self) -> datetime | None:
        return moment(self._row.last_used)

    @property
    def last_checked(self) -> datetime | None:
        return moment(self._row.last_checked)

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON, and for `Memory.ingest`."""
        return {name: _plain(getattr(self, name)) for name in _EXPORTED} | {"index": self.indexed}

    def marks(self, now: datetime | None = None) -> list[str]:
        """Its changes in a few words for a reader, such as "revised 2026-05-08" or "replaced 2026-06-01"."""
        marks = [f"revised {self.revised_at.date()}"] if self.revised_at else []
        if end := self.replaced_at:
            marks.append(f"{'holds until' if self.holds(now) else 'replaced'} {end.date()}")
        return marks

    def holds(self, now: datetime | None = None) -> bool:
        """Whether nothing has taken over from it yet."""
        return self._row.replaced is None or self._row.replaced > (as_instant(now, "now") if now else clock())

    def chronology(self) -> tuple[bool, int, str, int]:
        """A sort key: undated first, then by time, then in the order remembered."""
        return self._row.instant is not None, self._row.instant or 0, self.namespace, self._row.key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.namespace, self.id, self.version))

    def __repr__(self) -> str:
        fields = self.to_dict()
        shown = ("id", "text", "speaker", "session", "at", "metadata", "score")
        return f"{type(self).__name__}({', '.join(f'{n}={fields[n]!r}' for n in shown if fields.get(n))})"


class Hit(Record):
    """`score` ranks one query's hits. `similarity` estimates the cosine, and compares across queries."""

    __slots__ = ("_signals", "lift", "parts", "score", "similarity")

    def __init__(self, namespace: str, row: Row, score: float, similarity: float, signals: Signals) -> None:
        self.namespace = namespace
        self._row = row
        self._signals = signals
        self.score = score
        self.similarity = similarity
        self.lift = 0.0  # what it gained or lost by a replacement
        self.parts: dict[str, float] | None = None  # of a score that the memory stream gave

    def explain(self) -> dict[str, float]:
        """What each signal added to the score within the hit's namespace."""
        return (self.parts or self._signals.named()) | ({"replacement": self.lift} if self.lift else {})

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"score": self.score, "similarity": self.similarity}


class Session(NamedTuple):
    """`first` and `last` are its memories' earliest and latest `at` in UTC, or None if none is dated."""

    name: str
    first: datetime | None
    last: datetime | None
    count: int  # type: ignore[assignment]


class Links(NamedTuple):
    """The memories that one rests on, those that rest on it, and those that it took over from."""

    sources: list[Record]
    cited_by: list[Record]
    replaces: list[Record]


class Ingested(NamedTuple):
    added: int
    revised: int
    unchanged: int


@dataclass(frozen=True)
class Stats:
    """About the whole store. `embedder` is None for a function; all three are None until they are settled."""

    location: str
    format: int
    embedder: str | None
    code: str | None
    dimension: int | None
    disk_bytes: int
    code_bytes: int
    memories: int
    namespaces: dict[str, int]


def is_live(row: Row, now: int) -> bool:
    return row.expires is None or row.expires > now


def start_of(row: Row) -> int:
    """From when a memory holds: its `at`, or if it is undated, when it was remembered."""
    return row.created if row.instant is None else row.instant


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return list(value) if isinstance(value, tuple) else value
