"""Parses filters into a tree of conditions, which the index evaluates."""

from collections.abc import Mapping
from typing import Any

from flymem.errors import InputError, LimitError
from flymem.index.conditions import RANGES, Condition, Junction, Period, containing, in_range, none_of, one_of
from flymem.index.facts import label_field, metadata_field
from flymem.memory.limits import MAX_CONDITIONS, MAX_DEPTH
from flymem.memory.options import KINDS, Filters
from flymem.memory.times import as_instant
from flymem.memory.validation import checked_choice, checked_json, checked_names

_OPERATORS = ("$eq", "$ne", *RANGES, "$in", "$nin", "$contains")
_EVER = 2**62


def parse_filters(filters: Mapping[str, Any]) -> Condition | None:
    """None if they exclude nothing."""
    parts: list[Condition] = []
    for name, value in filters.items():
        if name not in Filters.__annotations__:
            known = ", ".join(Filters.__annotations__)
            raise InputError(f"there is no filter {name!r}: use {known}. Metadata goes in `where`.")
        if value is not None and name not in ("since", "until") and not (name == "where" and value == {}):
            parts.append(_filter(name, value))
    if filters.get("since") is not None or filters.get("until") is not None:
        parts.append(_period(filters.get("since"), filters.get("until")))
    return _joined("$and", parts) if parts else None


def _period(since: Any, until: Any) -> Period:
    first = -_EVER if since is None else as_instant(since, "since")
    end = _EVER if until is None else as_instant(until, "until")
    if first == end:
        raise InputError(
            "since equals until, and until is exclusive, so nothing could match. For one day, give the "
            "next day as until: since 2026-05-08 and until 2026-05-09"
        )
    return Period(first, end - 1)


def _filter(name: str, value: Any) -> Condition:
    if name == "where":
        return _WhereParser().parse(value, 0)
    names = checked_names(value, name)
    if name == "kind":
        names = [checked_choice(kind, name, KINDS) for kind in names]
    return one_of(label_field(name), names)


def _joined(operator: str, parts: list[Condition]) -> Condition:
    return parts[0] if len(parts) == 1 else Junction(operator == "$and", parts)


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


def _comparison(key: str, operator: str, operand: Any) -> Condition:
    if operator not in _OPERATORS:
        raise InputError(f"unknown operator {operator!r} on {key!r}: use one of {', '.join(_OPERATORS)}")
    if operator in ("$in", "$nin"):
        if not isinstance(operand, list | tuple | set | frozenset):
            raise InputError(f"{operator} on {key!r} takes a list, not {type(operand).__name__}")
        operand = list(operand)
    elif operator in RANGES and (isinstance(operand, bool) or not isinstance(operand, int | float | str)):
        raise InputError(f"{operator} on {key!r} takes a number or a string, not {type(operand).__name__}")
    checked_json(operand, f"the filter on {key!r}")
    if operator in RANGES:
        return in_range(key, operator, operand)
    if operator == "$contains":
        return containing(metadata_field(key), operand)
    values = [operand] if operator in ("$eq", "$ne") else operand
    return (one_of if operator in ("$eq", "$in") else none_of)(metadata_field(key), values)
