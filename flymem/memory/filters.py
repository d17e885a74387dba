"""Parses filters into a tree of conditions. `columns.py` evaluates it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from flymem.errors import InputError, LimitError
from flymem.memory.limits import MAX_CONDITIONS, MAX_DEPTH
from flymem.memory.options import KINDS, Filters
from flymem.memory.times import as_instant
from flymem.memory.validation import checked_choice, checked_json, checked_names
from flymem.memory.values import ORDERED_CHARS

RANGES = ("$gt", "$gte", "$lt", "$lte")
_OPERATORS = ("$eq", "$ne", *RANGES, "$in", "$nin")


class Field(NamedTuple):
    column: str
    key: str | None = None  # within `metadata`
    against: str | None = None  # the field then holds -1, 0 or 1: how each string compares with this one


class Comparison(NamedTuple):
    field: Field
    operator: str  # "$in" or "$nin" with a list, or a range with one value
    operand: Any


class Junction(NamedTuple):
    operator: str  # "$and" or "$or"
    parts: "list[Condition]"


Condition = Comparison | Junction

INSTANT = Field("instant")


def parse_filters(filters: Mapping[str, Any]) -> Condition | None:
    """None if they exclude nothing."""
    parts = []
    for name, value in filters.items():
        if name not in Filters.__annotations__:
            known = ", ".join(Filters.__annotations__)
            raise InputError(f"there is no filter {name!r}: use {known}. Metadata goes in `where`.")
        if value is not None and not (name == "where" and value == {}):
            parts.append(_filter(name, value))
    return _joined("$and", parts) if parts else None


def only_session(condition: Condition | None) -> str | None:
    """The session's name, if the condition asks for one session and nothing else."""
    if (
        isinstance(condition, Comparison)
        and condition.field == Field("session")
        and len(condition.operand) == 1
    ):
        return str(condition.operand[0])
    return None


def _filter(name: str, value: Any) -> Condition:
    if name == "where":
        return _WhereParser().parse(value, 0)
    if name in ("since", "until"):
        return Comparison(INSTANT, "$gte" if name == "since" else "$lt", as_instant(value, name))
    names = checked_names(value, name)
    if name == "kind":
        names = [checked_choice(kind, name, KINDS) for kind in names]
    return Comparison(Field(name), "$in", names)


def _joined(operator: str, parts: list[Condition]) -> Condition:
    return parts[0] if len(parts) == 1 else Junction(operator, parts)


class _WhereParser:
    def __init__(self) -> None:
        self._conditions = 0

    def parse(self, where: Any, depth: int) -> Condition:
        if depth >= MAX_DEPTH:
            raise LimitError(f"where is nested more than {MAX_DEPTH} deep")
        if not isinstance(where, Mapping):
            raise InputError(
                f"where must be a mapping such as {{'topic': 'health'}}, not {type(where).__name__}"
            )
        if not where:
            raise InputError("a condition inside $and or $or cannot be empty")
        return _joined("$and", [self._entry(key, value, depth) for key, value in where.items()])

    def _entry(self, key: Any, value: Any, depth: int) -> Condition:
        self._conditions += 1
        if self._conditions > MAX_CONDITIONS:
            raise LimitError(f"where has more than {MAX_CONDITIONS:,} conditions; $in takes long lists")
        if not isinstance(key, str):
            raise InputError(f"keys in where must be strings, not {key!r}")
        if key in ("$and", "$or"):
            if not isinstance(value, list | tuple) or not value:
                raise InputError(f"{key} takes a list of one or more conditions")
            return _joined(key, [self.parse(part, depth + 1) for part in value])
        if key.startswith("$"):
            raise InputError(
                f"unknown operator {key!r} in where: only $and and $or can stand in place of a key"
            )
        if isinstance(value, Mapping) and any(str(name).startswith("$") for name in value):
            return _joined("$and", [_comparison(key, *pair) for pair in value.items()])
        return _comparison(key, "$eq", value)


def _comparison(key: str, operator: str, operand: Any) -> Comparison:
    if operator not in _OPERATORS:
        raise InputError(f"unknown operator {operator!r} on {key!r}: use one of {', '.join(_OPERATORS)}")
    if operator in ("$in", "$nin"):
        if not isinstance(operand, list | tuple | set | frozenset):
            raise InputError(f"{operator} on {key!r} takes a list, not {type(operand).__name__}")
        operand = list(operand)
    elif operator in RANGES and (isinstance(operand, bool) or not isinstance(operand, int | float | str)):
        raise InputError(f"{operator} on {key!r} takes a number or a string, not {type(operand).__name__}")
    checked_json(operand, f"the filter on {key!r}")
    if operator in ("$eq", "$ne"):
        operator, operand = "$in" if operator == "$eq" else "$nin", [operand]
    elif isinstance(operand, str) and len(operand) > ORDERED_CHARS:
        return Comparison(Field("metadata", key, operand), operator, 0)
    return Comparison(Field("metadata", key), operator, operand)
