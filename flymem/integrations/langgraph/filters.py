"""LangGraph's filters. Unlike in `where`, a missing key is None, and a nested dictionary matches in part."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from flymem.errors import InputError, LimitError
from flymem.integrations.langgraph.items import RECORD_FIELDS, RESERVED_KEY
from flymem.integrations.langgraph.texts import PROSE_KEYS
from flymem.memory import limits

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS)

Test = Callable[[Any], bool]


def compile_filter(wanted: Any, depth: int = 0) -> Test:
    """Built before any item is read, so that a mistyped operator is an error in an empty store too."""
    if depth > limits.MAX_DEPTH:
        raise LimitError(f"the filter is nested deeper than {limits.MAX_DEPTH} levels")
    if isinstance(wanted, Mapping) and not all(isinstance(key, str) for key in wanted):
        raise InputError("a filter's keys must be strings")
    if depth and _has_operators(wanted):
        tests = [_comparison(name, operand) for name, operand in wanted.items()]
        return lambda value: all(test(value) for test in tests)
    if isinstance(wanted, Mapping):
        by_key = {key: compile_filter(inner, depth + 1) for key, inner in wanted.items()}
        return lambda value: isinstance(value, dict) and all(t(_at(value, key)) for key, t in by_key.items())
    if isinstance(wanted, list | tuple):
        tests = [compile_filter(inner, depth + 1) for inner in wanted]
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(test(item) for test, item in zip(tests, value, strict=True))
        )
    return _comparison("$eq", wanted)


def _at(value: dict[str, Any], key: str) -> Any:
    """A dotted key is a path, as in `SqliteStore`, unless it is there literally, as the other stores need."""
    while key not in value:
        first, dot, key = key.partition(".")
        if not dot or not isinstance(value.get(first), dict):
            return None
        value = value[first]
    return value[key]


def narrowing_where(wanted: Mapping[str, Any], indexed: Sequence[str]) -> dict[str, Any] | None:
    """A `where` that every match passes, so that the store's indexes do most of the filtering."""
    pushed = {key: inner for key, inner in wanted.items() if key not in RECORD_FIELDS}
    clauses = list(_clauses(pushed, "", indexed))
    return {"$and": clauses} if clauses else None


def _clauses(wanted: Mapping[str, Any], prefix: str, indexed: Sequence[str]) -> Iterator[dict[str, Any]]:
    for key, inner in wanted.items():
        if not key or key.startswith("$"):
            continue
        path, is_prose = prefix + key, key.rpartition(".")[2] in PROSE_KEYS
        if isinstance(inner, Mapping) and not _has_operators(inner):
            if "." not in key:  # `where` does not look inside a key that has a dot of its own.
                yield from _clauses(inner, f"{path}.", indexed)
            continue
        for name, operand in (inner if isinstance(inner, Mapping) else {"$eq": inner}).items():
            if name == "$eq" and operand in (0, 1):
                yield {path: {"$in": [int(operand), bool(operand)]}}
            elif name != "$ne" and _kind(operand) == "number":
                if abs(operand) < math.inf:  # `where` takes only what JSON can hold.
                    yield {path: {name: operand}}
            elif name != "$ne" and _kind(operand) and not is_prose and path not in indexed:
                # A field that takes revisions of the text can say something else than the metadata does.
                yield {"$or": [{path: {name: operand}}, {f"{RESERVED_KEY}.field": path}]}


def _has_operators(wanted: Any) -> bool:
    return isinstance(wanted, Mapping) and any(key.startswith("$") for key in wanted)


def _comparison(name: str, operand: Any) -> Test:
    if name not in _OPERATORS:
        raise InputError(f"unknown filter operator {name!r}; the operators are {', '.join(_OPERATORS)}")
    if name not in _ORDERINGS:
        return lambda value: bool(value == operand) == (name == "$eq")
    if not _kind(operand):
        raise InputError(f"{name} needs a number or a string, not {operand!r}")
    return lambda value: _kind(value) == _kind(operand) and _ORDERINGS[name](value, operand)


def _kind(value: Any) -> str | None:
    if isinstance(value, str):
        return "string"
    return "number" if isinstance(value, int | float) and not isinstance(value, bool) else None
