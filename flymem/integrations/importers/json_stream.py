"""The records of a JSON array, of JSON Lines, or of an array wrapped in an object, one at a time.

An event parser such as ijson cannot say on which line a record stands, so this feeds the standard
library's decoder from a window that slides over the file.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from flymem.errors import InputError, LimitError
from flymem.integrations.importers.reading import Reading
from flymem.integrations.importers.sources import MAX_RECORD_CHARS

WRAPPERS = ("conversations", "results", "memories")

_CHUNK = 2**18
_LONGEST_TOKEN = 64
_GAP = re.compile(r"[\s,\ufeff]*")
_WRAPPER_START = re.compile(rf'\{{\s*"({"|".join(WRAPPERS)})"\s*:\s*(?=\[)')
_DECODER = json.JSONDecoder()


def json_records(reading: Reading) -> Iterator[Any]:
    with reading.source.open() as stream:
        window = _Window(stream, reading)
        while first := window.peek():
            if first == "[":
                yield from window.array()
            elif window.skip(_WRAPPER_START):
                yield from window.array()
                window.finish_object()
            else:
                yield window.value()


class _Window:
    def __init__(self, stream: IO[str], reading: Reading) -> None:
        self._stream, self._reading = stream, reading
        self._text, self._start, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not a separator, or "" at the end."""
        self.skip(_GAP)
        while len(self._text) - self._start < _LONGEST_TOKEN and self._widen():
            self.skip(_GAP)
        self._reading.line = self._line
        return self._text[self._start : self._start + 1]

    def skip(self, pattern: re.Pattern[str]) -> bool:
        if match := pattern.match(self._text, self._start):
            self._advance(match.end())
        return match is not None

    def array(self) -> Iterator[Any]:
        self._advance(self._start + 1)
        while self._more_before("]"):
            yield self.value()

    def finish_object(self) -> None:
        while self._more_before("}"):
            if self.peek() == ":":
                self._advance(self._start + 1)
            elif (member := self.value()) in WRAPPERS:
                raise InputError(
                    f"a second list of records, {member!r}, follows the first; import one at a time"
                )

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._start)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._text) - _LONGEST_TOKEN or "Unterminated" in error.msg
                if not (cut_short and self._widen()):
                    line = self._line + self._text.count("\n", self._start, error.pos)
                    raise InputError(f"not valid JSON: {error.msg} (line {line})") from error
            except RecursionError as error:
                raise LimitError("the JSON is nested too deeply") from error
            except ValueError as error:
                raise LimitError("a number has too many digits") from error
            else:
                self._advance(end)
                return value

    def _more_before(self, closing: str) -> bool:
        following = self.peek()
        if not following:
            raise InputError(f"the file ends before its closing {closing}, so it was cut short")
        if following == closing:
            self._advance(self._start + 1)
        return following != closing

    def _advance(self, end: int) -> None:
        self._line += self._text.count("\n", self._start, end)
        self._start = end

    def _widen(self) -> bool:
        """Doubling keeps the repeated decoding of one long record linear in its size."""
        held = len(self._text) - self._start
        if held >= MAX_RECORD_CHARS:
            raise LimitError(f"a record is longer than {MAX_RECORD_CHARS:,} characters")
        more = self._stream.read(max(_CHUNK, held))
        if more:
            self._text, self._start = self._text[self._start :] + more, 0
        return bool(more)
