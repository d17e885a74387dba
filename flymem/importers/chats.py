"""Conversations as ChatGPT, Claude and the OpenAI API write them."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from flymem.errors import InputError
from flymem.importers.limits import MAX_LINE_CHARS, MAX_TITLE_CHARS, check_length
from flymem.importers.reading import Entry, Reading, digest

Json = Mapping[str, Any]

MACHINE_ROLES = {"system": "system", "developer": "system", "tool": "tool", "function": "tool"}

_TEXT_PARTS = ("text", "input_text", "output_text", "audio_transcription", "voice_note")
# ChatGPT marks its widgets with private-use characters. An entity's second item is the name shown.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)"[^\ue200\ue201]*\ue201')
_WIDGET = re.compile("\ue200[^\ue200\ue201]*\ue201|【[\\d:]+†[^【】]*】|[\ue203-\ue206]")
# Half an emoji, left where a reply was cut off, and NUL: no database takes them as text.
_BROKEN = re.compile("[\ud800-\udfff\0]")


def read_chatgpt(conversation: Json, reading: Reading) -> Iterator[Entry]:
    nodes = conversation["mapping"] or {}
    session = conversation.get("conversation_id") or conversation.get("id")
    session = session or digest(conversation.get("title"), conversation.get("create_time"))
    at = reading.time(conversation.get("create_time") or None)
    parents = {key: nodes[key].get("parent") for key in _oldest_first(nodes)}
    shown = _shown_branch(parents, conversation.get("current_node"))
    left = nodes.keys() - set(shown)
    reading.skip("messages on abandoned branches", sum(bool(nodes[key].get("message")) for key in left))
    for key in shown:
        if message := nodes[key].get("message"):
            at = reading.time(message.get("create_time") or None) or at
            if text := _chatgpt_text(message, reading):
                speaker, about = message["author"]["role"], _about("chatgpt", conversation.get("title"))
                yield Entry(text, f"chatgpt:{digest(session, key)}", speaker, str(session), at, None, about)


def _oldest_first(nodes: Json) -> list[str]:
    """A node with no time, as roots and system messages are, stays after the one listed before it."""
    times, time = {}, 0
    for key, node in nodes.items():
        times[key] = time = (node.get("message") or {}).get("create_time") or time
    return sorted(nodes, key=times.__getitem__)


def _chatgpt_text(message: Json, reading: Reading) -> str:
    content, role = message.get("content") or {}, message["author"]["role"]
    if role in MACHINE_ROLES:
        reading.skip(f"{MACHINE_ROLES[role]} messages")
    elif (message.get("metadata") or {}).get("is_visually_hidden_from_conversation"):
        reading.skip("hidden messages")
    elif message.get("recipient") not in (None, "all"):
        reading.skip("tool messages")
    elif content.get("content_type") not in (None, "text", "multimodal_text", "code"):
        reading.skip("reasoning and other messages that are not shown as text")
    else:
        text = text_of(content.get("parts") or content.get("text"), reading)
        return _WIDGET.sub("", _ENTITY.sub(r"\1", text)).strip()
    return ""


def read_claude(conversation: Json, reading: Reading) -> Iterator[Entry]:
    listed = conversation["chat_messages"] or []
    session = conversation.get("uuid") or digest(conversation.get("name"), conversation.get("created_at"))
    at = reading.time(conversation.get("created_at"))
    messages = {message.get("uuid") or str(position): message for position, message in enumerate(listed)}
    # Messages from before Claude recorded branches have no parent, and follow one another.
    parents = {
        key: messages[key].get("parent_message_uuid") or last for last, key in pairwise(["", *messages])
    }
    shown = _shown_branch(parents, conversation.get("current_leaf_message_uuid"))
    reading.skip("messages on abandoned branches", len(messages) - len(shown))
    for key in shown:
        message = messages[key]
        at = reading.time(message.get("created_at")) or at
        reading.skip("attachments", len(message.get("attachments") or message.get("files") or []))
        # `text` runs thinking and placeholders for tool calls into the reply; `content` keeps them apart.
        if text := text_of(message.get("content") or message.get("text"), reading):
            speaker = "user" if message["sender"] == "human" else message["sender"]
            about = _about("claude", conversation.get("name"))
            yield Entry(text, f"claude:{digest(session, key)}", speaker, str(session), at, None, about)


def _shown_branch(parents: Mapping[str, str | None], leaf: str | None) -> list[str]:
    """From the root to `leaf`, or to the newest leaf. Messages with no links keep their order."""
    if not any(parent in parents for parent in parents.values()):
        return list(parents)
    if leaf not in parents:
        answered = set(parents.values())
        leaf = next((key for key in reversed(list(parents)) if key not in answered), next(iter(parents)))
    branch: dict[str, None] = {}
    while leaf is not None and leaf in parents:
        if leaf in branch:
            raise InputError(f"message {leaf} is its own ancestor")
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))


def _about(source: str, title: str | None) -> dict[str, Any]:
    check_length(len(title or ""), MAX_TITLE_CHARS, "a title")
    return {"source": source, "title": _BROKEN.sub("\ufffd", title)} if title else {"source": source}


def text_of(content: object, reading: Reading) -> str:
    """The words of a message, whose content is a string or a list of typed parts."""
    parts = content if isinstance(content, list) else [content or ""]
    texts = [text for part in parts if (text := _text_of_part(part)) is not None]
    check_length(sum(map(len, texts)), MAX_LINE_CHARS, "a text")
    text = _BROKEN.sub("\ufffd", "\n\n".join(filter(None, map(str.strip, texts))))
    if text:
        reading.skip("parts that are not text", len(parts) - len(texts))
    else:
        reading.skip("messages with no text")
    return text


def _text_of_part(part: object) -> str | None:
    if isinstance(part, dict):
        kind = part.get("type") or part.get("content_type") or "text"
        return part.get("text") if kind in _TEXT_PARTS else None
    if part is None or isinstance(part, str):
        return part
    raise InputError(f"a message's content is text or a list of parts, not {type(part).__name__}")
