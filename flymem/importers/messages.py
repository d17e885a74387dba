"""What the readers of conversations share: the words of a message, and the branch that was shown."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from flymem.errors import InputError
from flymem.importers.limits import MAX_LINE_CHARS, MAX_TITLE_CHARS, check_length
from flymem.importers.reading import Reading

MACHINE_ROLES = {"system": "system", "developer": "system", "tool": "tool", "function": "tool"}

_UNSPOKEN_PART = re.compile("think|reasoning|tool|summary")
# Half an emoji, left where a reply was cut off, and NUL: no database takes them as text.
_BROKEN = re.compile("[\ud800-\udfff\0]")


def storable(text: str) -> str:
    check_length(len(text), MAX_LINE_CHARS, "a text")
    return (text if text.isascii() and "\0" not in text else _BROKEN.sub("\ufffd", text)).strip()


def about(source: str, title: str | None) -> dict[str, Any]:
    """The metadata of a conversation's messages."""
    check_length(len(title or ""), MAX_TITLE_CHARS, "a title")
    return {"source": source, "title": _BROKEN.sub("\ufffd", title)} if title else {"source": source}


def text_of(content: object, reading: Reading) -> str:
    """The words of a message, whose content is a string or a list of typed parts."""
    if isinstance(content, str) and (text := storable(content)):
        return text
    parts = content if isinstance(content, list) else [content or ""]
    texts = [found.strip() for part in parts if (found := _text_of_part(part)) is not None]
    if text := storable("\n\n".join(filter(None, texts))):
        reading.skip("parts that are not text", len(parts) - len(texts))
    else:
        reading.skip("messages with no text")
    return text


def _text_of_part(part: object) -> str | None:
    if part is None or isinstance(part, str):
        return part
    if not isinstance(part, dict):
        raise InputError(f"a message's content is text or a list of parts, not {type(part).__name__}")
    kind = part.get("type") or part.get("content_type")
    if kind == "message" or (not kind and "text" not in part and part.keys() & {"content", "parts", "body"}):
        raise InputError(
            f"the text is nested in an object with the keys {list(part)[:20]}; flatten the record"
        )
    return None if kind and kind != "text" and _UNSPOKEN_PART.search(kind) else part.get("text")


def texts_within(value: object) -> Iterator[str]:
    """The strings under `text` keys at any depth, in their order: the words of rich blocks."""
    if isinstance(value, list):
        for item in value:
            yield from texts_within(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from [item] if key == "text" and isinstance(item, str) else texts_within(item)


def shown_branch(parents: Mapping[str, str | None], leaf: str | None) -> list[str]:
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
