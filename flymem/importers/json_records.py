"""JSON whose records stand alone. Each goes to the source that owns it, or else is read as a row."""

import re
import reprlib
from collections.abc import Iterator
from typing import Any, Protocol

from flymem.errors import InputError
from flymem.importers import chatgpt, chroma, claude, dump, mcp_memory, mem0, openai_messages
from flymem.importers.reading import Entry, Json, Reading
from flymem.importers.rows import entry_of, has_chosen_text, text_key
from flymem.importers.source import Glance
from flymem.json_stream import JsonStream

NAME = "json"


class Shape(Protocol):
    NAME: str

    def owns(self, record: Json) -> bool: ...
    def read(self, record: Json, reading: Reading) -> Iterator[Entry]: ...


SHAPES: tuple[Shape, ...] = (dump, chatgpt, claude, openai_messages, mem0, mcp_memory, chroma)

_LISTS = ("conversations", "results", "memories")
_REMARKS = ("message", "note", "notes")  # Beside a list of records, these are an API's word on the list.
_STARTS_WITH_A_LIST = re.compile(rf'\{{\s*"({"|".join(_LISTS)})"\s*:\s*\[')


def claims(glance: Glance) -> bool:
    return True


def read(reading: Reading) -> Iterator[Entry]:
    with reading.json() as stream:
        for record in records(stream, reading):
            if shape := _shape_of(record, reading):
                reading.format = shape.NAME
                yield from shape.read(record, reading)
            else:
                reading.format = NAME
                yield from filter(None, [entry_of(record, reading)])
            del record  # Or two would be in memory while the next is decoded.
    mem0.warn_if_cut_off(reading)


def records(stream: JsonStream, reading: Reading) -> Iterator[Json]:
    """The file's records, taken out of any envelope such as `{"results": [...]}`."""
    for _ in stream.places():
        reading.line = stream.line
        if stream.is_before(_STARTS_WITH_A_LIST) and not text_key(stream.glimpse() or {}):
            found = _streamed(stream, reading)
        else:
            found = _unwrapped(stream.value(), reading)
        for record in found:
            reading.record += 1
            if not isinstance(record, dict | str):
                raise InputError(f"a record is a JSON object or a string, not {reprlib.repr(record):.40}")
            yield {"text": record} if isinstance(record, str) else record
            del record


def _shape_of(record: Json, reading: Reading) -> Shape | None:
    if has_chosen_text(record, reading):
        return None
    return next((shape for shape in SHAPES if shape.owns(record)), None)


def _unwrapped(record: Any, reading: Reading) -> Iterator[Any]:
    name = next((key for key in _LISTS if isinstance(record, dict) and isinstance(record.get(key), list)), "")
    if not name or _shape_of(record, reading) or _has_own_text(record, record[name], reading):
        yield record
    else:
        listed = record.pop(name)
        yield from listed
        _check_envelope(record, len(listed), reading)


def _has_own_text(record: Json, listed: list[Any], reading: Reading) -> bool:
    key = text_key(record)
    if key in _REMARKS and listed and isinstance(listed[0], dict):
        return not (text_key(listed[0]) or _shape_of(listed[0], reading))
    return bool(key) or has_chosen_text(record, reading)


def _streamed(stream: JsonStream, reading: Reading) -> Iterator[Any]:
    rest, count = {}, 0
    for position, key in enumerate(stream.members()):
        if position:
            rest[key] = stream.value()
            continue
        for _ in stream.items():
            reading.line, count = stream.line, count + 1
            yield stream.value()
    if (key := text_key(rest) or "") and key not in _REMARKS:
        raise InputError(f"a long list of records has a text of its own beside it, {key!r}; take one out")
    _check_envelope(rest, count, reading)


def _check_envelope(rest: Json, count: int, reading: Reading) -> None:
    if other := next((key for key in _LISTS if rest.get(key) and isinstance(rest[key], list)), None):
        raise InputError(f"a second list of records, {other!r}, follows the first; import one at a time")
    others = [key for key, value in rest.items() if value and (isinstance(value, list) or key in _REMARKS)]
    reading.skip("fields beside a list of records", len(others))
    if isinstance(rest.get("count"), int) and "next" in rest:
        reading.shared.paged[rest["count"]] += count
