"""How flymem 0.1.0 read the files that are now read otherwise.

A store that it filled holds them under ids made from that reading. Reading them so once more finds those
memories, which an import would otherwise add a second time.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, pairwise

from flymem.errors import InputError
from flymem.importers import json_records, tables, telegram, text
from flymem.importers.reading import Entry, Json, Reading, digest
from flymem.importers.rows import entry_of, label
from flymem.importers.text import Line

Span = tuple[int, int, Entry]
"""The first and last `Reading.position` that an entry covered, and the entry."""

_HEADING = re.compile(r"(#{1,6})\s+\S.*")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_ITEM = re.compile(r"([-*+]|\d{1,3}[.)])\s+(?=\S)")
_RULE = re.compile(r"-{3,}|\*{3,}|_{3,}|={3,}")
_FRONT_MATTER_KEY = re.compile(r"[\w-]+:(\s|$)")


def spans(reading: Reading, named: str | None) -> Iterator[Span]:
    """Nothing for a format that is read as it was, and nothing past a fault, which stopped that release.

    `named` is the format that the user gave.
    """
    format = reading.format
    with suppress(InputError):
        if format == "markdown":
            yield from _markdown(reading)
        elif format == "whatsapp" or (
            format == "csv" and not named and reading.source.suffix in (".txt", ".text")
        ):
            yield from ((reading.line, reading.line + e.text.count("\n"), e) for e in text.read(reading))
        elif format == "csv":
            table = tables.Table(reading)
            yield from _rows((table.blank | row for row in table.rows()), reading)
        elif format in ("slack", "mem0"):
            with reading.json() as stream:
                yield from _rows(json_records.records(stream, reading), reading)
        elif format == "telegram":
            yield from _telegram(reading)


def _rows(rows: Iterable[Json], reading: Reading) -> Iterator[Span]:
    return ((reading.position, reading.position, entry) for row in rows if (entry := entry_of(row, reading)))


def _telegram(reading: Reading) -> Iterator[Span]:
    with reading.json() as stream:
        for chat, message in telegram.messages(stream, reading):
            id = f"chat:{digest(label(chat.get('id'), 'id'), label(message.get('id'), 'id'))}"
            yield reading.position, reading.position, Entry("", id, hashed=True)


def _markdown(reading: Reading) -> Iterator[Span]:
    headings: dict[int, str] = {}
    blocks: Iterator[list[Line]] = chain(_blocks(_after_front_matter(reading)), [[]])
    for block, following in pairwise(blocks):
        said = "\n".join(line for _, line in block).strip()
        if level := _heading_level(block):
            title = said[level:].removesuffix(f" {'#' * level}").strip()
            headings = {n: above for n, above in headings.items() if n < level} | {level: title}
            if following and not 0 < _heading_level(following) <= level:
                continue
            said = " > ".join(headings.values())
        else:
            said = said[marker.end() :] if (marker := _ITEM.match(said)) else said
            said = f"{' > '.join(headings.values())}: {said}" if headings else said
        yield block[0][0], block[-1][0], Entry(said)


def _heading_level(block: list[Line]) -> int:
    heading = _HEADING.fullmatch(block[0][1])
    return len(heading[1]) if heading else 0


def _blocks(lines: Iterator[Line]) -> Iterator[list[Line]]:
    block: list[Line] = []
    for line in lines:
        fence, stands_alone = _FENCE.match(line[1]), _HEADING.fullmatch(line[1])
        ends = not line[1] or _RULE.fullmatch(line[1])
        if block and (ends or fence or stands_alone or _ITEM.match(line[1])):
            yield block
            block = []
        if fence:
            yield [line, *_through_fence(lines, fence[1])]
        elif stands_alone:
            yield [line]
        elif not ends:
            block.append(line)
    if block:
        yield block


def _through_fence(lines: Iterator[Line], fence: str) -> Iterator[Line]:
    for line in lines:
        yield line
        if line[1].lstrip().startswith(fence):
            return


def _after_front_matter(reading: Reading) -> Iterator[Line]:
    lines = text.numbered(reading)
    if next(lines, (0, ""))[1] == "---" and _FRONT_MATTER_KEY.match(next(lines, (0, ""))[1]):
        closing = dropwhile(lambda line: line[1] != "---", lines)
        if next(closing, None):
            return closing
    return text.numbered(reading)
