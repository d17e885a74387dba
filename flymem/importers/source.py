"""One file to import, wherever it lies, and the glance at it that tells its format."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import IO, Any

from flymem.errors import InputError
from flymem.files import as_text
from flymem.importers.limits import MAX_LINE_CHARS, check_length
from flymem.json_stream import JsonStream

_HEAD_CHARS = 2**14


@dataclass(frozen=True)
class Source:
    """A stream that can be read more than once.

    `name` is for messages. `path` is absolute, and runs through a zip as through a folder; a pipe has none.
    `find` gives the file at another such path.
    """

    name: str
    path: PurePath
    open_bytes: Callable[[], AbstractContextManager[IO[bytes] | io.RawIOBase]]
    encoding: str | None
    find: Callable[[PurePath], "Source | None"] = lambda _: None

    @cached_property
    def unzipped_name(self) -> PurePath:
        name = PurePath(self.path.name)
        return name.with_suffix("") if name.suffix.lower() == ".gz" else name

    @property
    def suffix(self) -> str:
        return self.unzipped_name.suffix.lower()

    @property
    def stem(self) -> str:
        return self.unzipped_name.stem

    @contextmanager
    def open(self, errors: str = "strict") -> Iterator[IO[str]]:
        with self.open_bytes() as stream, as_text(stream, self.encoding, errors) as text:
            yield text

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            while line := stream.readline(MAX_LINE_CHARS + 1):
                check_length(len(line), MAX_LINE_CHARS, "a line")
                if "\0" in line:
                    raise InputError("a NUL byte, so this is not a text file")
                yield line.removeprefix("\ufeff")  # Files that were joined have several.


Files = Mapping[str, Source]
"""The files of a folder or zip, by their path inside it."""


class Glance:
    """The start of a file. Faults in it are left for the reader to name."""

    def __init__(self, source: Source) -> None:
        self.source = source
        with source.open("replace") as stream:
            self.head = stream.read(_HEAD_CHARS).removeprefix("\ufeff")

    @cached_property
    def first(self) -> dict[str, Any]:
        """The first JSON record, if that is an object."""
        for opened in (lambda: io.StringIO(self.head), lambda: self.source.open("replace")):
            with opened() as stream, suppress(InputError):
                record = next(iter(JsonStream(stream)), None)
                return record if isinstance(record, dict) else {}
        return {}
