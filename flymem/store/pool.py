"""Connections shared between threads, of which none crosses a fork."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from flymem.errors import StoreError


class Closeable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closeable)

_DRAIN_SECONDS = 60


class Pool(Generic[C]):
    """Hands out the connection used last, whose cache is warm, and opens another if all are in use."""

    def __init__(self, connect: Callable[[], C]) -> None:
        self._connect = connect
        self._idle: list[C] = []
        self._taken = 0
        self._closed = self._paused = False
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        with _forking:
            _pools.add(self)

    def take(self) -> C:
        with self._lock:
            while self._paused:
                self._changed.wait()
            if self._closed:
                raise StoreError("this Memory is closed")
            self._taken += 1
            if self._idle:
                return self._idle.pop()
        try:
            return self._connect()
        except BaseException:
            with self._lock:
                self._count_return()
            raise

    def give_back(self, connection: C, *, broken: bool = False) -> None:
        with self._lock:
            self._count_return()
            if broken or self._closed:
                connection.close()
            else:
                self._idle.append(connection)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._close_idle()

    def before_fork(self) -> None:
        """A child inherits SQLite's belief that it holds the parent's file locks, but not the locks.

        So even its own new connections are unsafe, unless none was open at the fork.
        """
        self._lock.acquire()
        self._paused = True
        self._changed.wait_for(lambda: self._taken == 0, _DRAIN_SECONDS)
        self._close_idle()

    def after_fork_in_parent(self) -> None:
        self._paused = False
        self._changed.notify_all()
        self._lock.release()

    def after_fork_in_child(self) -> None:
        self._paused = False
        self._closed = self._closed or self._taken > 0
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)

    def _count_return(self) -> None:
        self._taken -= 1
        if self._paused:
            self._changed.notify_all()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()


class SoleConnection(Pool[C]):
    """For a database that lives in its one connection: threads take turns, and a child gets a copy."""

    def __init__(self, connect: Callable[[], C]) -> None:
        self._connection = connect()
        super().__init__(connect)

    def take(self) -> C:
        self._lock.acquire()
        if self._closed:
            self._lock.release()
            raise StoreError("this Memory is closed")
        return self._connection

    def give_back(self, connection: C, *, broken: bool = False) -> None:
        self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._connection.close()


_pools: "weakref.WeakSet[Pool[Any]]" = weakref.WeakSet()
_forking = threading.Lock()


def _before_fork() -> None:
    _forking.acquire()
    for pool in _pools:
        pool.before_fork()


def _after_fork(resume: Callable[[Pool[Any]], None]) -> None:
    for pool in _pools:
        resume(pool)
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(Pool.after_fork_in_parent),
        after_in_child=lambda: _after_fork(Pool.after_fork_in_child),
    )
