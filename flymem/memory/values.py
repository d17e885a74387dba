"""One field of many memories, laid out so that a comparison is a pass over an array.

Each memory has a label: missing, a number, or the place of its value in a vocabulary. Numbers have an
array of their own, so that a key with a different number in each memory needs no vocabulary. Of a long
value the vocabulary holds only a digest.
"""

import json
import operator
import sys
from collections.abc import Hashable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Ids, Mask, with_room

MISSING: Any = object()
COMPARE = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}

_MISSING_LABEL, _NUMBER_LABEL = 0, 1
_EXACT = 2**53  # past it a float no longer holds every whole number
_ENTRY_BYTES = 70
ORDERED_CHARS = 64
"""A range can be read off the vocabulary if its bound has no more characters than this."""


def metadata_value(metadata: Any, key: str) -> Any:
    """A dotted key reaches into nested objects, unless it is there literally."""
    while isinstance(metadata, dict):
        if key in metadata:
            return metadata[key]
        head, dot, key = key.partition(".")
        metadata = metadata.get(head) if dot else None
    return MISSING


def canonical(value: Any) -> Hashable:
    """A small stand-in, equal where the JSON values are: 1 is 1.0 but not True, and keys have no order."""
    if isinstance(value, bool | dict | list | tuple):
        return _digest(json.dumps(_with_whole_numbers(value), sort_keys=True))
    if isinstance(value, str) and len(value) > ORDERED_CHARS:
        return value[: ORDERED_CHARS + 1] + _digest(value).hex()
    scalar: Hashable = value
    return scalar


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


def _fits_float(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and -_EXACT < value < _EXACT


class Values:
    def __init__(self) -> None:
        self._labels = np.zeros(0, np.int32)
        self._numbers = np.zeros(0, np.float64)  # NaN for other values; empty until there is a number
        self._vocabulary: dict[Hashable, int] = {MISSING: _MISSING_LABEL, object(): _NUMBER_LABEL}
        self._vocabulary_bytes = self.writes = 0

    @property
    def nbytes(self) -> int:
        return self._labels.nbytes + self._numbers.nbytes + self._vocabulary_bytes

    def reserve(self, size: int) -> None:
        self._labels = with_room(self._labels, size)
        if len(self._numbers):
            self._numbers = with_room(self._numbers, size, np.nan)

    def put(self, slots: Ids, values: Sequence[Any]) -> None:
        labels = [self._label(value) for value in values]
        self._labels[slots] = labels
        self.writes += len(labels)
        if len(self._numbers) or _NUMBER_LABEL in labels:
            self._numbers = with_room(self._numbers, len(self._labels), np.nan)
            pairs = zip(values, labels, strict=True)
            self._numbers[slots] = [value if label == _NUMBER_LABEL else np.nan for value, label in pairs]

    def matching(self, how: str, operand: Any, size: int) -> Mask:
        if how == "$in":
            return self._among(operand, size)
        if how == "$nin":
            present: Mask = self._labels[:size] != _MISSING_LABEL
            return present & ~self._among(operand, size)
        return self._ranged(how, operand, size)

    def _label(self, value: Any) -> int:
        if type(value) is not str or len(value) > ORDERED_CHARS:
            if _fits_float(value):
                return _NUMBER_LABEL
            value = canonical(value)
        if (label := self._vocabulary.get(value)) is None:
            label = self._vocabulary[value] = len(self._vocabulary)
            self._vocabulary_bytes += _ENTRY_BYTES + sys.getsizeof(value)
        return label

    def _among(self, values: Sequence[Any], size: int) -> Mask:
        numbers = [value for value in values if _fits_float(value)]
        known = (self._vocabulary.get(canonical(value)) for value in values)
        mask = _is_in(self._labels[:size], [label for label in known if label is not None])
        if numbers and len(self._numbers):
            mask |= _is_in(self._numbers[:size], numbers)
        return mask

    def _ranged(self, how: str, bound: str | float, size: int) -> Mask:
        compare = COMPARE[how]
        comparable = str if isinstance(bound, str) else int | float
        passes = [isinstance(value, comparable) and compare(value, bound) for value in self._vocabulary]
        mask: Mask = np.array(passes).take(self._labels[:size]) if any(passes) else np.zeros(size, bool)
        if not isinstance(bound, str) and len(self._numbers):
            mask |= compare(self._numbers[:size], max(-_EXACT, min(bound, _EXACT)))
        return mask


def _is_in(array: NDArray[Any], wanted: Sequence[float]) -> Mask:
    if len(wanted) > 1:
        return np.isin(array, wanted)
    mask: Mask = array == wanted[0] if wanted else np.zeros(len(array), bool)
    return mask
