"""Load a model once, on first use, however many threads ask for it."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Generic, TypeVar

from flymem.errors import FlymemError, ModelError

Model = TypeVar("Model")


class Loaded(Generic[Model]):
    def __init__(self, name: str, load: Callable[[], Model]) -> None:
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
