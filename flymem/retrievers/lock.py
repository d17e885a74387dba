"""Many searches at once, or one change. Kernels check no bounds, so arrays must hold still under them."""

import itertools
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager


class SharedLock:
    """`with lock` reads, and must not be nested; `with lock.exclusive()` writes."""

    def __init__(self) -> None:
        self.reset()
        _LOCKS[next(_SERIAL)] = self

    def reset(self) -> None:
        self.entry = threading.Lock()
        self._left = threading.Condition()
        self._readers: list[None] = []  # Appending and popping are atomic, and cheaper than a lock.

    def __enter__(self) -> None:
        with self.entry:
            self._readers.append(None)

    def __exit__(self, *_: object) -> None:
        self._readers.pop()
        if self.entry.locked():
            with self._left:
                self._left.notify()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedLock, ()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self.entry:
            with self._left:
                self._left.wait_for(lambda: not self._readers)
            yield


# Oldest first, which puts a lock before those that are taken inside it.
_LOCKS: weakref.WeakValueDictionary[int, SharedLock] = weakref.WeakValueDictionary()
_SERIAL = itertools.count()
_forking = threading.local()


def _wait_for_writers() -> None:
    """Or the child would get a half-made change, with no thread to finish it."""
    _forking.held = [lock for reference in _LOCKS.valuerefs() if (lock := reference())]
    for lock in _forking.held:
        lock.entry.acquire()


def _go_on_in_parent() -> None:
    while _forking.held:
        _forking.held.pop().entry.release()


def _go_on_in_child() -> None:
    _forking.held.clear()
    for lock in _LOCKS.values():
        lock.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_writers, after_in_parent=_go_on_in_parent, after_in_child=_go_on_in_child
    )
