"""Reading the files of a zip, which may be damaged or may unpack to far more than it says."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from flymem.errors import DataError, LimitError
from flymem.importers.limits import MAX_ZIP_RATIO, SMALL_ZIP_BYTES

# zipfile bounds what one read unpacks only for deflate, and 40 bytes of bzip2 can hold 45 MB.
_SIP_BYTES = 32


def open_zip(file: IO[bytes], name: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise DataError(f"{name} is not a whole zip file ({error}); download it again") from error


class Budget:
    """What a zip, with any zips inside it, may unpack to."""

    def __init__(self, zipped_bytes: int, name: str) -> None:
        self._left, self._name = max(MAX_ZIP_RATIO * zipped_bytes, SMALL_ZIP_BYTES), name
        self._spent: set[zipfile.ZipInfo] = set()

    def spend(self, member: zipfile.ZipInfo) -> None:
        """Count a file, once however often it is read."""
        if member.flag_bits & 1:
            raise DataError(f"{self._name} is encrypted; unpack it first")
        self._left -= 0 if member in self._spent else member.file_size
        self._spent.add(member)
        if self._left < 0:
            raise LimitError(f"{self._name} unpacks to over {MAX_ZIP_RATIO} times its size")


class Member(io.RawIOBase):
    """One file of a zip, unpacked as it is read."""

    def __init__(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, budget: Budget) -> None:
        budget.spend(member)
        self._bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        with _naming_damage():
            self._stream = archive.open(member)
        self._stream.MIN_READ_SIZE = _SIP_BYTES  # type: ignore[attr-defined]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _naming_damage():
            data = self._stream.read(len(buffer) if self._bounded else min(len(buffer), _SIP_BYTES))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each compression method has errors of its own.
        cause = str(error) or type(error).__name__
        raise DataError(f"the zip file cannot be unpacked ({cause}); download it again") from error
