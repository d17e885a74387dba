"""The filter layer of a memory: its time, and each value that a filter can ask for as a few bytes.

Such a fact is a digest of the field's name, a byte for the type, and the value in a form that sorts as the
value does. So any comparison is a few spans of a sorted dictionary. A value too long for that keeps its start
and a digest of the whole. No fact holds a byte below 2, so padding with zeros changes no order.
"""

import json
import math
import struct
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from typing import Any

import numpy as np

from flymem.index.table import ENTRY_COUNT, KEY, TIME, Table
from flymem.store import Row, metadata_of

UNDATED = -(2**63)
ORDERED_BYTES = 40
NUMBER, STRING, OTHER, ELEMENT = b"N", b"S", b"T", b"U"
"""A field has one value of the first three types. The elements of a list are facts too, under the last."""

_RAISED = bytes(min(byte + 2, 255) for byte in range(256))  # UTF-8 has no byte above 0xF4.
_METADATA = blake2b(b"metadata.", digest_size=8)
_LARGEST = sys.float_info.max


@lru_cache(maxsize=1024)
def label_field(column: str) -> bytes:
    return _digest(column, 8)


def metadata_field(key: str) -> bytes:
    return next(iter(flattened({key: None})))


def encoded(value: Any) -> tuple[bytes, bytes]:
    """A JSON value's type and start, which sort, and a digest if those do not tell it from all others.

    1 equals 1.0 but not True, and the keys of an object have no order.
    """
    if isinstance(value, str):
        text = value[: ORDERED_BYTES + 1].encode().translate(_RAISED)
        return STRING + text[:ORDERED_BYTES], _digest(value, 12) if len(text) > ORDERED_BYTES else b""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return OTHER, _digest(json.dumps(_with_whole_numbers(value), sort_keys=True), 12)
    floor = float(max(-_LARGEST, min(value, _LARGEST))) + 0.0
    floor = math.nextafter(floor, -math.inf) if floor > value else floor
    (bits,) = struct.unpack(">Q", struct.pack(">d", floor))
    digits = b"%016x" % (bits ^ (2**64 - 1 if bits >> 63 else 2**63))
    return (
        (NUMBER + digits.rstrip(b"0"), b"")
        if floor == value
        else (NUMBER + digits, _digest(hex(int(value)), 12))
    )


def flattened(metadata: dict[str, Any], path: Any = None) -> dict[bytes, Any]:
    """Each value by the field that reaches it. A dotted key enters objects, unless it is there literally.

    `path` is the digest so far, so that a long key is read once and not for everything under it.
    """
    own, nested = dict[bytes, Any](), dict[bytes, Any]()
    for key, value in metadata.items():
        (field := (path or _METADATA).copy()).update(key.encode(errors="surrogatepass"))
        own[field.digest().translate(_RAISED)] = value
        if isinstance(value, dict) and "." not in key:
            field.update(b".")
            nested |= flattened(value, field)
    return nested | own


class FactReader:
    """Gives a row's facts. Most labels and metadata repeat, so it works each out once."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str | None], list[bytes]] = {}

    def __call__(self, row: Row) -> list[bytes]:
        facts = []
        for name in (
            ("speaker", row.speaker),
            ("session", row.session),
            ("kind", row.kind),
            ("", row.metadata),
        ):
            if (known := self._known.get(name)) is None:
                known = self._known[name] = list(self._read(row, *name))
            facts += known
        return facts

    def _read(self, row: Row, column: str, text: str | None) -> Iterator[bytes]:
        if column and text is not None:
            yield label_field(column) + b"".join(encoded(text))
        for field, value in () if column else flattened(metadata_of(row)).items():
            yield field + b"".join(encoded(value))
            if isinstance(value, list):
                yield from {field + ELEMENT + b"".join(encoded(element)) for element in value}


def filter_table(rows: Sequence[Row]) -> Table:
    facts = list(map(FactReader(), rows))
    places = {fact: place for place, fact in enumerate(sorted(set(chain.from_iterable(facts))))}
    numbers = np.zeros((6, len(rows)), np.int64)
    numbers[KEY], numbers[ENTRY_COUNT] = [row.key for row in rows], list(map(len, facts))
    numbers[TIME] = [UNDATED if row.instant is None else row.instant for row in rows]
    entries = np.fromiter(map(places.__getitem__, chain.from_iterable(facts)), np.int64)
    return Table(numbers, np.array(list(places), np.bytes_), entries, np.empty((0, 0), np.uint8), {})


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _digest(text: str, size: int) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).digest().translate(_RAISED)
