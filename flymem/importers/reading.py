"""What every reader shares: the entries that it yields, what it leaves out, and its place in its file."""

import codecs
import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from flymem.errors import InputError, LimitError
from flymem.importers.source import Source
from flymem.importers.times import TimeReader
from flymem.json_stream import JsonStream

Json = Mapping[str, Any]

_encode = json.JSONEncoder(sort_keys=True, default=str, check_circular=False).encode


class Entry(NamedTuple):
    """A memory as a file gives it.

    With no `id`, one is derived from the rest, with `key` standing in for the metadata if it is given.
    """

    text: str
    id: str | None = None
    speaker: str | None = None
    session: str | None = None
    at: datetime | None = None
    metadata: Json | None = None
    expires: datetime | None = None
    key: Json | None = None
    hashed: bool = False  # the id is a hash that covers the text, so whatever has that id is this entry
    dumped: Json | None = None  # the line of `flymem dump`, which the store takes back as it is


@dataclass
class Shared:
    """The options of an import, and what the readers of its several files tell each other."""

    columns: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    fields_met: set[str] = field(default_factory=set)
    names: dict[str, dict[str, str]] = field(default_factory=dict)  # of users and channels, by export
    paged: Counter[int] = field(default_factory=Counter)  # records met, by the total that their pages state


@dataclass
class Reading:
    """One pass over one source. Readers keep `line` current, so that any error can name it."""

    source: Source
    times: TimeReader
    shared: Shared
    format: str = ""
    line: int = 0
    record: int = 0  # how many JSON records have been met, since many can share a line
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    @property
    def place(self) -> str:
        return f"{self.source.name}, line {self.line}" if self.line else self.source.name

    @property
    def position(self) -> int:
        return self.record or self.line

    def time(self, value: object) -> datetime | None:
        return None if value is None else self.times.read(value, self.line)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] += count

    @contextmanager
    def json(self, errors: str = "strict") -> Iterator[JsonStream]:
        """The source as JSON. A record of another shape than its reader expects becomes an input error."""
        with self.source.open(errors) as text:
            stream = JsonStream(text)
            try:
                yield stream
            except MemoryError:
                raise LimitError("a record is too large for the memory that is left") from None
            except RecursionError as error:
                raise LimitError("the JSON is nested too deeply") from error
            except (InputError, UnicodeError):
                raise
            except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
                raise InputError(f"a field is missing or of the wrong type ({error})") from error
            finally:
                self.line = stream.line

    def take(self, stream: JsonStream) -> Any:
        """The next value, as a record."""
        self.line = stream.line
        self.record += 1
        return stream.value()

    def logged(self, stream: JsonStream) -> Iterator[Any]:
        """The records of a log that was opened with `GROWING`, but for a last line still being written."""
        for _ in stream.places():
            try:
                record = self.take(stream)
            except InputError as error:
                if isinstance(error, LimitError) or not stream.is_on_last_line():
                    raise
                return self.skip("unfinished last lines")
            yield record
        return None


def _drop_unfinished_character(error: UnicodeError) -> tuple[str, int]:
    if isinstance(error, UnicodeDecodeError) and error.reason == "unexpected end of data":
        return "", error.end
    raise error


GROWING = "flymem-growing"
codecs.register_error(GROWING, _drop_unfinished_character)


def digest(*parts: object) -> str:
    """The same for the same content wherever its file lies, and short enough to type."""
    return hashlib.blake2b(_encode(parts).encode(), digest_size=8).hexdigest()


def hashed_id(source: str, *parts: object) -> str:
    """An id from a message's text, and from the plain values that tell it from others with that text."""
    joined = "\0".join(map(str, parts)).encode(errors="surrogatepass")
    return f"{source}:{hashlib.blake2b(joined, digest_size=8).hexdigest()}"
