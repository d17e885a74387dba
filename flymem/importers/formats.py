"""Which reader a file goes to: its suffix names a family, in which the first to claim it has it."""

import re
from collections.abc import Callable, Iterator
from typing import Protocol

from flymem.errors import InputError
from flymem.importers import claude_code, codex, json_records, notes, slack, tables, telegram, text, whatsapp
from flymem.importers.reading import Entry, Reading
from flymem.importers.rows import has_chosen_text
from flymem.importers.source import Glance


class Format(Protocol):
    NAME: str

    def claims(self, glance: Glance) -> bool: ...
    def read(self, reading: Reading) -> Iterator[Entry]: ...


_JSON: tuple[Format, ...] = (telegram, claude_code, codex, slack, json_records)
_TEXT: tuple[Format, ...] = (whatsapp, tables, text)
_OTHERS: tuple[Format, ...] = (notes,)

FORMATS: dict[str, Callable[[Reading], Iterator[Entry]]] = {
    **{format.NAME: format.read for format in (*_JSON, *_TEXT, *_OTHERS)},
    **{"jsonl": json_records.read, "lines": text.read_lines, "paragraphs": text.read_paragraphs},
}
FORMAT_OF_SUFFIX = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".md", ".markdown"], "markdown"),
    **dict.fromkeys([".txt", ".text"], "text"),
}


def format_of(reading: Reading, named: str | None) -> str:
    """`named` is the user's choice. It settles all but which program wrote a JSON file."""
    family = named or FORMAT_OF_SUFFIX.get(reading.source.suffix)
    if family and family not in ("json", "jsonl") and (named or family != "text"):
        return family
    glance = Glance(reading.source)
    if family in ("json", "jsonl") or (not family and re.match(r'\s*(\[\s*)?\{\s*"', glance.head)):
        found = next(format for format in _JSON if format.claims(glance))
        return "json" if found is not telegram and has_chosen_text(glance.first, reading) else found.NAME
    if family or whatsapp.claims(glance):
        return next(format for format in _TEXT if format.claims(glance)).NAME
    raise InputError("cannot tell its format; give --format json, csv, markdown or text")
