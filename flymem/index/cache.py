"""A store's indexes as one process has them: the views in RAM, and the upkeep of the stored segments."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

from flymem.codes import load_codec
from flymem.errors import StoreError
from flymem.index import segment as sizes
from flymem.index.following import Follower, View
from flymem.index.sealing import needs_sealing, seal
from flymem.index.segment import Builder
from flymem.store import Reader, Store, Writer, decoding

_OVERHEAD_BYTES = 4096


class Indexes:
    """Keeps views within `budget` bytes, dropping the least recently used. Expiry goes by `clock`."""

    def __init__(self, store: Store, budget: int, clock: Callable[[], int]) -> None:
        self.nbytes = 0
        self._store, self._budget, self._clock = store, budget, clock
        self._lock = threading.Lock()
        self._followers: OrderedDict[str, Follower] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self._builder: tuple[int, Builder] | None = None
        _all.add(self)

    def view(self, namespace: str, layers: tuple[str, ...], *, guess: bool = False) -> View:
        """The namespace with every commit so far; or with `guess`, as it was unless known to be behind."""
        with self._lock:
            if namespace not in self._followers:
                self._followers[namespace] = Follower(self._store, namespace, self.builder_for, self._clock)
            self._followers.move_to_end(namespace)
            follower = self._followers[namespace]
        before = follower.view
        view = follower.current(layers, guess=guess)
        if view is not before:
            self._account_for(follower, view.nbytes + _OVERHEAD_BYTES)
        return view

    def builder_for(self, reader: Reader) -> Builder:
        """What makes segments for the code that the store has now."""
        known = self._builder
        if known is None or known[0] != reader.epoch():
            profile = reader.profile()
            with decoding():
                known = self._builder = (
                    profile.epoch,
                    Builder(load_codec(profile.codec) if profile.codec else None),
                )
        return known[1]

    def follow_commit(self, writer: Writer) -> None:
        """Seal about as much as the commit added, if the tail has grown long."""
        if follower := self._followers.get(writer.namespace):
            follower.behind = True
        if writer.added_bytes and needs_sealing(writer.loose_bytes):
            # The write is committed, so it must not seem to have failed. The next one tries again.
            with suppress(StoreError):
                budget, bulk = writer.added_bytes + 2 * sizes.CHUNK_WEIGHT, needs_sealing(writer.added_bytes)
                seal(self._store, writer.namespace, self.builder_for, budget=budget, wait=bulk)

    def clear(self) -> None:
        with self._lock:
            for namespace in list(self._followers):
                self._evict(namespace)

    def recover_from_fork(self) -> None:
        """The threads that held locks are gone. Views never change, so none is half made."""
        self._lock = threading.Lock()
        for follower in self._followers.values():
            follower.lock = threading.Lock()

    def _account_for(self, follower: Follower, size: int) -> None:
        """Note a namespace's size, and drop others. The one used last stays, however large it is."""
        namespace = follower.reader.namespace
        with self._lock:
            if self._followers.get(namespace) is follower:
                self.nbytes += size - self._sizes.get(namespace, 0)
                self._sizes[namespace] = size
            while self.nbytes > self._budget and len(self._followers) > 1:
                self._evict(next(iter(self._followers)))

    def _evict(self, namespace: str) -> None:
        del self._followers[namespace]
        self.nbytes -= self._sizes.pop(namespace, 0)


_all: "weakref.WeakSet[Indexes]" = weakref.WeakSet()


def _recover_all() -> None:
    for indexes in _all:
        indexes.recover_from_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_all)
