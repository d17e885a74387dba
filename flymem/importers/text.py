"""Plain text, cut where its writer paused."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from flymem.importers.limits import check_length
from flymem.importers.reading import Entry, Reading
from flymem.importers.source import Glance
from flymem.memory.limits import MAX_TEXT_CHARS

NAME = "text"

Line = tuple[int, str]


def claims(glance: Glance) -> bool:
    return True


def read(reading: Reading) -> Iterator[Entry]:
    """By paragraph if blank lines divide the text, and otherwise by line."""
    runs = (filled for filled, _ in groupby(numbered(reading), key=lambda line: bool(line[1])) if filled)
    divided = next(runs, False) and next(runs, False)
    return read_paragraphs(reading) if divided else read_lines(reading)


def read_lines(reading: Reading) -> Iterator[Entry]:
    return (_entry([line], reading) for line in numbered(reading) if line[1])


def read_paragraphs(reading: Reading) -> Iterator[Entry]:
    runs = groupby(numbered(reading), key=lambda line: bool(line[1]))
    return (_entry(lines, reading) for filled, lines in runs if filled)


def numbered(reading: Reading) -> Iterator[Line]:
    return enumerate(map(str.rstrip, reading.source.lines()), 1)


def _entry(lines: Iterable[Line], reading: Reading) -> Entry:
    texts: list[str] = []
    chars = 0
    for number, text in lines:
        reading.line = number - len(texts)
        check_length(chars, MAX_TEXT_CHARS, "a paragraph")
        texts.append(text)
        chars += len(text) + 1
    return Entry("\n".join(texts).strip())
