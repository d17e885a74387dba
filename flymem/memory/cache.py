"""The namespaces that are in RAM, within a budget of bytes. The least recently used goes first."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

from flymem.errors import FlymemError
from flymem.memory.loaded import LoadedNamespace

_SMALL_WRITE = 64


class NamespaceCache:
    def __init__(self, load: Callable[[str], LoadedNamespace], budget: int) -> None:
        self._load = load
        self._budget = budget
        self._lock = threading.Lock()
        self._loaded: OrderedDict[str, LoadedNamespace] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self.nbytes = 0
        _caches.add(self)

    def get(self, namespace: str) -> LoadedNamespace:
        with self._lock:
            if namespace in self._loaded:
                self._loaded.move_to_end(namespace)
            else:
                self._loaded[namespace] = self._load(namespace)
            return self._loaded[namespace]

    def follow_write(self, namespace: str, changes: int) -> None:
        """A small write enters the index at once, so that the next recall does not pay for it."""
        loaded = self._loaded.get(namespace)
        if loaded is None:
            return
        loaded.behind = True
        if changes <= _SMALL_WRITE and loaded.lock.acquire(blocking=False):
            try:
                # The write is committed, so it must not seem to have failed. The next recall catches up.
                with suppress(FlymemError):
                    loaded.catch_up()
            finally:
                loaded.lock.release()

    def account_for(self, loaded: LoadedNamespace) -> None:
        """Call with its lock held. The namespace used last stays, even if it alone is over the budget."""
        if not loaded.resized:
            return
        loaded.resized, size, namespace = False, loaded.nbytes, loaded.reader.namespace
        with self._lock:
            if self._loaded.get(namespace) is loaded:
                self.nbytes += size - self._sizes.get(namespace, 0)
                self._sizes[namespace] = size
            while self.nbytes > self._budget and len(self._loaded) > 1:
                self._evict(next(iter(self._loaded)))

    def clear(self) -> None:
        with self._lock:
            for namespace in list(self._loaded):
                self._evict(namespace)

    def recover_from_fork(self) -> None:
        """What another thread was changing at the fork is half done, and that thread is gone."""
        self._lock = threading.Lock()
        for namespace in [name for name, loaded in self._loaded.items() if loaded.lock.locked()]:
            self._evict(namespace)

    def _evict(self, namespace: str) -> None:
        del self._loaded[namespace]
        self.nbytes -= self._sizes.pop(namespace, 0)


_caches: "weakref.WeakSet[NamespaceCache]" = weakref.WeakSet()


def _recover_all() -> None:
    for cache in _caches:
        cache.recover_from_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_all)
