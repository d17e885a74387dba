"""One namespace in RAM: loaded from its stored segments and tail, and then kept in step by the change log.

Rows are read with no lock, so they can be newer than the version that a view is given. That is harmless: the
log will name them again, and applying a change twice is the same as applying it once.
"""

import math
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from flymem.errors import DamageError, StoreError
from flymem.index import segment as sizes
from flymem.index.sealing import BuilderFor, needs_sealing, seal
from flymem.index.segment import FILTERS, LAYERS, SEARCH, Builder, Segment, bytes_of, chunks
from flymem.index.snapshot import SearchIndex, Snapshot
from flymem.store import Row, State, Store, decoding

_SMALL_BYTES = 16_000  # A last segment up to this size is made again with every new memory.
_GROWTH = 4  # Otherwise it takes in new ones that come to this part of it.
_MOST_CHANGES = 2000  # Past this, the writer has sealed most of them, and its segments are quicker to read.


class View(NamedTuple):
    """A namespace as of `state`, with the layers that have been asked for. It never changes."""

    state: State
    builder: Builder
    segments: list[Segment]
    expired: list[int]
    """The keys that are left out, though their rows had not been deleted yet."""
    search: SearchIndex | None
    filters: Snapshot

    @property
    def nbytes(self) -> int:
        return self.filters.nbytes + (0 if self.search is None else self.search.nbytes)

    def serves(self, layers: Iterable[str], now: int) -> bool:
        """Whether it has these layers, and nothing has expired since it was made."""
        return now < self.state.next_expiry and all(name in self.builder.layers for name in layers)


class Follower:
    """Only threads that need a newer view than there is wait for the one that makes it."""

    def __init__(
        self, store: Store, namespace: str, builder_for: BuilderFor, clock: Callable[[], int]
    ) -> None:
        self.reader = store.reader(namespace)
        self.view: View | None = None
        self.behind = False  # known to be, so that guessing otherwise would waste a search
        self.lock = threading.Lock()
        self._store, self._builder_for, self._clock = store, builder_for, clock

    def current(self, layers: tuple[str, ...], *, guess: bool = False) -> View:
        """A view with these layers and every commit so far. With `guess`, the last one will do."""
        view = self.view
        if view and view.serves(layers, self._clock()):
            if guess and not self.behind:
                return view
            self.behind = False
            if self.reader.version() == view.state.version:
                return view
        with self.lock:
            wanted = {*layers, *(self.view.builder.layers if self.view else ())}
            while True:
                self.behind, state = False, self.reader.state(self._clock())
                try:
                    view = self.view = self._updated(state, tuple(name for name in LAYERS if name in wanted))
                    return view
                except DamageError:
                    if (
                        self._store.epoch() == state.epoch
                    ):  # Or a reindex changed the codes as they were read.
                        raise

    def _updated(self, state: State, layers: tuple[str, ...]) -> View:
        view, keys = self.view, None
        if view and view.builder.layers == layers and view.state.epoch == state.epoch:
            since = view.state.version
            with decoding():
                keys = (
                    []
                    if since == state.version
                    else self.reader.changed_keys(since, state.version, _MOST_CHANGES)
                )
        if view and keys is not None:
            builder, segments, keys = view.builder, view.segments, keys + view.expired
        else:
            view = None
            builder = self._builder_for(self.reader)._replace(layers=layers)
            segments, keys, state = self._loaded(builder, state)
        expired = self.reader.expired(state.now) if state.any_expired else []
        if view and not keys and not expired:
            return view._replace(state=state)
        segments = self._applied(builder, segments, sorted({*keys, *expired}), set(expired))
        search = None
        if builder.codec and SEARCH in layers:
            search = SearchIndex(
                [segment.layers[SEARCH] for segment in segments], builder.codec, view and view.search
            )
        filters = (
            Snapshot([segment.layers[FILTERS] for segment in segments]) if FILTERS in layers else _NO_FILTERS
        )
        return View(state, builder, segments, expired, search, filters)

    def _loaded(self, builder: Builder, state: State) -> tuple[list[Segment], list[int], State]:
        """The stored segments with the tail, the keys that they may have wrong, and the state they are of."""
        segments, outdated, whole = self._stored(builder)
        if not whole or needs_sealing(state.loose_bytes // 4):
            # Whoever first needs what is missing stores it for all. A busy or read-only store is still read.
            with suppress(StoreError):
                if not whole:
                    with self._store.write(wait=False) as transaction:
                        transaction.writer(self.reader.namespace).drop_segments(_end(segments))
                seal(self._store, self.reader.namespace, self._builder_for, budget=math.inf, wait=False)
            if (sealed := self.reader.state(state.now)).epoch == state.epoch:
                state = sealed
            segments, outdated, _ = self._stored(builder)
        return (
            _extended(builder, segments, chain.from_iterable(self.reader.all_rows(_end(segments)))),
            outdated,
            state,
        )

    def _stored(self, builder: Builder) -> tuple[list[Segment], list[int], bool]:
        """The stored segments before any that is unusable, their outdated keys, and whether that is all."""
        if not self.reader.spans(2**62):
            return [], [], True
        segments: list[Segment] = []
        known = {
            segment.stamp: segment for segment in (self.view.segments if self.view else ()) if segment.stamp
        }
        with self._store.snapshot(0, [self.reader.namespace]) as (reader,):
            spans = reader.spans()
            for span in spans:
                if span.first_key != _end(segments) or not (
                    segment := builder.stored(reader, span, known.get(span.stamp))
                ):
                    break
                segments.append(segment)
            return (
                segments,
                reader.outdated(0, _end(segments)) if segments else [],
                len(segments) == len(spans),
            )

    def _applied(
        self, builder: Builder, old: list[Segment], keys: list[int], gone: set[int]
    ) -> list[Segment]:
        """The segments with the rows of these keys as they now are."""

        def rows(some: list[int]) -> Iterable[Row]:
            return chain.from_iterable(self.reader.in_batches([key for key in some if key not in gone]))

        segments: list[Segment] = []
        done = 0
        for segment in old:
            if done == len(keys) or keys[done] >= segment.end_key:
                segments.append(segment)
                continue
            own = keys[done : bisect_left(keys, segment.end_key)]
            done, patched = done + len(own), builder.patched(segment, own, rows(own))
            if segments and patched[0].is_small and not segment.is_small:
                patched[:1] = builder.merged(segments.pop(), patched[0])
            segments += patched
        return _extended(builder, segments, rows(keys[done:]))


_NO_FILTERS = Snapshot([])


def _extended(builder: Builder, segments: list[Segment], rows: Iterable[Row]) -> list[Segment]:
    """The segments with rows past their end. The last ones are merged so that few are small."""
    for chunk in chunks(rows):
        tables, old = builder.tables_of(chunk), list[Segment]()
        size = bytes_of(tables)
        while segments and segments[-1].nbytes <= min(
            max(_SMALL_BYTES, _GROWTH * size), sizes.SEGMENT_BYTES - size
        ):
            old.insert(0, segments.pop())
            size += old[0].nbytes
        segments += builder.rebuilt(old, [tables], range(_end(segments), chunk[-1].key + 1))
    return segments


def _end(segments: list[Segment]) -> int:
    return segments[-1].end_key if segments else 0
