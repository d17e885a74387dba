"""Markdown notes, alone or in a vault such as Obsidian's: their names, dates, tags and properties."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import PurePath
from typing import Any

from flymem.errors import InputError
from flymem.importers import markdown
from flymem.importers.cells import number_in
from flymem.importers.limits import MAX_TITLE_CHARS
from flymem.importers.reading import Entry, Reading
from flymem.importers.rows import plain_name
from flymem.importers.source import Files, Glance, Source
from flymem.importers.text import Line, numbered
from flymem.importers.times import TimeReader

NAME = "markdown"

_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)(?:\d{4}|\d{6})?(?![\da-f])")
_TAG = re.compile(r"`[^`]*`|(?<!\S)#([\w/-]*[^\W\d][\w/-]*)")
_NOTION_ID = re.compile(r" [0-9a-f]{32}$")
_CREATED = ("created", "createdat", "datecreated", "creationdate")
_NOT_NOTES = re.compile(r"(^|/)logseq/(bak|version-files)/|\.excalidraw\.md$")


def claims(glance: Glance) -> bool:
    return True


def passed_over(files: Files) -> set[str]:
    """Drawings and backups; and in an Obsidian vault, the templates and the attached tables and JSON."""
    found = set(filter(_NOT_NOTES.search, files))
    for vault in {name.partition(".obsidian/")[0] for name in files if ".obsidian/" in name}:
        templates = files.get(f"{vault}.obsidian/templates.json")
        folder = str(Glance(templates).first.get("folder") or "").strip("/") if templates else ""
        for name, file in files.items():
            is_note = file.suffix in (".md", ".markdown", ".txt") and not name.startswith(f"{vault}{folder}/")
            if name.startswith(vault) and not is_note:
                found.add(name)
    return found


def read(reading: Reading) -> Iterator[Entry]:
    properties, lines = _front_matter(numbered(reading), reading)
    name = _name(reading.source)
    at = _time(properties, reading)
    tags = _tags(properties.pop("tags", None) or properties.pop("tag", None) or [])
    metadata = {"source": NAME} | ({"note": name} if name else {}) | properties
    title = properties.get("title")
    title = f"{name} > {title}" if name and title and title != name else name or str(title or "")
    is_empty = True
    for line, text in markdown.passages(lines, title, reading):
        reading.line = line
        own = list(dict.fromkeys(tags + [tag for tag in _TAG.findall(text) if tag]))
        # Tags and properties change without the text becoming another memory.
        yield Entry(text, None, None, name or None, at, metadata | ({"tags": own} if own else {}), key={})
        is_empty = False
    if is_empty and (properties or tags):
        metadata |= {"tags": tags} if tags else {}
        told = properties | ({"tags": tags} if tags else {})
        said = "; ".join(f"{key}: {', '.join(v) if isinstance(v, list) else v}" for key, v in told.items())
        yield Entry(f"{name}: {said}" if name else said, None, None, name or None, at, metadata, key={})


def _name(source: Source) -> str:
    """A note that is named for its role in a folder is about that folder."""
    if source.stem.lower() in ("index", "_index", "readme"):
        return f"{source.path.parent.name}/{source.stem}"
    return _NOTION_ID.sub("", source.stem)


def _front_matter(lines: Iterator[Line], reading: Reading) -> tuple[dict[str, Any], Iterator[Line]]:
    """The properties, and the lines after them. What is not a short YAML mapping stays text."""
    held: list[Line] = []
    chars = 0
    for line in lines:
        held.append(line)
        chars += len(line[1]) + 1
        if held[0][1] != "---" or chars > MAX_TITLE_CHARS:
            break
        if len(held) > 1 and line[1] in ("---", "..."):
            if (properties := _properties("\n".join(text for _, text in held[1:-1]), reading)) is not None:
                return properties, lines
            held[-1] = (line[0], "")  # Or it would underline the text above into a heading.
            break
    return {}, chain(held, lines)


def _properties(text: str, reading: Reading) -> dict[str, Any] | None:
    import yaml

    try:
        # This loader makes only strings, so that `no` and `010` stay as they were typed.
        loaded = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    if not isinstance(loaded, dict):
        return None
    properties: dict[str, Any] = {}
    for key, value in loaded.items():
        if isinstance(value, str):
            number = None if key.lower() in ("title", "tags", "tag") else number_in(value, ".")
            properties[key.lower()] = value if number is None else number
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            properties[key.lower()] = value
        else:
            reading.skip("nested properties in front matter")
    return {key: value for key, value in properties.items() if value not in ("", [])}


def _tags(written: str | list[str]) -> list[str]:
    tags = re.split(r"[,\s]+", written) if isinstance(written, str) else written
    return [tag.lstrip("#") for tag in tags if tag.lstrip("#")]


def _time(properties: dict[str, Any], reading: Reading) -> datetime | None:
    """The `date` property, the day in the file's name, or the `created` property."""
    named = {plain_name(key): value for key, value in properties.items()}

    def stated(*keys: str) -> datetime | None:
        for value in filter(None, map(named.get, keys)):
            with suppress(InputError):  # Such as "spring 2024", which stays in the metadata.
                return reading.time(str(value).strip("[]'"))
        return None

    return stated("date") or _day_in(reading.source, reading) or stated(*_CREATED)


def _day_in(source: Source, reading: Reading) -> datetime | None:
    for name in (source.stem, PurePath(*source.path.parts[-3:]).as_posix() * source.stem.isdigit()):
        if found := _YEAR_FIRST.search(name):
            with suppress(ValueError):
                return datetime(int(found[1]), int(found[3]), int(found[4]), tzinfo=UTC)
    if re.fullmatch(r"\d\d?([-.])\d\d?\1\d{4}", source.stem):
        with suppress(InputError):
            return reading.time(source.stem)
    elif re.search(r"[^\W\d].* \d{4}$", source.stem):
        with suppress(InputError):
            return TimeReader().read(source.stem, 0)  # March 14th, 2025
    return None
