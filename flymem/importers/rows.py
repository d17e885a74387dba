"""Flat records, from JSON objects or CSV rows, whose fields go by many names."""

import json
import re
from functools import lru_cache
from typing import Any

from flymem.errors import InputError
from flymem.importers.limits import MAX_LINE_CHARS, MAX_TITLE_CHARS, check_length
from flymem.importers.messages import MACHINE_ROLES, text_of
from flymem.importers.reading import Entry, Json, Reading

# Where a record has several names for one field, the earliest here wins and the others are metadata.
FIELD_NAMES = {
    "text": ("text", "content", "message", "memory", "body", "note", "notes"),
    "id": ("id", "dia_id", "message_id", "uuid"),
    "speaker": ("speaker", "author", "sender", "from", "user", "name", "role"),
    "session": ("session", "session_id", "conversation", "conversation_id", "thread", "thread_id", "chat_id"),
    "at": (
        "at",
        "timestamp",
        "datetime",
        "date_time",
        "date",
        "time",
        "created_at",
        "create_time",
        "created",
    ),
    "expires": ("expires", "expires_at"),
    "metadata": ("metadata",),
}
_IN_PLACE_OF_TEXT = {"tool_calls", "function_call", "audio", "refusal"}
_FEW_KEYS = 100
_TIME_OF_DAY = re.compile(r"\s*\d{1,2}:\d\d")


def plain_name(name: str) -> str:
    """`Created At`, `createdAt` and `created_at` are one name."""
    return re.sub(r"[\W_]+", "", name).lower()


_PLAIN_NAMES = {field: [plain_name(name) for name in names] for field, names in FIELD_NAMES.items()}


def match_fields(keys: tuple[str, ...], chosen: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Which of a record's keys holds each field. `chosen` has the user's own (field, key) pairs."""
    return (_match if len(keys) <= _FEW_KEYS else _match_wide)(keys, chosen)


def _matched(keys: tuple[str, ...], chosen: tuple[tuple[str, str], ...]) -> dict[str, str]:
    free = {plain_name(key): key for key in reversed(keys) if len(key) <= MAX_TITLE_CHARS}
    matched = {field: free.pop(plain_name(key)) for field, key in chosen if plain_name(key) in free}
    for field in FIELD_NAMES.keys() - dict(chosen).keys():
        if name := next((name for name in _PLAIN_NAMES[field] if name in free), None):
            matched[field] = free[name]
    return matched


# A cache keeps the keys alive, and one record can have a million.
_match, _match_wide = lru_cache(maxsize=16)(_matched), lru_cache(maxsize=1)(_matched)


def text_key(record: Json) -> str | None:
    return match_fields(tuple(record), ()).get("text")


def has_chosen_text(record: Json, reading: Reading) -> bool:
    """Whether the user has said how to read this record, by naming one of its keys for a field."""
    columns = reading.shared.columns
    found = match_fields(tuple(record), tuple(columns.items())) if columns else {}
    return "text" in found and not found.keys().isdisjoint(columns)


def entry_of(row: Json, reading: Reading) -> Entry | None:
    """None for a row that was counted as left out."""
    role = row.get("role") or row.get("Role")
    keys = match_fields(tuple(row), tuple(reading.shared.columns.items()))
    reading.shared.fields_met.update(keys)
    machine = MACHINE_ROLES.get(str(role).lower())
    # Outside OpenAI's messages, whose text is `content`, a developer is a person.
    if machine and (str(role).lower() != "developer" or keys.get("text") == "content"):
        reading.skip(f"{machine} messages")
        return None
    if "text" not in keys and not (role and (len(row) == 1 or row.keys() & _IN_PLACE_OF_TEXT)):
        names = [key[:100] for key in list(row)[:20]]
        raise InputError(f"no text among the fields {names}; name it with --column text=NAME")
    rest = {key: value for key, value in row.items() if value is not None and value == value}  # not NaN
    fields = {field: rest.pop(key, None) for field, key in keys.items()}
    if not (text := text_of(fields.get("text"), reading)):
        return None
    return Entry(
        text,
        id=label(fields.get("id"), "id"),
        speaker=label(fields.get("speaker"), "speaker") or label(role, "role"),
        session=label(fields.get("session"), "session"),
        at=reading.time(_with_time_of_day(fields.get("at"), rest)),
        expires=reading.time(fields.get("expires")),
        metadata=rest | _metadata(fields.get("metadata")),
    )


def label(value: object, field: str) -> str | None:
    if isinstance(value, dict) and (name := value.get("name") or value.get("role")):
        value = name
    if isinstance(value, dict | list):
        raise InputError(f"{field} must be text or a number, not {type(value).__name__}")
    return None if value is None else str(value).strip() or None


def _with_time_of_day(date: object, rest: dict[str, Any]) -> object:
    """Spreadsheets often keep a date and a time in two columns."""
    time = rest.get("time")
    if isinstance(date, str) and ":" not in date and isinstance(time, str) and _TIME_OF_DAY.match(time):
        return f"{date} {rest.pop('time').strip()}"
    return date


def _metadata(value: object) -> dict[str, Any]:
    if isinstance(value, str):
        check_length(len(value), MAX_LINE_CHARS, "metadata")
    try:
        value = json.loads(value) if isinstance(value, str) and value else value or {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"metadata is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise InputError(f"metadata must be a JSON object, not {type(value).__name__}")
    return value
