"""What the tables hold, as plain tuples. Times are microseconds since the epoch."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from flymem.errors import DamageError


class Row(NamedTuple):
    """One version of one memory. The fields are the columns of `memories` and `history`, in order."""

    key: int  # position in the namespace: grows in the order remembered, and is kept on revision
    id: str
    text: str
    speaker: str | None
    session: str | None
    instant: int | None
    utc_offset: int  # seconds
    metadata: str | None  # a JSON object
    kind: str
    importance: int | None
    sources: str | None  # a JSON list of ids
    status: str
    derived: int  # 1 if it is to be erased with any of its sources
    expires: int | None
    created: int
    updated: int
    version: int
    uses: int
    last_used: int | None
    last_checked: int | None
    pinned: int
    replaced_by: str | None  # the id of the memory that took over from it; None in history
    replaced: int | None  # from when that one holds
    revised: int | None  # when its text was last changed
    codes: bytes | None  # one code a piece; None if not indexed, and empty in history


class Span(NamedTuple):
    """Which memories a stored segment covers. A namespace's spans run from key 0 without a gap."""

    first_key: int
    end_key: int  # exclusive
    size: int  # bytes
    stamp: int  # random, and new each time that the segment is written


class State(NamedTuple):
    """What a copy of a namespace in RAM must be checked against."""

    version: int
    epoch: int
    loose_bytes: int  # the `weight_of` what has been written to its tail
    now: int
    any_expired: bool  # in any namespace, as is the next
    next_expiry: int


class Profile(NamedTuple):
    """How the store turns text into codes."""

    epoch: int  # changes whenever the profile is replaced, which makes codes made before it stale
    embedder: str | None  # None for a callable
    code: str | None
    probes: bytes | None  # float32 embeddings of fixed texts; None, like `codec`, until a text is indexed
    codec: bytes | None


T = TypeVar("T")
Stored = TypeVar("Stored", Row, Span, Profile)

_SOUND_TYPES: set[tuple[type, ...]] = set()


def checked(kind: type[Stored], values: Sequence[Any]) -> Stored:
    """A row as the database gave it. SQLite keeps a type with each value, and no checksum."""
    types = tuple(map(type, values))
    if types not in _SOUND_TYPES:
        if not all(map(issubclass, types, kind.__annotations__.values())):
            raise DamageError("a value has the wrong type")
        _SOUND_TYPES.add(types)
    return tuple.__new__(kind, values)


def metadata_of(row: Row) -> dict[str, Any]:
    return _decoded(row.metadata, dict) if row.metadata else {}


def sources_of(row: Row) -> tuple[str, ...]:
    return tuple(_decoded(row.sources, list)) if row.sources else ()


def weight_of(row: Row) -> int:
    """About how much work it is to index a row, in characters of English."""
    return 64 + len(row.text) * (1 if row.text.isascii() else 3) + len(row.metadata or "")


def _decoded(text: str, kind: type[T]) -> T:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), kind):
            return value
    raise DamageError("a memory's metadata or sources are not the JSON that was written")


def whole(value: object) -> int:
    if not isinstance(value, int):
        raise DamageError("a counter is not a number")
    return value


@contextmanager
def decoding() -> Iterator[None]:
    """Around code whose only input is stored data, so that its failure means damage."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise DamageError(error) from error
