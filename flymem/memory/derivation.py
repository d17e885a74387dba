"""Erasing the text that was derived from other memories, wherever in a history it stands."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from flymem.store import Row, Writer, metadata_of, sources_of

COPY = "flymem_copy"
"""The metadata key of what a model wrote from its sources. It is erased when one of them expires."""

IsDerived = Callable[[Row], bool]
Span = tuple[float, float]  # of time, in which a memory said what is now being erased

_EVER: Span = (-math.inf, math.inf)


def is_copy(version: Row) -> bool:
    return bool(version.derived) and COPY in metadata_of(version)


def erase_derived(writer: Writer, ids: Sequence[str], is_derived: IsDerived) -> list[Row]:
    """Erase what was derived from these ids, directly or through others. Returns the rows deleted.

    A memory that is derived now goes whole. Of one that has been replaced since, only the derived versions
    are emptied, and only what was derived from it in their time follows them.
    """
    erased: dict[str, list[Span]] = {id: [_EVER] for id in ids}
    deleted = []
    while ids:
        rows = [row for row in writer.citing(ids) if erased.get(row.id) != [_EVER]]
        gone, ids = [], []
        for versions in writer.versions(rows):
            current = versions[-1]
            tainted = set(_tainted(versions, erased, is_derived))
            cited = {id for version in versions for id in sources_of(version)}
            if current in tainted or (is_derived(current) and any(erased.get(id) == [_EVER] for id in cited)):
                erased[current.id] = [_EVER]
                gone.append(current)
            elif tainted:
                spans = [(old.updated, new.updated) for old, new in pairwise(versions) if old in tainted]
                erased[current.id] = [*erased.get(current.id, []), *spans]
                writer.empty_versions(tainted)
            else:
                continue
            ids.append(current.id)
        writer.delete([row.key for row in gone])
        deleted += gone
    return deleted


def _tainted(versions: list[Row], erased: dict[str, list[Span]], is_derived: IsDerived) -> Iterator[Row]:
    """The versions that were written from erased text, and the derived ones that carried that on."""
    tainted, before = False, None
    for version in versions:
        # A change of status alone reads no source again.
        read = set(sources_of(version))
        if before and is_derived(before) and before.text == version.text:
            read -= set(sources_of(before))
        from_erased = any(start <= version.updated < end for id in read for start, end in erased.get(id, ()))
        tainted, before = is_derived(version) and (tainted or from_erased), version
        if tainted:
            yield version
