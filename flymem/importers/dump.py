"""The lines of `flymem dump`."""

from collections.abc import Iterator

from flymem.importers.reading import Entry, Json, Reading

NAME = "dump"

_KEYS = {"namespace", "id", "text", "created_at", "history"}


def owns(record: Json) -> bool:
    return record.keys() >= _KEYS


def read(record: Json, reading: Reading) -> Iterator[Entry]:
    at, expires = (reading.time(record.get(field)) for field in ("at", "expires"))
    shown = (record["text"], record["id"], record.get("speaker"), record.get("session"))
    yield Entry(*shown, at, record.get("metadata"), expires, dumped=record)
