"""The records of a JSON array or of JSON Lines, one at a time, and a way to step through a larger value.

An event parser cannot say on which line a record stands, so this feeds the standard library's decoder
from a window that slides over the file.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from flymem.errors import InputError, LimitError

MAX_RECORD_CHARS = 2**26
# Each of these stands for an object of up to 150 bytes once decoded, so length alone bounds nothing.
MAX_RECORD_MARKS = 2**22

_CHUNK = 2**18
_LONGEST_TOKEN = 64
_GAP = re.compile(r"[\s,\ufeff]+")
_DECODER = json.JSONDecoder()


class JsonStream:
    """`line` is where the latest value, or the faulty one, starts.

    `places`, `items` and `members` stop before each value. The caller then takes it whole with `value`, or
    steps into it.
    """

    def __init__(self, stream: IO[str]) -> None:
        self.line = 1
        self._stream = stream
        self._text, self._start, self._line = "", 0, 1

    def __iter__(self) -> Iterator[Any]:
        return (self.value() for _ in self.places())

    def places(self) -> Iterator[None]:
        """Stop before each record of the file."""
        while first := self._peek():
            if first == "[":
                yield from self.items()
            else:
                yield None

    def items(self) -> Iterator[None]:
        self._enter("[")
        while self._more_before("]"):
            yield None

    def members(self) -> Iterator[str]:
        """Yields the keys of an object."""
        self._enter("{")
        while self._more_before("}"):
            key = self.value()
            self._enter(":")
            self._peek()
            yield key

    def is_before(self, pattern: re.Pattern[str]) -> bool:
        return pattern.match(self._text, self._start) is not None

    def glimpse(self) -> Any:
        """The next value without taking it, or None if it is long or faulty."""
        if len(self._text) - self._start < _CHUNK // 4:
            self._widen()
        with suppress(ValueError, RecursionError):
            return _DECODER.raw_decode(self._text, self._start)[0]
        return None

    def is_on_last_line(self) -> bool:
        """After a fault: whether no line break follows, as when the line is still being written."""
        while "\n" not in self._text[self._start :]:
            if not self._widen():
                return True
        return False

    def _peek(self) -> str:
        """The next character that is not a separator, or "" at the end."""
        while True:
            if gap := _GAP.match(self._text, self._start):
                self._advance(gap.end())
            if len(self._text) - self._start >= _LONGEST_TOKEN or not self._widen():
                self.line = self._line
                return self._text[self._start : self._start + 1]

    def _enter(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            raise InputError(
                f"{mark} is expected, but " + (f"{found!r} follows" if found else "the file ends")
            )
        self._advance(self._start + 1)

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._start)
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._text) - _LONGEST_TOKEN or "Unterminated" in error.msg
                if not (cut_short and self._widen()):
                    raise InputError(self._fault(error)) from error
            except RecursionError as error:
                raise LimitError("the JSON is nested too deeply") from error
            except ValueError as error:
                raise LimitError("a number has too many digits") from error
            else:
                self._advance(end)
                return value

    def _fault(self, error: json.JSONDecodeError) -> str:
        if error.pos == len(self._text) or "Unterminated" in error.msg:
            return "the file ends inside this record, so it is truncated"
        line = self._line + self._text.count("\n", self._start, error.pos)
        return f"not valid JSON: {error.msg} (line {line})"

    def _more_before(self, closing: str) -> bool:
        following = self._peek()
        if not following:
            raise InputError(f"the file ends before its closing {closing}, so it was cut short")
        if following == closing:
            self._advance(self._start + 1)
        return following != closing

    def _advance(self, end: int) -> None:
        self._line += self._text.count("\n", self._start, end)
        self._start = end

    def _widen(self) -> bool:
        """Read on, up to what one record may hold. Growing fourfold keeps its repeated decoding linear."""
        pieces = [self._text[self._start :]]
        held = chars = len(pieces[0])
        marks = _marks(pieces[0])
        if chars > MAX_RECORD_CHARS:
            raise LimitError(f"a record is longer than {MAX_RECORD_CHARS:,} characters")
        if marks > MAX_RECORD_MARKS:
            raise LimitError(f"a record has over {MAX_RECORD_MARKS:,} commas, colons and opening brackets")
        while chars <= min(4 * held, MAX_RECORD_CHARS) and marks <= MAX_RECORD_MARKS:
            if not (more := self._stream.read(_CHUNK)):
                break
            pieces.append(more)
            chars, marks = chars + len(more), marks + _marks(more)
        if chars > held:
            self._text, self._start = "".join(pieces), 0
        return chars > held


def _marks(text: str) -> int:
    return sum(map(text.count, ",:[{"))
