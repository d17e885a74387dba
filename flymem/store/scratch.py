"""Room on disk for what is on its way into the store or out of it."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

import apsw

from flymem.errors import StoreError
from flymem.store.reader import listed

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


class Scratch:
    """Bytes by the digest of a text, in a temporary database that has no name and goes with the process."""

    def __init__(self) -> None:
        self._database = apsw.Connection("")
        self._database.execute("PRAGMA journal_mode = OFF").fetchall()
        self._database.execute("CREATE TABLE results (digest BLOB PRIMARY KEY, value BLOB)")

    def computed(self, texts: Sequence[str], compute: Callable[[list[str]], list[bytes]]) -> list[bytes]:
        """Calls `compute` only on the texts that it has not seen."""
        digests = list(map(_digest, texts))
        known: dict[bytes, bytes] = {}
        try:
            for marks, part in listed(digests):
                known.update(self._database.execute(f"SELECT * FROM results WHERE digest IN {marks}", part))
            new = {digest: text for digest, text in zip(digests, texts, strict=True) if digest not in known}
            results = dict(zip(new, compute(list(new.values())), strict=True))
            with self._database:
                self._database.executemany("INSERT INTO results VALUES (?, ?)", results.items())
        except apsw.Error as error:
            raise StoreError(f"cannot write to the temporary folder: {error}") from error
        known |= results
        return [known[digest] for digest in digests]

    def holds(self, text: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM results WHERE digest = ?", (_digest(text),)).get)

    def close(self) -> None:
        self._database.close()


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()
