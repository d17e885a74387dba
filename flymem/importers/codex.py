"""Codex's rollout files: a log of items for the model and events for the screen. Most messages are both."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from flymem.importers.messages import MACHINE_ROLES, text_of
from flymem.importers.reading import GROWING, Entry, Json, Reading, hashed_id
from flymem.importers.source import Glance

NAME = "codex"

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context")
_ROLE_OF_EVENT = {"user_message": "user", "agent_message": "assistant"}
_INSERTED = re.compile(
    r"# AGENTS\.md instructions.*|</?image\b[^>]*>"
    r"|<(environment_context|\w*_instructions|turn_aborted|user_shell_command|user_action|skill"
    r"|subagent_notification|recommended_plugins|codex_\w+)\b.*</\1>",
    re.DOTALL,
)
# An editor puts its open tabs and selection first.
_EDITOR_CONTEXT = re.compile(
    r"# (?:Context from my IDE|Files mentioned).*?\n## My request(?: for Codex)?:", re.DOTALL
)


def claims(glance: Glance) -> bool:
    first = glance.first
    return ("payload" in first and first.get("type") in _LINE_TYPES) or _is_early_header(first)


def _is_early_header(line: Json) -> bool:
    """Early releases wrote this line and then bare items, with no times."""
    return {"id", "timestamp", "instructions"} <= line.keys() <= {"id", "timestamp", "instructions", "git"}


def read(reading: Reading) -> Iterator[Entry]:
    header: Json = {}
    metadata, id, at = {"source": NAME}, "", None
    unpaired: Counter[str] = Counter()  # by role: how many more items than events there have been
    with reading.json(GROWING) as stream:
        for line in reading.logged(stream):
            item = line.get("payload", line)
            if line.get("type") == "session_meta" or _is_early_header(line):
                # A fork copies its parent's lines, header and all, so what they share gets the same ids.
                header, id, at = header or item, item["id"], reading.time(item.get("timestamp"))
                metadata = {"source": NAME} | ({"project": header["cwd"]} if header.get("cwd") else {})
            is_event = line.get("type") == "event_msg"
            role = _role(item, is_event)
            if not role:
                reading.skip("lines that are not messages")
            elif isinstance(header.get("source"), dict) and "subagent" in header["source"]:
                reading.skip("messages of subagents")
            elif is_event and unpaired[role] > 0:
                unpaired[role] -= 1
                reading.skip("messages that are logged twice")
            elif text := _said(role, [{"text": item["message"]}] if is_event else item["content"], reading):
                unpaired[role] += -1 if is_event else 1
                if not is_event and unpaired[role] <= 0:
                    reading.skip("messages that are logged twice")
                    continue
                # Messages have no ids, but the log only grows, so those before one tell it from its like.
                id, at = hashed_id(NAME, id, text), reading.time(line.get("timestamp")) or at
                yield Entry(
                    text, id, role, header.get("id") or reading.source.stem, at, metadata, hashed=True
                )


def _role(item: Json, is_event: bool) -> str | None:
    if is_event:
        return _ROLE_OF_EVENT.get(item["type"])
    return item["role"] if item.get("type") == "message" else None


def _said(role: str, content: Any, reading: Reading) -> str:
    if role in MACHINE_ROLES:
        reading.skip(f"{MACHINE_ROLES[role]} messages")
        return ""
    if role == "user" and isinstance(content, list) and content:
        content = [typed for part in content if (typed := _typed(part, reading)) is not None]
        if not content:
            return ""
    return text_of(content, reading)


def _typed(part: Json, reading: Reading) -> Any:
    """A part of a user's message without what the program wrapped around it. None if that was all."""
    text = (part.get("text") or "").strip()
    if found := _EDITOR_CONTEXT.match(text) or _INSERTED.fullmatch(text):
        reading.skip("texts that the program inserted")
        return text[found.end() :] or None
    return text or part
