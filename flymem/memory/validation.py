"""Checks on single values. Each returns what is to be stored."""

import json
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

from flymem.errors import InputError, LimitError
from flymem.memory.limits import MAX_DEPTH, MAX_METADATA_BYTES, MAX_NAME_CHARS

to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def checked_text(value: Any, name: str, limit: int) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, not {type(value).__name__}")
    if len(value) > limit:
        raise LimitError(f"{name} has {len(value):,} characters, and the limit is {limit:,}")
    if not value.isascii():
        _utf8(value, name)
    return value


def checked_name(value: Any, name: str) -> str:
    usual = type(value) is str and len(value) <= MAX_NAME_CHARS and value.isascii()
    text: str = value if usual else checked_text(value, name, MAX_NAME_CHARS)
    if not text or "\0" in text:
        raise InputError(f"{name} cannot be empty or hold a NUL character")
    return text


def checked_names(values: Any, name: str) -> list[str]:
    """One name or several, without repeats."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    return list(dict.fromkeys(checked_name(value, name) for value in values))


def checked_choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return choices[choices.index(value)]


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return value


def checked_function(value: Any, name: str) -> Callable[..., Any] | None:
    if value is None or callable(value):
        function: Callable[..., Any] | None = value
        return function
    raise InputError(f"{name} must be a function, not {value!r}")


def checked_count(value: Any, name: str, low: int = 0, high: int = 2**62) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value <= high:
        bounds = f"from {low} to {high}" if high < 2**62 else f"of at least {low}"
        raise InputError(f"{name} must be a whole number {bounds}, not {value!r}")
    return operator.index(value)


def checked_similarity(value: Any) -> float:
    """A least similarity, which is minus infinity for None."""
    if value is None:
        return -math.inf
    if isinstance(value, bool) or not isinstance(value, Real) or not -1 <= float(value) <= 1:
        raise InputError(f"min_similarity must be a number from -1 to 1, not {value!r}")
    return float(value)


def checked_metadata(value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, (dict, Mapping)):
        raise InputError(f"metadata must be a mapping, not {type(value).__name__}")
    return checked_json(dict(value), "metadata") if value else None


def checked_json(value: Any, name: str) -> str:
    """Refuses what JSON would change silently, such as a key that is not a string."""
    _walk((value,), name, -1, MAX_METADATA_BYTES)
    try:
        text = to_json(value)
    except ValueError as error:
        raise InputError(f"{name} cannot be written as JSON: {error}") from None
    if len(text if text.isascii() else _utf8(text, name)) > MAX_METADATA_BYTES:
        raise _too_large(name)
    return text


def _walk(values: Iterable[Any], name: str, depth: int, room: int) -> int:
    """Returns the room left. Counting on the way refuses a structure that repeats its parts early."""
    if depth >= MAX_DEPTH:
        raise LimitError(f"{name} is nested more than {MAX_DEPTH} deep")
    for value in values:
        room -= 1
        if isinstance(value, str):
            room -= len(value)
        elif value is None or isinstance(value, int):
            pass
        elif isinstance(value, dict):
            for key in value:
                if not isinstance(key, str):
                    raise InputError(f"keys in {name} must be strings, not {key!r}")
                room -= len(key)
            room = _walk(value.values(), name, depth + 1, room)
        elif isinstance(value, list | tuple):
            room = _walk(value, name, depth + 1, room)
        elif not (isinstance(value, float) and math.isfinite(value)):
            found = repr(value) if isinstance(value, float) else f"a value of type {type(value).__name__}"
            raise InputError(f"{name} must hold only JSON values, not {found}")
        if room < 0:
            raise _too_large(name)
    return room


def _too_large(name: str) -> LimitError:
    return LimitError(f"{name} is larger than the limit of {MAX_METADATA_BYTES:,} bytes of JSON")


def _utf8(text: str, name: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{name} holds half of a surrogate pair at position {error.start}") from None
