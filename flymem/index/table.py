"""One layer of a segment while it is being made or changed: plain arrays, with a row for each memory.

Each row has some numbers, a run of entries that point into the table's own sorted dictionary, and a run of
codes. Sealing, merging, revising and erasing are all `joined` and then `picked`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Ids
from flymem.kernels.jit import kernel

KEY, ENTRY_COUNT, CODE_COUNT, TIME, TRAITS, WORDING = range(6)


class Table(NamedTuple):
    numbers: Ids
    """Of the shape (6, rows)."""
    dictionary: NDArray[Any]
    entries: Ids
    codes: Bytes
    names: dict[int, str]
    """Of the terms in the dictionary that stand for speakers."""

    def row_bytes(self) -> Ids:
        """About how much room each row will take once it is packed."""
        shared = 8 + self.dictionary.nbytes // max(self.numbers.shape[1], 1)
        sizes: Ids = shared + 3 * self.numbers[ENTRY_COUNT] + self.codes.shape[1] * self.numbers[CODE_COUNT]
        return sizes


def joined(tables: Sequence[Table]) -> Table:
    """The rows of all the tables, under one dictionary."""
    if len(tables) == 1:
        return tables[0]
    dictionary, places = numbered(np.concatenate([table.dictionary for table in tables]), "stable")
    entries, first = [], 0
    for table in tables:
        entries.append(places[first:].take(table.entries))
        first += len(table.dictionary)
    return Table(
        np.concatenate([table.numbers for table in tables], axis=1),
        dictionary,
        np.concatenate(entries),
        np.concatenate([table.codes for table in tables]),
        {term: name for table in tables for term, name in table.names.items()},
    )


def picked(table: Table, rows: Ids) -> Table:
    """These rows in this order. Nothing stays that only the others held, not even in the dictionary."""
    entries = table.entries.take(_places_of_runs(table.numbers[ENTRY_COUNT], rows))
    used = np.zeros(len(table.dictionary), bool)
    used[entries] = True
    dictionary, names = table.dictionary[used], table.names
    if len(dictionary) < len(used):
        entries = (used.cumsum() - 1).take(entries)
        dropped = set(table.dictionary[~used].tolist()) if names else ()
        names = {term: name for term, name in names.items() if term not in dropped}
    codes = table.codes.take(_places_of_runs(table.numbers[CODE_COUNT], rows), axis=0)
    return Table(table.numbers.take(rows, axis=1), dictionary, entries, codes, names)


def numbered(values: NDArray[Any], sort: Any = None) -> tuple[NDArray[Any], Ids]:
    """The distinct values in order, and each one's place among them. A stable sort suits sorted runs."""
    order = values.argsort(kind=sort)
    ordered, is_new, places = values.take(order), np.ones(len(values), bool), np.empty(len(values), np.int64)
    is_new[1:] = ordered[1:] != ordered[:-1]
    places[order] = is_new.cumsum() - 1
    return ordered[is_new], places


@kernel
def _places_of_runs(counts: Ids, rows: Ids) -> Ids:
    """Where the items of these rows are, in an array that holds `counts` items for each row in turn."""
    starts, total = np.zeros(len(counts) + 1, np.int64), 0
    for row in range(len(counts)):
        starts[row + 1] = starts[row] + counts[row]
    for row in rows:
        total += counts[row]
    places, total = np.empty(total, np.int64), 0
    for row in rows:
        for place in range(starts[row], starts[row + 1]):
            places[np.uint64(total)] = place
            total += 1
    return places
