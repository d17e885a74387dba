"""Connections shared between threads, of which none crosses a fork."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

from flymem.errors import StoreError


class Closeable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closeable)

WAIT_SECONDS = 120.0
IDLE_SECONDS = 15.0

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
            self._wait_for_turn()
            if self._closed:
                raise StoreError("this Memory is closed")
            self._count_loan()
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

    def _wait_for_turn(self) -> None:
        while self._paused:
            self._changed.wait()

    def _count_loan(self) -> None:
        self._taken += 1

    def _count_return(self) -> None:
        self._taken -= 1
        if self._paused:
            self._changed.notify_all()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()


class BoundedPool(Pool[C]):
    """For a server, whose connections are scarce: lends at most `size` at once, and closes idle ones.

    Threads are served in the order that they came. One that already holds a connection gets another at once,
    whatever the bound, since it could be waiting for itself.
    """

    def __init__(self, connect: Callable[[], C], size: int) -> None:
        self._size = self._limit = size
        self._queue: deque[threading.Condition] = deque()
        self._holders: dict[C, int] = {}  # the thread that took each connection
        self._unused = 0  # how many connections, at the bottom of `_idle`, have lain there since the sweep
        self._timer: threading.Timer | None = None
        super().__init__(connect)

    def take(self) -> C:
        connection = super().take()
        self._holders[connection] = threading.get_ident()
        return connection

    def give_back(self, connection: C, *, broken: bool = False) -> None:
        del self._holders[connection]
        super().give_back(connection, broken=broken)

    def make_do(self) -> None:
        """Have threads share the connections that are open, and open no more until the next sweep."""
        with self._lock:
            self._limit = max(1, min(self._size, self._taken + len(self._idle)))
            self._plan_sweep()

    def after_fork_in_child(self) -> None:
        self._queue.clear()
        super().after_fork_in_child()

    def _wait_for_turn(self) -> None:
        if (self._has_room() and not self._queue) or threading.get_ident() in self._holders.values():
            return
        turn = threading.Condition(self._lock)
        self._queue.append(turn)
        try:
            if not turn.wait_for(lambda: self._queue[0] is turn and self._has_room(), WAIT_SECONDS):
                raise StoreError(
                    f"no connection came free in {WAIT_SECONDS:g} seconds, with {self._taken} in use. "
                    f"The URL's pool_size allows {self._size}, if the server has room for them."
                )
        finally:
            self._queue.remove(turn)
            self._wake_first()

    def _has_room(self) -> bool:
        return self._closed or (self._taken < self._limit and not self._paused)

    def _wake_first(self) -> None:
        if self._queue:
            self._queue[0].notify()

    def _count_loan(self) -> None:
        super()._count_loan()
        self._unused = max(0, min(self._unused, len(self._idle) - 1))

    def _count_return(self) -> None:
        super()._count_return()
        self._wake_first()
        self._plan_sweep()

    def _plan_sweep(self) -> None:
        if self._timer or self._closed:
            return
        # The reference is weak, so that a pool which the program has dropped closes its connections at once.
        sweep = weakref.WeakMethod(self._sweep)
        self._timer = threading.Timer(IDLE_SECONDS, lambda: (method := sweep()) and method())
        self._timer.daemon = True
        with suppress(RuntimeError):  # The interpreter is exiting, which closes them too.
            self._timer.start()

    def _sweep(self) -> None:
        """Close the connections that nobody has used since the last sweep."""
        with self._lock:
            for _ in range(self._unused):
                self._idle.pop(0).close()
            self._timer, self._unused, self._limit = None, len(self._idle), self._size
            self._wake_first()
            if self._idle:
                self._plan_sweep()

    def _close_idle(self) -> None:
        super()._close_idle()
        if self._timer:
            self._timer.cancel()
        self._timer, self._unused, self._limit = None, 0, self._size
        self._wake_first()  # It runs once the lock is free: after the fork, or to find the pool closed.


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
        after_in_parent=lambda: _after_fork(lambda pool: pool.after_fork_in_parent()),
        after_in_child=lambda: _after_fork(lambda pool: pool.after_fork_in_child()),
    )
