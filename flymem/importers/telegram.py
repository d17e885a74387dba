"""Telegram Desktop's `result.json`, of one chat or of a whole account."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import PurePosixPath
from typing import Any

from flymem.errors import InputError
from flymem.importers.messages import about, storable, texts_within
from flymem.importers.reading import Entry, Json, Reading, hashed_id
from flymem.importers.source import Files, Glance
from flymem.json_stream import JsonStream

NAME = "telegram"

_CHAT = re.compile(
    r'"type"\s*:\s*"((personal|bot)_chat|saved_messages|(private|public)_((super)?group|channel))"'
    r'|"date_unixtime"\s*:'
)
_ACCOUNT = re.compile(
    r'\s*\{\s*"about"\s*:\s*"[^"]*Telegram|.*?"(left_)?chats"\s*:\s*\{\s*"(about|list)"', re.DOTALL
)
_FOLDERS = ("chats", "files", "lists")  # where it puts attachments that could pass for notes or tables
_WIDEST_OFFSET = timedelta(hours=14)
_PERSONAL = ("first_name", "last_name", "phone_number")


def claims(glance: Glance) -> bool:
    head = glance.head
    return bool(('"messages"' in head and _CHAT.search(head)) or ('"about"' in head and _ACCOUNT.match(head)))


def passed_over(files: Files) -> set[str]:
    results = [
        name for name in files if files[name].path.name == "result.json" and claims(Glance(files[name]))
    ]
    folders = tuple(f"{PurePosixPath(name).with_name(folder)}/" for name in results for folder in _FOLDERS)
    return {name for name in files if name.startswith(folders)}


def read(reading: Reading) -> Iterator[Entry]:
    current, metadata = None, {}
    with reading.json() as stream:
        for chat, message in messages(stream, reading):
            if chat is not current:
                current, metadata = chat, about(NAME, chat.get("name"))
            if message.get("type") == "service":
                reading.skip("service messages")
            elif text := _said(message, reading):
                session = str(chat.get("id") or chat.get("name") or NAME)
                speaker = message.get("from") or message.get("from_id")  # A deleted account has no name.
                author = message.get("forwarded_from")
                own = metadata | {"forwarded_from": author} if author else metadata
                id, at = hashed_id(NAME, session, message["id"], text), _time(message, reading)
                yield Entry(text, id, speaker and str(speaker), session, at, own, hashed=True)


def messages(stream: JsonStream, reading: Reading) -> Iterator[tuple[Json, Json]]:
    """(chat, message) for each message. One chat can be gigabytes, so it is never decoded whole."""
    for _ in stream.places():
        yield from _messages_within(stream, reading)


def _messages_within(stream: JsonStream, reading: Reading) -> Iterator[tuple[Json, Json]]:
    chat: dict[str, Any] = {}
    is_known = False
    for key in stream.members():
        is_known |= key in ("chats", "left_chats", "list", "messages", "about")
        if key in ("chats", "left_chats"):
            yield from _messages_within(stream, reading)
        elif key == "list":
            for _ in stream.items():
                yield from _messages_within(stream, reading)
        elif key == "messages" and "type" in chat and "id" in chat:
            yield from ((chat, reading.take(stream)) for _ in stream.items())
        else:
            chat[key] = stream.value()
    if not is_known:
        raise InputError(f"no messages among the fields {list(chat)[:20]}")
    for message in chat.pop("messages", ()):  # They came before the chat's name.
        reading.record += 1
        yield chat, message
    reading.skip(
        "sections that are not chats", sum(isinstance(value, dict | list) for value in chat.values())
    )


def _said(message: Json, reading: Reading) -> str:
    lines = [_joined(message.get("text") or "")]
    if listed := message.get("poll") or message.get("todo_list"):
        lines += [_joined(listed.get("question") or listed.get("title") or "")]
        lines += [f"- {_joined(answer['text'])}" for answer in listed["answers"]]
    if contact := message.get("contact_information"):
        lines.append(" ".join(filter(None, map(contact.get, _PERSONAL))))
    if "rich_message" in message:
        lines.append(" ".join(map(str.strip, texts_within(message["rich_message"]))))
    if "place_name" in message:
        lines += [message["place_name"], message.get("address", "")]
    text = storable("\n".join(filter(None, lines)))
    if "photo" in message or "file" in message:
        reading.skip("attachments")
    elif not text:
        reading.skip("messages with no text")
    return text


def _joined(text: Any) -> str:
    """Styled text is a list of strings and pieces. Only a hidden address and a strike change its meaning."""
    if isinstance(text, str):
        return text
    if isinstance(text, list):
        return "".join(map(_joined, text))
    words = _joined(text["text"])
    if text.get("type") == "strikethrough":
        return f"~~{words}~~"
    return f"{words} ({text['href']})" if text.get("href", words) != words else words


def _time(message: Json, reading: Reading) -> datetime | None:
    """`date` is the exporting computer's clock, so its distance from the Unix time is that one's offset."""
    shown, unix = reading.time(message.get("date")), message.get("date_unixtime")
    exact = reading.time(int(unix)) if unix else None
    if not (shown and exact):
        return exact or shown
    offset = shown - exact
    return exact.astimezone(timezone(offset)) if timedelta() < abs(offset) <= _WIDEST_OFFSET else exact
