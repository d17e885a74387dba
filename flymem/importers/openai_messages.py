"""Conversations as the OpenAI API takes them: `{"messages": [...]}`."""

from collections.abc import Iterator

from flymem.errors import InputError
from flymem.importers.reading import Entry, Json, Reading, digest
from flymem.importers.rows import entry_of, label, text_key

NAME = "messages"


def owns(record: Json) -> bool:
    if "messages" not in record or "text" in record:
        return False
    messages = record["messages"]
    return not text_key(record) or (isinstance(messages, list) and any(isinstance(m, dict) for m in messages))


def read(conversation: Json, reading: Reading) -> Iterator[Entry]:
    messages = conversation["messages"]
    if not isinstance(messages, list):
        raise InputError(f"messages must be a list, not {type(messages).__name__}")
    reading.skip("fields beside a list of records", bool(text_key(conversation)))
    named = next(
        filter(None, map(conversation.get, ("session", "session_id", "conversation_id", "id"))), None
    )
    session = label(named, "session") or f"chat:{digest(messages)}"
    at = reading.time(conversation.get("created_at") or conversation.get("timestamp"))
    for position, message in enumerate(messages):
        if entry := entry_of(message, reading):
            id = f"chat:{digest(session, entry.id or position)}"
            metadata = {key: value for key, value in (entry.metadata or {}).items() if key != "tool_calls"}
            session_of, time = entry.session or session, entry.at or at
            yield Entry(entry.text, id, entry.speaker, session_of, time, metadata, entry.expires)
