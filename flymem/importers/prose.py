"""Plain text and Markdown, cut where their writer paused."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, groupby, pairwise

from flymem.errors import InputError
from flymem.importers.limits import MAX_TITLE_CHARS, check_length
from flymem.importers.reading import Entry, Reading
from flymem.memory.limits import MAX_TEXT_CHARS

_HEADING = re.compile(r"(#{1,6})\s+\S.*")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_ITEM = re.compile(r"([-*+]|\d{1,3}[.)])\s+(?=\S)")
_RULE = re.compile(r"-{3,}|\*{3,}|_{3,}|={3,}")
_FRONT_MATTER_KEY = re.compile(r"[\w-]+:(\s|$)")

Line = tuple[int, str]


def read_text(reading: Reading) -> Iterator[Entry]:
    """By paragraph if blank lines divide the text, and otherwise by line."""
    runs = (filled for filled, _ in groupby(_lines(reading), key=lambda line: bool(line[1])) if filled)
    divided = next(runs, False) and next(runs, False)
    return read_paragraphs(reading) if divided else read_lines(reading)


def read_lines(reading: Reading) -> Iterator[Entry]:
    return (_entry([line], reading) for line in _lines(reading) if line[1])


def read_paragraphs(reading: Reading) -> Iterator[Entry]:
    runs = groupby(_lines(reading), key=lambda line: bool(line[1]))
    return (_entry(_gathered(lines, reading), reading) for filled, lines in runs if filled)


def read_markdown(reading: Reading) -> Iterator[Entry]:
    """Each paragraph, list item and code block starts with its headings: "peanuts" needs "Allergies"."""
    headings: dict[int, str] = {}
    blocks: Iterator[list[Line]] = chain(_blocks(_after_front_matter(reading), reading), [[]])
    for block, following in pairwise(blocks):
        entry = _entry(block, reading)
        if level := _heading_level(block):
            title = entry.text[level:].removesuffix(f" {'#' * level}").strip()
            check_length(len(title), MAX_TITLE_CHARS, "a heading")
            headings = {n: above for n, above in headings.items() if n < level} | {level: title}
            if not following or 0 < _heading_level(following) <= level:
                yield Entry(" > ".join(headings.values()))  # Nothing under it would carry it.
            continue
        if marker := _ITEM.match(entry.text):
            entry.text = entry.text[marker.end() :]
        yield Entry(f"{' > '.join(headings.values())}: {entry.text}") if headings else entry


def _heading_level(block: list[Line]) -> int:
    heading = _HEADING.fullmatch(block[0][1])
    return len(heading[1]) if heading else 0


def _blocks(lines: Iterator[Line], reading: Reading) -> Iterator[list[Line]]:
    block: list[Line] = []
    chars = 0
    for line in lines:
        text = line[1]
        fence, stands_alone = _FENCE.match(text), _HEADING.fullmatch(text)
        ends = not text or _RULE.fullmatch(text)
        if block and (ends or fence or stands_alone or _ITEM.match(text)):
            yield block
            block, chars = [], 0
        if fence:
            yield _gathered(chain([line], _through_fence(lines, fence[1])), reading)
        elif stands_alone:
            yield [line]
        elif not ends:
            chars = _extend(block, chars, line, reading)
    if block:
        yield block


def _gathered(lines: Iterable[Line], reading: Reading) -> list[Line]:
    block: list[Line] = []
    chars = 0
    for line in lines:
        chars = _extend(block, chars, line, reading)
    return block


def _extend(block: list[Line], chars: int, line: Line, reading: Reading) -> int:
    """Add a line to a block of `chars` characters, and return its new length, unless it outgrew a memory."""
    if chars > MAX_TEXT_CHARS:
        reading.line = block[0][0]
        check_length(chars, MAX_TEXT_CHARS, "a paragraph")
    block.append(line)
    return chars + len(line[1]) + 1


def _through_fence(lines: Iterator[Line], fence: str) -> Iterator[Line]:
    for line in lines:
        yield line
        if line[1].lstrip().startswith(fence):
            return


def _after_front_matter(reading: Reading) -> Iterator[Line]:
    lines = _lines(reading)
    if next(lines, (0, ""))[1] == "---" and _FRONT_MATTER_KEY.match(next(lines, (0, ""))[1]):
        closing = dropwhile(lambda line: line[1] != "---", lines)
        if next(closing, None):
            reading.skip("blocks of front matter")
            return closing
    return _lines(reading)


def _lines(reading: Reading) -> Iterator[Line]:
    for number, line in enumerate(reading.source.lines(), 1):
        if "\0" in line:
            reading.line = number
            raise InputError("a NUL byte, so this is not a text file")
        yield number, line.rstrip()


def _entry(lines: list[Line], reading: Reading) -> Entry:
    reading.line = lines[0][0]
    return Entry("\n".join(text for _, text in lines).strip())
