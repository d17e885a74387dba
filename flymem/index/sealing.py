"""Keeps the segments that are stored in step with the memories.

Stored segments cover a namespace's keys up to some point, and the memories past it are its tail. A revised
memory is listed as outdated until its segment is rewritten. A deleted one leaves its segment in the
transaction that deletes it. All of this happens under the namespace's write lock, a segment at a time, so a
crash or another process finds each step whole or not begun.
"""

import time
from bisect import bisect_left
from collections.abc import Callable
from itertools import chain, count

from flymem.index import segment as sizes
from flymem.index.segment import LAYERS, Builder, Segment, bytes_of, chunks
from flymem.notices import show_progress
from flymem.store import Reader, Span, Store, Writer, random_version, weight_of

MOST_OUTDATED = 32
"""In one segment. Each process that loads it reads these rows and patches it."""

BuilderFor = Callable[[Reader], Builder]

_TURN_SECONDS = 0.004  # SQLite's other writers only poll for the lock, so they need a gap between two steps.
_KEYS_WORTH_PROGRESS = 50_000


def needs_sealing(loose_bytes: int) -> bool:
    return loose_bytes >= sizes.CHUNK_WEIGHT


def mend(writer: Writer, builder_for: BuilderFor) -> None:
    """Before a commit: take what it erased out of the segments, and note what it revised."""
    keys = sorted({*writer.revised, *writer.erased})
    spans = writer.spans(keys[0], keys[-1]) if keys else []
    for span in spans:
        own = keys[bisect_left(keys, span.first_key) : bisect_left(keys, span.end_key)]
        if not own:
            continue
        stale = sorted({*own, *writer.outdated(span.first_key, span.end_key)})
        if len(stale) <= MOST_OUTDATED and writer.erased.isdisjoint(own):
            writer.mark_outdated(own)
        elif not _rewrite(writer, builder_for(writer), span, stale):
            writer.drop_segments(span.first_key)
            return


def seal(store: Store, namespace: str, builder_for: BuilderFor, *, budget: float, wait: bool) -> None:
    """Move the tail into segments, until it is short or about `budget` of `weight_of` has been moved."""
    first_key = None
    for step in count():
        with store.write(wait=wait) as transaction:
            writer = transaction.writer(namespace)
            moved, sealed = _seal_one(writer, builder_for(writer), budget)
        budget -= moved
        first_key = sealed.start if first_key is None else first_key
        finished = budget <= 0 or not needs_sealing(writer.loose_bytes)
        if (total := writer.next_key - first_key) > _KEYS_WORTH_PROGRESS:
            show_progress("indexing", total if finished else sealed.stop - first_key, total)
        if finished:
            if step:
                store.database.release_room()
            return
        time.sleep(_TURN_SECONDS)


def _rewrite(writer: Writer, builder: Builder, span: Span, stale: list[int]) -> bool:
    """Patch a stored segment with its rows as they now are. False if it cannot be read."""
    if (segment := builder.stored(writer, span)) is None:
        return False
    segments = builder.patched(segment, stale, chain.from_iterable(writer.in_batches(stale)))
    for earlier in writer.spans(span.first_key - 1, span.first_key - 1) if segments[0].is_small else ():
        if before := builder.stored(writer, earlier):
            segments[:1] = builder.merged(before, segments[0])
    _store(writer, segments)
    writer.clear_outdated(span.first_key, span.end_key)
    return True


def _seal_one(writer: Writer, builder: Builder, budget: float) -> tuple[int, range]:
    """Fill up the last segment from the tail, or start another. Returns the weight and the keys moved."""
    if not needs_sealing(writer.loose_bytes):  # Another process has been quicker.
        return 0, range(0)
    last = next(iter(writer.spans(writer.next_key, writer.next_key)), Span(0, 0, sizes.SEGMENT_BYTES, 0))
    start, size, old = last.end_key, 0, []
    if 8 * last.size < 7 * sizes.SEGMENT_BYTES:
        if (segment := builder.stored(writer, last)) is None:
            writer.drop_segments(last.first_key)
            return 1, range(0)
        size, old = last.size, [segment]
    new, weight, end = [], 0, start
    for rows in chunks(chain.from_iterable(writer.all_rows(start))):
        new.append(builder.tables_of(rows))
        size, weight, end = size + bytes_of(new[-1]), weight + sum(map(weight_of, rows)), rows[-1].key + 1
        if 16 * size >= 15 * sizes.SEGMENT_BYTES or weight >= budget:
            writer.loose_bytes = max(writer.loose_bytes - weight, sizes.CHUNK_WEIGHT) * (
                end < writer.next_key
            )
            break
    else:
        # The count of loose bytes includes what has since been revised or forgotten.
        writer.loose_bytes = 0 if needs_sealing(2 * weight) else weight
        if not needs_sealing(2 * weight):
            return 0, range(0)
    _store(writer, builder.rebuilt(old, new, range(old[0].first_key if old else start, end)))
    return weight, range(start, end)


def _store(writer: Writer, segments: list[Segment]) -> None:
    stamped = [segment._replace(stamp=random_version()) for segment in segments]
    writer.put_segments([(one.span, {name: one.dumped(name) for name in LAYERS}) for one in stamped])
