"""A segment: the memories in a range of keys, in layers that share their rows and never change.

A change makes a new segment from the old one. So there is no tombstone, and nothing of a memory that has
gone stays behind.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import Stemmer
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from flymem.codes import Codec
from flymem.index.facts import filter_table
from flymem.index.layer import Layer, checked_layer, packed
from flymem.index.table import KEY, Table, joined, picked
from flymem.index.terms import search_table
from flymem.store import Reader, Row, Span, decoding, weight_of

SEARCH, FILTERS = LAYERS = ("search", "filters")

SEGMENT_BYTES = 940_000
"""About how large a segment grows. `forget` rewrites one, and a search looks up its terms in each.

This keeps a segment of sentences just under 2**13 rows, which saves a bit of each posting.
"""
CHUNK_WEIGHT = 160_000
"""How much of `weight_of` is read into one table: about a thousand sentences."""

RECIPE = f"layout 1, tokenizer 1, stemmer {Stemmer.version().split('.')[0]}".encode().ljust(56)
"""Stored with each layer. Change it with anything that changes the bytes, and stored segments are rebuilt."""

_CHECKSUM_BYTES = 8


class Segment(NamedTuple):
    first_key: int
    end_key: int  # exclusive
    layers: dict[str, Layer]
    stamp: int = 0  # of the stored segment that it is, if any

    @property
    def nbytes(self) -> int:
        return sum(layer.buffer.nbytes for layer in self.layers.values())

    @property
    def is_small(self) -> bool:
        """Whether it should join the segment before it."""
        return 4 * self.nbytes < SEGMENT_BYTES

    @property
    def span(self) -> Span:
        return Span(self.first_key, self.end_key, self.nbytes, self.stamp)

    def dumped(self, name: str) -> bytes:
        """One layer as it is stored: its buffer, the recipe, and a checksum that also covers its span."""
        buffer = self.layers[name].buffer.data
        return b"".join([buffer, RECIPE, _checksum(buffer, self.span)])


Tables = dict[str, Table]


class Builder(NamedTuple):
    """Makes segments with these layers. `codec` is None until the store has indexed a text."""

    codec: Codec | None
    layers: tuple[str, ...] = LAYERS

    def stored(self, reader: Reader, span: Span, known: Segment | None = None) -> Segment | None:
        """Read a segment, but for the layers `known` of it. None if it is damaged, or of another recipe."""
        layers = dict(known.layers) if known else {}
        missing = [name for name in self.layers if name not in layers]
        for name, dump in zip(missing, reader.segment(span, missing) if missing else (), strict=True):
            content = memoryview(dump if isinstance(dump, bytes) else b"")[: -len(RECIPE) - _CHECKSUM_BYTES]
            if not content or dump[len(content) :] != RECIPE + _checksum(content, span):
                return None
            layer, shape = checked_layer(content), self._code_shape if name == SEARCH else (0, 0)
            if layer is None or (layer.header.head_bytes, layer.header.code_bytes) != shape:
                return None
            layers[name] = layer
        sound = len({layer.header.rows for layer in layers.values()}) == 1
        return Segment(span.first_key, span.end_key, layers, span.stamp) if sound else None

    def tables_of(self, rows: Sequence[Row]) -> Tables:
        with decoding():
            return {
                name: search_table(rows, self._code_shape[1]) if name == SEARCH else filter_table(rows)
                for name in self.layers
            }

    def rebuilt(
        self, old: Sequence[Segment], new: Sequence[Tables], span: range, stale: Sequence[int] = ()
    ) -> list[Segment]:
        """Segments for the keys in `span`: the rows of `old` but for the `stale` keys, and those of `new`.

        There is more than one only if one would be too large.
        """
        parts = [{name: segment.layers[name].table() for name in self.layers} for segment in old]
        tables = {name: joined([part[name] for part in (*parts, *new)]) for name in self.layers}
        keys = tables[self.layers[0]].numbers[KEY]
        if stale:
            kept = ~np.isin(keys, stale, kind="sort")
            kept[sum(part[self.layers[0]].numbers.shape[1] for part in parts) :] = True
            rows = kept.nonzero()[0][keys[kept].argsort(kind="stable")]
            tables, keys = {name: picked(table, rows) for name, table in tables.items()}, keys[rows]
        ends = np.sum([table.row_bytes() for table in tables.values()], axis=0).cumsum()
        if not len(ends) or 2 * ends[-1] <= 3 * SEGMENT_BYTES:
            return [self._packed(tables, span.start, span.stop)]
        cuts = np.flatnonzero(np.diff(ends // SEGMENT_BYTES)) + 1
        borders = pairwise(
            zip([0, *cuts, len(keys)], [span.start, *keys[cuts].tolist(), span.stop], strict=True)
        )
        return [
            self._packed(
                {name: picked(table, np.arange(start, stop)) for name, table in tables.items()}, first, end
            )
            for (start, first), (stop, end) in borders
        ]

    def patched(self, segment: Segment, keys: Sequence[int], rows: Iterable[Row]) -> list[Segment]:
        """The segment with `rows` in place of all that it has under `keys`."""
        new = list(map(self.tables_of, chunks(rows)))
        return self.rebuilt([segment], new, range(segment.first_key, segment.end_key), keys)

    def merged(self, first: Segment, second: Segment) -> list[Segment]:
        return self.rebuilt([first, second], [], range(first.first_key, second.end_key))

    def _packed(self, tables: Tables, first_key: int, end_key: int) -> Segment:
        return Segment(
            first_key, end_key, {name: packed(tables[name], self._code_shape[0]) for name in tables}
        )

    @property
    def _code_shape(self) -> tuple[int, int]:
        return (self.codec.head_bytes, self.codec.code_bytes) if self.codec else (0, 0)


def chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """The rows in lists whose tables take bounded time and memory to make."""
    chunk: list[Row] = []
    weight = 0
    for row in rows:
        chunk.append(row)
        if (weight := weight + weight_of(row)) >= CHUNK_WEIGHT:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk


def bytes_of(tables: Tables) -> int:
    return sum(int(table.row_bytes().sum()) for table in tables.values())


def _checksum(content: memoryview, span: Span) -> bytes:
    return xxh3_64_digest(
        content, xxh3_64_intdigest(b"%d %d %d" % (span.first_key, span.end_key, span.stamp))
    )
