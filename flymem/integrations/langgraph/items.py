"""How a LangGraph item is kept as a memory.

Its key is the id and its value the metadata, beside one reserved key that says how it was put. The
memory's text is what a search reads. The namespace ("users", "ada") is "users/ada".
"""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from langgraph.store.base import PutOp, SearchItem

from flymem.errors import InputError
from flymem.integrations.langgraph.texts import is_made_from, main_field, text_of, with_revision
from flymem.memory import Hit, Memory, Record, check_memory

RESERVED_KEY = "__langgraph__"
# Memories from outside LangGraph, imported history for one, show these in their value.
RECORD_FIELDS = ("text", "speaker", "session", "at", "revised_at", "replaced_by", "replaced_at")
_LANGMEM_KIND = "Memory"  # langmem's name for a memory that is plain text


class _Value(dict[str, Any]):
    """A value that gives a `kind` and a `content` when asked for them, without holding them.

    langmem's manager reads both of every item that it finds, whoever stored it.
    """

    text = ""

    def __missing__(self, key: str) -> Any:
        return {"kind": _LANGMEM_KIND, "content": {"content": self.text}}[key]


def namespace_name(labels: Sequence[str]) -> str:
    # LangGraph bans periods from labels, so one can stand for a slash inside a label.
    return "/".join(label.replace("/", ".") for label in labels)


def namespace_labels(name: str) -> tuple[str, ...]:
    return tuple(part.replace(".", "/") for part in name.split("/"))


def as_memory(op: PutOp, default_fields: Sequence[str]) -> dict[str, Any]:
    if not isinstance(op.value, Mapping) or RESERVED_KEY in op.value:
        raise InputError(f"a value must be a dictionary without the key {RESERVED_KEY!r}")
    memory = {
        "namespace": namespace_name(op.namespace),
        "id": op.key,
        "text": "",
        "index": False,
        "metadata": {**op.value, RESERVED_KEY: {"ttl": op.ttl}},
        "expires": None if op.ttl is None else timedelta(minutes=op.ttl),
    }
    check_memory(memory)  # Refuses a value that is not JSON, or is too deep, before it is walked.
    # Other readers of the store should not see "kind: Memory" in each of langmem's texts.
    searched = {name: inner for name, inner in op.value.items() if (name, inner) != ("kind", _LANGMEM_KIND)}
    text = text_of(searched, default_fields if op.index is None else op.index or ())
    as_put = {"ttl": op.ttl, "digest": _digest(text), "field": main_field(op.value, text)}
    return memory | {"text": text, "index": bool(text), "metadata": {**op.value, RESERVED_KEY: as_put}}


def value_of(record: Record, memory: Memory) -> dict[str, Any]:
    """The value as it was put, with any revision that the memory has had since."""
    value = _own_metadata(record)
    if _is_as_put(record):
        return value
    history = memory.scope(record.namespace).history(record.id) if record.version > 1 else []
    put = next((old for old in reversed(history[: record.version]) if _is_as_put(old)), None)
    if put is None:
        fields = {name: found for name in RECORD_FIELDS if (found := getattr(record, name))}
        return value | {n: f.isoformat() if isinstance(f, datetime) else f for n, f in fields.items()}
    revised_together = value != _own_metadata(put) and is_made_from(record.text, value)
    if record.text == put.text or revised_together:
        return value
    return with_revision(value, put.text, record.text)


def _own_metadata(record: Record) -> dict[str, Any]:
    return {key: value for key, value in record.metadata.items() if key != RESERVED_KEY}


def _is_as_put(record: Record) -> bool:
    """Whether LangGraph wrote this version's text. Items from flymem 0.1 have no digest of it."""
    as_put = record.metadata.get(RESERVED_KEY)
    if as_put is None or record.version == 1:
        return as_put is not None
    if "digest" in as_put:
        return bool(as_put["digest"] == _digest(record.text))
    return is_made_from(record.text, _own_metadata(record))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def minutes_to_live(record: Record) -> float | None:
    minutes: float | None = record.metadata.get(RESERVED_KEY, {}).get("ttl") if record.expires else None
    return minutes


def as_item(record: Record, memory: Memory) -> SearchItem:
    score = record.score if isinstance(record, Hit) else None
    labels = namespace_labels(record.namespace)
    value = value_of(record, memory)
    if not {"kind", "content"} <= value.keys():
        value = _Value(value)
        value.text = record.text
    return SearchItem(labels, record.id, value, record.created_at, record.updated_at, score)
