"""ChatGPT's export: each conversation is a tree of messages, among them the memories that ChatGPT saved."""

import re
from collections.abc import Iterator

from flymem.importers.messages import MACHINE_ROLES, about, shown_branch, storable, text_of
from flymem.importers.reading import Entry, Json, Reading, digest, hashed_id

NAME = "chatgpt"

# ChatGPT marks its widgets with private-use characters. An entity's second item is the name shown.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)"[^\ue200\ue201]*\ue201')
_WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201|【[\\d:]+†[^【】]*】|[\ue203-\ue206]")
_LISTED_MEMORY = re.compile(r"^\d+\.\s(?:\[(\d{4}-\d\d-\d\d)\]\.\s)?", re.MULTILINE)


def owns(record: Json) -> bool:
    return "mapping" in record and "text" not in record


def read(conversation: Json, reading: Reading) -> Iterator[Entry]:
    nodes = conversation["mapping"] or {}
    if conversation.get("is_do_not_remember"):
        count = sum(bool(node.get("message")) for node in nodes.values())
        return reading.skip("messages in conversations marked do not remember", count)
    session = conversation.get("conversation_id") or conversation.get("id")
    session = session or digest(conversation.get("title"), conversation.get("create_time"))
    at, metadata = (
        reading.time(conversation.get("create_time") or None),
        about(NAME, conversation.get("title")),
    )
    parents = {key: nodes[key].get("parent") for key in _oldest_first(nodes)}
    shown = shown_branch(parents, conversation.get("current_node"))
    left = nodes.keys() - set(shown)
    reading.skip("messages on abandoned branches", sum(bool(nodes[key].get("message")) for key in left))
    for key in shown:
        if not (message := nodes[key].get("message")):
            continue
        at, content = reading.time(message.get("create_time") or None) or at, message.get("content") or {}
        if message.get("recipient") == "bio" or content.get("model_set_context"):
            for day, text in _saved_memories(content, reading):
                id, saved = hashed_id("chatgpt-memory", text), metadata | {"saved_memory": True}
                yield Entry(text, id, "assistant", str(session), reading.time(day) or at, saved, hashed=True)
        elif text := _shown_text(message, content, reading):
            id = f"chatgpt:{digest(session, key)}"
            yield Entry(text, id, message["author"]["role"], str(session), at, metadata)
    return None


def _oldest_first(nodes: Json) -> list[str]:
    """A node with no time, as roots and system messages are, stays after the one listed before it."""
    times, time = {}, 0
    for key, node in nodes.items():
        times[key] = time = (node.get("message") or {}).get("create_time") or time
    return sorted(nodes, key=times.__getitem__)


def _saved_memories(content: Json, reading: Reading) -> list[tuple[str | None, str]]:
    """(day, text) of a call to the `bio` tool, or of each item in the list of all memories."""
    if listed := content.get("model_set_context"):
        pieces = [None, *_LISTED_MEMORY.split(listed)]
        found = [(day, storable(text or "")) for day, text in zip(pieces[::2], pieces[1::2], strict=True)]
    else:
        found = [(None, text_of(content.get("parts") or content.get("text"), reading))]
    return [(day, text) for day, text in found if text]


def _shown_text(message: Json, content: Json, reading: Reading) -> str:
    role, extras = message["author"]["role"], message.get("metadata") or {}
    if role in MACHINE_ROLES:
        reading.skip(f"{MACHINE_ROLES[role]} messages")
    elif extras.get("is_visually_hidden_from_conversation"):
        reading.skip("hidden messages")
    elif message.get("recipient") not in (None, "all"):
        reading.skip("tool messages")
    elif content.get("content_type") not in (None, "text", "multimodal_text", "code"):
        reading.skip("reasoning and other messages that are not shown as text")
    else:
        text = text_of(content.get("parts") or content.get("text"), reading)
        if not text.isascii() and not (text := _WIDGET.sub("", _ENTITY.sub(r"\1", text)).strip()):
            reading.skip("messages with no text")
        return text
    return ""
