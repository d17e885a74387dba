"""What a Chroma collection's `get()` returns: one list for each of ids, documents and metadata."""

from collections.abc import Iterator
from contextlib import suppress

from flymem.errors import InputError
from flymem.importers.messages import text_of
from flymem.importers.reading import Entry, Json, Reading, hashed_id
from flymem.importers.rows import label, match_fields

NAME = "chroma"


def owns(record: Json) -> bool:
    return "ids" in record and "documents" in record and "text" not in record


def read(record: Json, reading: Reading) -> Iterator[Entry]:
    ids, documents = record["ids"], record["documents"]
    if not isinstance(documents, list):
        raise InputError('it has no documents; export with get(include=["documents", "metadatas"])')
    if any(isinstance(id, list) for id in ids):
        raise InputError("this is the answer to query(), which holds only the nearest; export with get()")
    metadatas = record.get("metadatas") or [None] * len(ids)
    if not len(ids) == len(documents) == len(metadatas):
        raise InputError(f"{len(ids)} ids, {len(documents)} documents and {len(metadatas)} metadatas")
    for id, document, own in zip(ids, documents, metadatas, strict=True):
        if text := text_of(document, reading):
            metadata = {"source": NAME, "chroma_id": id} | (own or {})
            fields = {field: own[key] for field, key in match_fields(tuple(own or ()), ()).items()}
            at = None
            with suppress(InputError):  # It stays in the metadata, where it can mean anything.
                at = reading.time(fields.get("at"))
            speaker, session = (label(fields.get(field), field) for field in ("speaker", "session"))
            yield Entry(text, hashed_id(NAME, id, text), speaker, session, at, metadata, hashed=True)
