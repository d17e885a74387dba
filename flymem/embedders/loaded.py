"""Load a model once, on first use, however many threads ask for it."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Generic, TypeVar

from flymem.errors import FlymemError, ModelError

Model = TypeVar("Model")


class Loaded(Generic[Model]):
    """A model that is not `forkable` owns threads, so a forked child loads its own."""

    def __init__(self, name: str, load: Callable[[], Model], *, forkable: bool = True) -> None:
        if not forkable:
            _UNFORKABLE.add(self)
        self._name = name
        self._load = load
        self._model: Model | None = None
        # By process, since a lock that was held during `fork` stays held in the child.
        self._locks: dict[int, threading.RLock] = {}

    def _lock(self) -> AbstractContextManager[object]:
        return self._locks.setdefault(os.getpid(), threading.RLock())

    @contextmanager
    def alone(self) -> Iterator[Model]:
        """For a model that only one thread may use at a time."""
        with self._lock():
            yield self.get()

    def abandon(self) -> None:
        """It is never freed, because that would wait for threads that only the parent has."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._model))
        self._model = None

    def get(self) -> Model:
        if self._model is not None:
            return self._model
        with self._lock():
            if self._model is None:
                try:
                    self._model = self._load()
                except FlymemError:
                    raise
                except Exception as error:
                    raise ModelError(f"could not load the model {self._name!r}: {error}") from error
            return self._model


_UNFORKABLE: weakref.WeakSet[Loaded[Any]] = weakref.WeakSet()


def _abandon_inherited() -> None:
    for loaded in _UNFORKABLE:
        loaded.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_inherited)
