"""Tells what each JSON record is by its keys, so that no one has to name the program that wrote it."""

import reprlib
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from flymem.errors import InputError, LimitError
from flymem.importers.chats import Json, read_chatgpt, read_claude
from flymem.importers.reading import Dumped, Entry, Reading, digest
from flymem.importers.rows import label, read_row
from flymem.json_stream import JsonStream

_WRAPPERS = ("conversations", "results", "memories")
_DUMP_KEYS = {"namespace", "id", "text", "created_at", "history"}
_MEM0_KEYS = {"hash", "user_id", "agent_id", "run_id"}
_MEM0_METADATA = ("user_id", "agent_id", "role", "categories")


def read_json(reading: Reading) -> Iterator[Entry | Dumped]:
    with reading.source.open() as stream:
        records = JsonStream(stream, _WRAPPERS)
        try:
            for record in records:
                reading.line = records.line
                yield from _read_wrapped(record, reading)
                del record  # Or two would be in memory while the next is decoded.
        except MemoryError:
            raise LimitError("a record is too large for the memory that is left") from None
        finally:
            reading.line = records.line


def _read_wrapped(record: Any, reading: Reading) -> Iterator[Entry | Dumped]:
    try:
        for item in _unwrapped(record):
            yield from _read_record(item, reading)
    except RecursionError as error:
        raise LimitError("the JSON is nested too deeply") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"a field is missing or of the wrong type ({error})") from error


def _unwrapped(record: Any) -> list[Any]:
    if isinstance(record, dict) and "text" not in record:
        return next((record[key] for key in _WRAPPERS if isinstance(record.get(key), list)), [record])
    return [record]


def _read_record(record: Any, reading: Reading) -> Iterator[Entry | Dumped]:
    if isinstance(record, str):
        return read_row({"text": record}, reading)
    if not isinstance(record, dict):
        raise InputError(f"a record is a JSON object or a string, not {reprlib.repr(record):.40}")
    if record.keys() >= _DUMP_KEYS:
        return iter([Dumped(record)])
    if "text" in record:
        return read_row(record, reading)
    if "mapping" in record:
        return read_chatgpt(record, reading)
    if "chat_messages" in record:
        return read_claude(record, reading)
    if "messages" in record:
        return _read_messages(record, reading)
    if "memory" in record and "id" in record and record.keys() & _MEM0_KEYS:
        return _read_mem0(record, reading)
    return read_row(record, reading)


def _read_messages(conversation: Json, reading: Reading) -> Iterator[Entry]:
    messages = conversation["messages"]
    if not isinstance(messages, list):
        raise InputError(f"messages must be a list, not {type(messages).__name__}")
    named = next(
        filter(None, map(conversation.get, ("session", "session_id", "conversation_id", "id"))), None
    )
    session = label(named, "session") or f"chat:{digest(messages)}"
    at = reading.time(conversation.get("created_at") or conversation.get("timestamp"))
    for position, message in enumerate(messages):
        for entry in read_row(message, reading):
            entry.id = f"chat:{digest(session, entry.id or position)}"
            entry.session, entry.at = entry.session or session, entry.at or at
            entry.metadata.pop("tool_calls", None)
            yield entry


def _read_mem0(record: Json, reading: Reading) -> Iterator[Entry]:
    row = {
        "id": f"mem0:{digest(record['id'])}",
        "text": record["memory"],
        "speaker": record.get("actor_id") or record.get("attributed_to") or record.get("role"),
        "session": record.get("run_id"),
        "at": record.get("created_at"),
        "expires": record.get("expiration_date"),
    }
    kept = {key: record[key] for key in _MEM0_METADATA if record.get(key)}
    for entry in read_row(
        row
        | {"metadata": {"source": "mem0", "mem0_id": record["id"]} | kept | (record.get("metadata") or {})},
        reading,
    ):
        if entry.expires and len(str(row["expires"])) == len("YYYY-MM-DD"):
            entry.expires += timedelta(days=1, seconds=-1)  # The memory lasts through the day named.
        yield entry
