"""Claude's export: its conversations, and the memories that Claude saved."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePosixPath

from flymem.importers import markdown
from flymem.importers.messages import about, shown_branch, storable, text_of
from flymem.importers.reading import Entry, Json, Reading, digest, hashed_id

NAME = "claude"

_MEMORY_KEYS = {"conversations_memory", "project_memories", "memory_files"}
_BOLD_LINE = re.compile(r"^\*\*([^*\n]+)\*\*$", re.MULTILINE)  # Its summaries have these for headings.


def owns(record: Json) -> bool:
    saved = record.keys() & _MEMORY_KEYS or record.keys() == {"account_uuid"}
    return bool("chat_messages" in record or saved) and "text" not in record


def read(record: Json, reading: Reading) -> Iterator[Entry]:
    return _conversation(record, reading) if "chat_messages" in record else _saved_memories(record, reading)


def _conversation(conversation: Json, reading: Reading) -> Iterator[Entry]:
    listed = conversation["chat_messages"] or []
    session = conversation.get("uuid") or digest(conversation.get("name"), conversation.get("created_at"))
    at, metadata = reading.time(conversation.get("created_at")), about(NAME, conversation.get("name"))
    messages = {message.get("uuid") or str(position): message for position, message in enumerate(listed)}
    # Messages from before Claude recorded branches have no parent, and follow one another.
    parents = {
        key: messages[key].get("parent_message_uuid") or last for last, key in pairwise(["", *messages])
    }
    shown = shown_branch(parents, conversation.get("current_leaf_message_uuid"))
    reading.skip("messages on abandoned branches", len(listed) - len(shown))
    for key in shown:
        message = messages[key]
        at = reading.time(message.get("created_at")) or at
        reading.skip("attachments", len(message.get("attachments") or message.get("files") or []))
        # `text` runs thinking and placeholders for tool calls into the reply; `content` keeps them apart.
        if text := text_of(message.get("content") or message.get("text"), reading):
            speaker = "user" if message["sender"] == "human" else message["sender"]
            yield Entry(text, f"claude:{digest(session, key)}", speaker, str(session), at, metadata)


def _saved_memories(record: Json, reading: Reading) -> Iterator[Entry]:
    """A summary of all chats, one for each project, and files: all of them Markdown."""
    notes = [("", record.get("conversations_memory"), None, None)]
    notes += [("", text, project, None) for project, text in (record.get("project_memories") or {}).items()]
    for file in record.get("memory_files") or []:
        notes.append((PurePosixPath(file["path"]).stem, file["content"], None, file.get("updated_at")))
    for name, note, project, updated in notes:
        lines = _BOLD_LINE.sub(r"## \1", storable(note or "")).splitlines()
        metadata = {"source": NAME, "saved_memory": True}
        for _, text in markdown.passages(enumerate(lines, 1), name, reading):
            id = hashed_id("claude-memory", project, text)
            yield Entry(text, id, "assistant", project, reading.time(updated), metadata, hashed=True)
