"""Load a model once, on first use, however many threads ask for it."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from flymem.errors import FlymemError, ModelError

Model = TypeVar("Model")


class Loaded(Generic[Model]):
    def __init__(self, name: str, load: Callable[[], Model]) -> None:
        self._name = name
        self._load = load
        self._model: Model | None = None
        # By process, since a lock that was held during `fork` stays held in the child.
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> Model:
        if self._model is not None:
            return self._model
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._model is None:
                try:
                    self._model = self._load()
                except FlymemError:
                    raise
                except Exception as error:
                    raise ModelError(f"could not load the model {self._name!r}: {error}") from error
            return self._model
