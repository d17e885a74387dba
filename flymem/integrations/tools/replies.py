"""Memories as a model reads them, within the length that clients pass on whole."""

from collections.abc import Sequence
from datetime import datetime

from flymem.integrations.tools.definitions import Json, as_text
from flymem.memory import Hit, Record
from flymem.memory.context import excerpt

# About 10,000 tokens. Clients cut or refuse longer replies, and imported chats hold very long messages.
REPLY_CHARS = 40_000
# What is left for the memories after the rest of a reply, with the names of any ignored arguments.
ROOM = REPLY_CHARS - 1_000
_LEAST_CHARS = 100


def shown(record: Record) -> Json:
    """A memory's fields, less those that it has no value for."""
    known = {
        "speaker": record.speaker,
        "session": record.session,
        "at": _second(record.at),
        "kind": record.kind,
        "status": record.status != "none" and record.status,
        "revised_at": _second(record.revised_at),
        "replaced_by": record.replaced_by,
        "replaced_at": _second(record.replaced_at),
        "pinned": record.pinned and record.holds(),
        "metadata": record.metadata,
    }
    found = {"similarity": round(record.similarity, 3)} if isinstance(record, Hit) else {}
    return {"id": record.id, "text": record.text, **found} | {key: v for key, v in known.items() if v}


def fitted(memories: Sequence[Json], query: str) -> list[Json]:
    """Those that fit a reply whole. If the first is too long, a part stands in, leaving room for others."""
    sizes, room = [len(as_text(memory)) + 2 for memory in memories], ROOM
    kept: list[Json] = []
    for memory, size in zip(memories, sizes, strict=True):
        if size > room and not kept:
            others = sum(other for other in sizes if other <= room)
            memory = shortened(memory, room - min(others, room // 3), query)
            size = len(as_text(memory)) + 2
        if size <= room:
            kept.append(memory)
            room -= size
    return kept


def shortened(memory: Json, room: int, query: str = "") -> Json:
    """The memory in about `room` characters of JSON. `cut` says what is missing from it."""
    if len(as_text(memory)) <= room:
        return memory
    text, short = memory["text"], dict(memory)
    if len(as_text(memory.get("metadata", {}))) > room // 4:
        del short["metadata"]
        short["cut"] = "Its metadata is left out."
    if len(as_text(short)) > room:
        short["cut"] = f"This is part of {len(text):,} characters. {short.get('cut', '')}".strip()
        part, room = excerpt(text, room, query), room - len(as_text(short | {"text": ""}))
        while len(part) > _LEAST_CHARS and len(as_text(part)) > room:  # JSON makes some characters six.
            part = excerpt(part, len(part) * 9 // 10, query)
        short["text"] = part
    return short


def _second(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="seconds") if moment else None
