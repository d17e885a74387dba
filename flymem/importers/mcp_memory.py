"""The knowledge graph of the reference MCP memory server: its file, or what `read_graph` returns."""

from collections.abc import Iterator

from flymem.errors import InputError
from flymem.importers.limits import MAX_TITLE_CHARS, check_length
from flymem.importers.messages import storable, text_of
from flymem.importers.reading import Entry, Json, Reading, hashed_id

NAME = "mcp-memory"


def owns(record: Json) -> bool:
    keys = record.keys()
    own = keys >= {"name", "entityType"} or "relationType" in keys or keys == {"entities", "relations"}
    return own and "text" not in keys


def read(record: Json, reading: Reading) -> Iterator[Entry]:
    for item in record["entities"] + record["relations"] if "entities" in record else [record]:
        yield from [_relation(item)] if "relationType" in item else _entity(item, reading)


def _entity(entity: Json, reading: Reading) -> Iterator[Entry]:
    """An observation rarely names its subject, so each starts with the entity."""
    name, kind, observations = entity["name"], entity["entityType"], entity.get("observations") or []
    if not isinstance(observations, list):
        raise InputError(f"observations must be a list, not {type(observations).__name__}")
    subject = storable(name + (f" ({kind})" if kind else ""))
    check_length(len(subject), MAX_TITLE_CHARS, "an entity's name")
    metadata = {"source": NAME, "entity": name, "entity_type": kind}
    said = [text for observation in observations if (text := text_of(observation, reading))]
    for text in [f"{subject}: {text}" for text in said] or [subject]:
        yield Entry(text, hashed_id(NAME, text), metadata=metadata, hashed=True)


def _relation(relation: Json) -> Entry:
    kind = relation["relationType"]
    text = storable(" ".join((relation["from"], kind.replace("_", " "), relation["to"])))
    metadata = {"source": NAME, "entity": relation["from"], "relation": kind, "to": relation["to"]}
    return Entry(text, hashed_id(NAME, text), metadata=metadata, hashed=True)
