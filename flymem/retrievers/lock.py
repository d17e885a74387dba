"""Many searches at once, or one change. Kernels check no bounds, so arrays must hold still under them."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager


class SharedLock:
    """`with lock` reads, and must not be nested; `with lock.exclusive()` writes."""

    def __init__(self) -> None:
        self.reset()
        _LOCKS.add(self)

    def reset(self) -> None:
        self._entry = threading.Lock()
        self._left = threading.Condition()
        self._readers: list[None] = []  # Appending and popping are atomic, and cheaper than a lock.

    def __enter__(self) -> None:
        with self._entry:
            self._readers.append(None)

    def __exit__(self, *_: object) -> None:
        self._readers.pop()
        if self._entry.locked():
            with self._left:
                self._left.notify()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedLock, ()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._entry:
            with self._left:
                self._left.wait_for(lambda: not self._readers)
            yield


_LOCKS: weakref.WeakSet[SharedLock] = weakref.WeakSet()


def _forget_other_threads() -> None:
    for lock in _LOCKS:
        lock.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
