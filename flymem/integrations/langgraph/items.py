"""How a LangGraph item is kept as a memory.

Its key is the id and its value the metadata, beside one reserved key that holds its time to live. The
memory's text is what a search reads. The namespace ("users", "ada") is "users/ada".
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

from langgraph.store.base import PutOp, SearchItem, get_text_at_path

from flymem.errors import InputError
from flymem.memory import Hit, Record, check_memory

RESERVED_KEY = "__langgraph__"
# Memories from outside LangGraph, imported history for one, show these in their value.
RECORD_FIELDS = ("text", "speaker", "session", "at")

_KEYS_THAT_SAY_NOTHING = ("", "text", "content", "memory", "data", "value")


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
    paths = default_fields if op.index is None else op.index or ()
    text = "\n".join(line for path in paths for line in _texts_at(dict(op.value), path)).strip()
    return memory | {"text": text, "index": bool(text)}


def _texts_at(value: dict[str, Any], path: str) -> list[str]:
    return list(_labelled_leaves(value, "")) if path == "$" else get_text_at_path(value, path)


def _labelled_leaves(value: Any, key: str) -> Iterator[str]:
    """`food preference: pizza`, which embeds better than JSON's braces and quotes."""
    if isinstance(value, Mapping):
        for inner_key, inner in value.items():
            yield from _labelled_leaves(inner, inner_key)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _labelled_leaves(inner, key)
    elif value is not None:
        yield str(value) if key in _KEYS_THAT_SAY_NOTHING else f"{key.replace('_', ' ')}: {value}"


def value_of(record: Record) -> dict[str, Any]:
    metadata = record.metadata
    if RESERVED_KEY in metadata:
        return {key: value for key, value in metadata.items() if key != RESERVED_KEY}
    fields = (record.text, record.speaker, record.session, record.at and record.at.isoformat())
    return metadata | {key: value for key, value in zip(RECORD_FIELDS, fields, strict=True) if value}


def minutes_to_live(record: Record) -> float | None:
    minutes: float | None = record.metadata.get(RESERVED_KEY, {}).get("ttl") if record.expires else None
    return minutes


def as_item(record: Record) -> SearchItem:
    score = record.score if isinstance(record, Hit) else None
    labels = namespace_labels(record.namespace)
    return SearchItem(labels, record.id, value_of(record), record.created_at, record.updated_at, score)
