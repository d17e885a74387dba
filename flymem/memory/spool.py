"""Holds a stream of any size, so that it can be read again without the database or the source."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

from flymem.errors import StoreError

T = TypeVar("T")

_IN_RAM_BYTES = 4 * 2**20


class Spool(Generic[T]):
    """Values in a temporary file that has no name, and so goes with the process."""

    def __init__(self, values: Iterable[T]) -> None:
        self._file = SpooledTemporaryFile(_IN_RAM_BYTES)  # noqa: SIM115
        self._count = 0
        for value in values:
            try:
                pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
            except OSError as error:
                raise StoreError(
                    f"cannot write to the temporary folder ({error}); TMPDIR names another"
                ) from error
            self._count += 1

    def __iter__(self) -> Iterator[T]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)

    def __del__(self) -> None:
        with suppress(OSError):  # A full disk fails the last flush again.
            self._file.close()
