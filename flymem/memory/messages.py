"""Reads who said what from the messages of chat APIs and agent frameworks, by their shape alone.

Each form can be the library's own object, or the dictionary that it is saved as.
"""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from flymem.errors import InputError

_SPEAKERS = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "model": "assistant"}
_PYDANTIC_AI_SPEAKERS = {"request": "user", "response": "assistant"}
_PYDANTIC_AI_TEXTS = ("user-prompt", "text", "text-content")
# These roles are no part of the conversation. A tool's result may even be recalled memories.
_UNSPOKEN = ("system", "developer", "tool", "function", "remove")
_RESPONSES_STEP = re.compile(r"reasoning|compaction|item_reference|mcp_\w+|\w+_(call|output)")
_PLACEHOLDER_ID = "__fake_id__"  # The OpenAI Agents SDK gives it to every reply of other makers' models.


def read_message(item: object) -> dict[str, Any] | None:
    """A message as arguments of `remember`, with blank text if nothing was said. None if it is no message."""
    if isinstance(item, Mapping) and "role" in item:  # The caller may have written it, so any role counts.
        return _said(item, item.get("name") or _label(item, "role") or item["role"], item)
    message = _get(item, "raw_item") or item  # The OpenAI Agents SDK wraps the items of a run.
    if _get(message, "invocation_id") is not None and _get(message, "author") is not None:  # Google ADK
        content = None if _get(message, "partial") else _get(message, "content")
        return _said(message, _get(message, "author"), content) | _time(message)
    if not (role := _role(message)):
        return None
    speaker = _get(message, "name") or _SPEAKERS.get(role, role)
    return _said(message, speaker, None if role in _UNSPOKEN else message) | _time(message)


def _role(message: object) -> str:
    if role := _label(message, "role"):
        return role
    if _get(message, "additional_kwargs") is not None:  # LangChain
        return _label(message, "type")
    if _get(message, "parts") is not None:
        return _PYDANTIC_AI_SPEAKERS.get(_label(message, "kind"), "")
    # OpenAI's Responses. No step has text as its content, as someone's own "phone_call" would.
    is_step = _RESPONSES_STEP.fullmatch(_label(message, "type"))
    return "tool" if is_step and not isinstance(_get(message, "content"), str) else ""


def _said(message: object, speaker: object, content: object) -> dict[str, Any]:
    id = _get(message, "id")
    return {"id": None if id in ("", _PLACEHOLDER_ID) else id, "speaker": speaker, "text": _text(content)}


def _get(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _label(holder: object, name: str) -> str:
    label = _get(holder, name)
    label = getattr(label, "value", label)  # LlamaIndex's roles are an enum.
    return label if isinstance(label, str) else ""


def _time(message: object) -> dict[str, Any]:
    """Frameworks stamp messages in UTC. The local zone makes their day the user's."""
    stamp = _get(message, "timestamp")
    try:
        if isinstance(stamp, int | float):
            stamp = datetime.fromtimestamp(stamp)
        return {"at": stamp.astimezone() if isinstance(stamp, datetime) else stamp} if stamp else {}
    except (ValueError, OverflowError, OSError) as error:
        raise InputError(f"a message's timestamp is no time: {stamp!r}") from error


def _text(message: object) -> str:
    contents = (_get(message, name) for name in ("content", "parts", "blocks"))
    content = next((found for found in contents if found is not None), "")
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple):
        raise InputError(f"a message's content is a string or a list of parts, not {type(content).__name__}")
    return "\n".join(text for part in content for text in _texts(part) if isinstance(text, str))


def _texts(part: object) -> list[Any]:
    """What may be text in one part of a message. PydanticAI's parts hold it as `content`, and can nest."""
    if (_label(part, "part_kind") or _label(part, "kind")) in _PYDANTIC_AI_TEXTS and _get(part, "content"):
        content = _get(part, "content")
        pieces = content if isinstance(content, list | tuple) else [content]
        return [piece if isinstance(piece, str) else _get(piece, "content") for piece in pieces]
    if isinstance(part, str):
        return [part]
    return [] if _get(part, "thought") else [_get(part, "text")]
