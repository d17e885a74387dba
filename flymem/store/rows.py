"""What the tables hold, as plain tuples. Times are microseconds since the epoch."""

from typing import NamedTuple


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
    codes: bytes | None  # one code a piece; None if not indexed, and empty in history


class Profile(NamedTuple):
    """How the store turns text into codes."""

    epoch: int  # grows whenever the profile is replaced, which makes codes made before it stale
    embedder: str | None  # None for a callable
    code: str | None
    probes: bytes | None  # float32 embeddings of fixed texts; None, like `codec`, until a text is indexed
    codec: bytes | None
