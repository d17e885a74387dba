"""The fields that filters read, for one namespace in RAM. A field is loaded when it is first filtered on."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from flymem.arrays import Ids, Mask, with_room
from flymem.index.search_index import UNDATED
from flymem.memory.filters import INSTANT, Condition, Field, Junction
from flymem.memory.values import COMPARE, MISSING, Values, metadata_value
from flymem.store import Row

Batch = Mapping[str, Sequence[Any]]  # rows by column, in the order of their keys
Scan = Callable[[Sequence[str]], Iterable[Batch]]

_GONE, _STORED, _INDEXED = 0, 1, 2
_KEPT_FIELDS = 32


def as_batch(rows: Sequence[Sequence[Any]], columns: Sequence[str] = Row._fields) -> Batch:
    return dict(zip(columns, zip(*rows, strict=True), strict=True))


def instants_of(batch: Batch) -> Ids:
    return np.array([UNDATED if instant is None else instant for instant in batch["instant"]], np.int64)


def rows_matching(rows: Sequence[Row], condition: Condition | None) -> list[Row]:
    if condition is None or not rows:
        return list(rows)
    batch = as_batch(sorted(rows))
    columns = Columns(lambda _: [batch])
    columns.put(batch)
    columns.load(condition)
    keys = set(columns.select(condition).tolist())
    return [row for row in rows if row.key in keys]


class Columns:
    """Slots are in the order of keys. A removed memory leaves its slot behind, marked as gone."""

    COLUMNS = ("instant", "codes")

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._size = self._removed = 0
        self._keys = np.zeros(0, np.int64)
        self._states = np.zeros(0, np.uint8)
        self._instants = np.zeros(0, np.int64)
        self._fields: dict[Field, Values] = {}

    @property
    def nbytes(self) -> int:
        arrays = (self._keys, self._states, self._instants)
        return sum(array.nbytes for array in arrays) + sum(field.nbytes for field in self._fields.values())

    @property
    def wasteful(self) -> bool:
        """Whether most of what it holds is about memories, or versions, that are no more."""
        most_writes = max((values.writes for values in self._fields.values()), default=0)
        return self._removed > self._size // 2 + 1000 or most_writes > 3 * self._size + 1000

    def put(self, batch: Batch) -> None:
        keys = np.array(batch["key"], np.int64)
        self._append(keys[keys > self._keys[self._size - 1]] if self._size else keys)
        slots, batch = self._located(batch)
        self._states[slots] = [_STORED if codes is None else _INDEXED for codes in batch["codes"]]
        self._instants[slots] = instants_of(batch)
        _fill(self._fields, slots, batch)

    def remove(self, keys: Ids) -> None:
        slots, _ = self._located({"key": keys.tolist()})
        self._states[slots] = _GONE
        self._removed += len(slots)

    def load(self, condition: Condition) -> bool:
        """Read the fields that `condition` needs, and say whether any was not in RAM yet."""
        wanted = _fields_in(condition)
        new = {field: Values() for field in wanted if field not in self._fields}
        if new:
            for values in new.values():
                values.reserve(self._size)
            for batch in self._scan(sorted({field.column for field in new})):
                _fill(new, *self._located(batch))
        # Those used last come last, and the first are dropped.
        self._fields |= {field: self._fields.pop(field) for field in wanted if field not in new} | new
        while len(self._fields) > max(_KEPT_FIELDS, len(wanted)):
            del self._fields[next(iter(self._fields))]
        return bool(new)

    def select(self, condition: Condition, *, indexed: bool = False) -> Ids:
        """The keys that match, ascending. Call `load` first."""
        slots = np.flatnonzero(self._mask(condition))
        return self._keys[slots[self._states[slots] >= (_INDEXED if indexed else _STORED)]]

    def _mask(self, condition: Condition) -> Mask:
        if isinstance(condition, Junction):
            join = np.logical_and if condition.operator == "$and" else np.logical_or
            mask = self._mask(condition.parts[0])
            for part in condition.parts[1:]:
                join(mask, self._mask(part), out=mask)
            return mask
        field, operator, operand = condition
        if field == INSTANT:
            instants = self._instants[: self._size]
            dated: Mask = instants != UNDATED
            dated &= COMPARE[operator](instants, operand)
            return dated
        return self._fields[field].matching(operator, operand, self._size)

    def _append(self, keys: Ids) -> None:
        start, self._size = self._size, self._size + len(keys)
        self._keys = with_room(self._keys, self._size)
        self._states = with_room(self._states, self._size)
        self._instants = with_room(self._instants, self._size)
        self._keys[start : self._size] = keys
        for values in self._fields.values():
            values.reserve(self._size)

    def _located(self, batch: Batch) -> tuple[Ids, Batch]:
        """Leaves out rows with no slot: they are newer than this copy, and the change log will bring them."""
        keys, wanted = self._keys[: self._size], np.array(batch["key"], np.int64)
        slots = keys.searchsorted(wanted)
        known = keys.take(slots, mode="clip") == wanted if self._size else np.zeros(len(wanted), bool)
        if known.all():
            return slots, batch
        kept = np.flatnonzero(known).tolist()
        return slots[known], {name: [column[row] for row in kept] for name, column in batch.items()}


def _fields_in(condition: Condition) -> set[Field]:
    if isinstance(condition, Junction):
        return {field for part in condition.parts for field in _fields_in(part)}
    return {condition.field} - {INSTANT}


def _fill(fields: Mapping[Field, Values], slots: Ids, batch: Batch) -> None:
    objects = []
    if any(field.key is not None for field in fields):
        objects = json.loads(f"[{','.join(text or '{}' for text in batch['metadata'])}]")
    for (column, key, against), values in fields.items():
        if key is None:
            found = [MISSING if value is None else value for value in batch[column]]
        else:
            found = [metadata_value(metadata, key) for metadata in objects]
        if against is not None:
            found = [(v > against) - (v < against) if isinstance(v, str) else MISSING for v in found]
        values.put(slots, found)
