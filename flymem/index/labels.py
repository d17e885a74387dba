"""Small numbers for the names of speakers and sessions."""

import sys
from collections.abc import Iterable

NO_LABEL = -1
_BYTES_PER_NAME = 110


class Labels:
    """A name is dropped with the last memory that carries it, and its number is used again."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._names: list[str] = []
        self._free: list[int] = []
        self.uses: list[int] = []

    @property
    def nbytes(self) -> int:
        return sys.getsizeof(self._numbers) + _BYTES_PER_NAME * len(self._numbers)

    def numbers(self, names: Iterable[str]) -> list[int]:
        """Of those names that are in use."""
        return [self._numbers[name] for name in names if name in self._numbers]

    def acquire(self, names: Iterable[str | None]) -> list[int]:
        numbers = []
        for name in names:
            number = self._numbers.get(name) if name else NO_LABEL
            if number is None:
                number = self._register(name or "")
            if name:
                self.uses[number] += 1
            numbers.append(number)
        return numbers

    def release(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number != NO_LABEL:
                self.uses[number] -= 1
                if not self.uses[number]:
                    self._drop(self._names[number], number)

    def _register(self, name: str) -> int:
        if not self._free:
            self._free.append(len(self._names))
            self._names.append("")
            self.uses.append(0)
        number = self._numbers[name] = self._free.pop()
        self._names[number] = name
        return number

    def _drop(self, name: str, number: int) -> None:
        del self._numbers[name]
        self._names[number] = ""
        self._free.append(number)
