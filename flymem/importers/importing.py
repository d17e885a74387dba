"""An import reads and checks all of its files before it embeds anything, so that a fault costs no hours."""

import codecs
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from os import PathLike
from typing import Any, Self

from flymem.errors import ConflictError, DataError, InputError, LimitError, NothingKeptError
from flymem.files import StrPath
from flymem.importers import released
from flymem.importers.finding import SourceFinder
from flymem.importers.formats import FORMATS, format_of
from flymem.importers.ids import IdChooser, IdTakenError, fingerprint, is_untouched
from flymem.importers.reading import Entry, Reading, Shared
from flymem.importers.rows import FIELD_NAMES
from flymem.importers.source import Source
from flymem.importers.times import DateOrder, TimeReader
from flymem.memory import Memory, check_memory
from flymem.memory.limits import MAX_NAME_CHARS, MAX_TEXT_CHARS
from flymem.store import Spool

Progress = Callable[[int], None]
_Batch = tuple[int, list[tuple[Any, ...]], list[int]]  # the number of a `_File`, entries, and their positions

_ATTEMPTS = 100  # Each is lost only to another writer that has finished.
_BATCH_ENTRIES, _BATCH_CHARS = 512, 2**20
_PREVIEWED = 5


@dataclass(frozen=True)
class ImportReport:
    """`renamed` memories were added under another id than their file's, which was taken.

    `outdated` ones are among those already present, but as an earlier release read them.
    """

    added: int
    already_present: int
    renamed: int
    skipped: dict[str, int]
    outdated: int = 0
    warnings: list[str] = field(default_factory=list)


@dataclass
class _File:
    reading: Reading
    scope: str
    formats: Counter[str] = field(default_factory=Counter)
    preview: list[Entry] = field(default_factory=list)


def import_files(
    memory: Memory,
    paths: StrPath | Iterable[StrPath],
    *,
    refresh: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> ImportReport:
    """Add what the files hold, all of it or none. `options` are those of `Import`."""
    with Import(paths, **options) as checked:
        return checked.into(memory, refresh=refresh, progress=progress)


class Import:
    """Files that have been read through without a fault, and hold `total` memories.

    `formats` counts those by the format found, `preview` has the first few, and `skipped` counts what was
    left out by reason. `columns` maps a field to the column or key that holds it. `dates` says how to read
    01/02/2024, and `decimal` how to read 1,234.
    """

    def __init__(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        format: str | None = None,
        encoding: str | None = None,
        dates: DateOrder | None = None,
        decimal: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        self._format, self._dates, self._shared = format, dates, Shared(columns or {}, decimal)
        _check_options(format, encoding, dates, self._shared)
        self._files: dict[int, _File] = {}
        self.total = 0
        self.formats: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.preview: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        with ExitStack() as cleanup:
            finder = SourceFinder(encoding, cleanup)
            found = list(map(finder.find, [paths] if isinstance(paths, str | PathLike) else paths))
            self._batches: Iterable[_Batch] = Spool(self._read_all(found))
            self._check_whole()
            self.skipped += Counter({"other files in folders and zips": finder.passed_over})
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def into(
        self, memory: Memory, *, refresh: bool = False, progress: Progress | None = None
    ) -> ImportReport:
        """A dump returns to its own namespaces only if `memory` was opened without one.

        `refresh` first forgets what an earlier release made of these files, unless the user has since
        revised, pinned or replaced it.
        """
        if refresh:
            memory.forget(self._outdated(memory))
        for _ in range(_ATTEMPTS):
            with suppress(IdTakenError), closing(IdChooser(memory)) as ids:
                items = self._items(ids, progress)
                added = memory.ingest(items, existing=ids.check_kept, progress=progress).added
                counts = (added, self.total - added, ids.renamed, dict(self.skipped), ids.outdated)
                return ImportReport(*counts, self.warnings)
        raise ConflictError("other writers kept taking the ids that this import chose. Nothing was imported.")

    def _read_all(self, found: list[list[Source]]) -> Iterator[_Batch]:
        number = 0
        for argument, sources in enumerate(found):
            for source in sources:
                times = TimeReader(self._dates)
                file = _File(Reading(source, times, self._shared), f"argument {argument}")
                yield from self._read(number := number + 1, file)
                if times.guessed and times.order:  # A later date has shown how to read the earlier ones.
                    file = _File(Reading(source, TimeReader(times.order), self._shared), file.scope)
                    yield from self._read(number := number + 1, file)
                self._accept(number, file)

    def _read(self, number: int, file: _File) -> Iterator[_Batch]:
        reading, now = file.reading, datetime.now(UTC)
        entries, positions, chars, checked = [], [], 0, None
        with _naming_the_place(reading):
            reading.format = format_of(reading, self._format)
            for entry in FORMATS[reading.format](reading):
                if entry.expires and entry.expires <= now:
                    reading.skip("expired memories")
                    continue
                if not (checked and _is_as_sound(entry, checked)):
                    check_memory(_item(entry, entry.id))
                    chars += len(repr(entry.dumped or entry.metadata))
                    checked = entry
                if len(file.preview) + len(self.preview) < _PREVIEWED:
                    file.preview.append(entry)
                file.formats[reading.format] += 1
                entries.append(tuple(entry))  # Plain tuples pickle several times faster.
                positions.append(reading.position)
                chars += len(entry.text)
                if len(entries) >= _BATCH_ENTRIES or chars >= _BATCH_CHARS:
                    yield number, entries, positions
                    entries, positions, chars = [], [], 0
            if reading.times.first_ambiguous and reading.times.order is None:
                reading.line, date = reading.times.first_ambiguous
                raise InputError(f"{date!r} may be day or month first; give --dates dmy or --dates mdy")
        if entries:
            yield number, entries, positions

    def _accept(self, number: int, file: _File) -> None:
        reading = file.reading
        # Equal notes in two folders of a vault are two, but a copy of any other file adds nothing.
        file.scope = file.scope if reading.format == "markdown" else f"file {number}"
        self._files[number] = file
        self.total += file.formats.total()
        self.formats += file.formats
        self.skipped += reading.skipped or Counter({"empty files": int(not file.formats)})
        self.preview += [_item(entry._replace(dumped=None), entry.id) for entry in file.preview]
        self.warnings += reading.warnings

    def _check_whole(self) -> None:
        for stated, met in self._shared.paged.items():
            if met < stated:
                raise DataError(
                    f"the pages given hold {met:,} of {stated:,} records. Follow `next` and import all pages "
                    "together, or save only their `results`. Nothing was imported."
                )
        if not self.total and self.skipped.keys() - {"empty files", "lines above a header"}:
            reasons = ", ".join(f"{reason} ({count:,})" for reason, count in self.skipped.items())
            raise NothingKeptError(f"every record was left out: {reasons}. Nothing was imported.")
        if self.total and (unmet := self._shared.columns.keys() - self._shared.fields_met):
            raise DataError(
                f"no record has the column {self._shared.columns[min(unmet)]!r}, named for {min(unmet)}"
            )

    def _items(self, ids: IdChooser, progress: Progress | None) -> Iterator[Mapping[str, Any]]:
        started = 0
        for number, entries, positions in self._batches:
            if not (file := self._files.get(number)):
                continue
            if number != started:
                ids.start_file(file.scope, _as_released(file.reading, self._format))
                started = number
            chosen = ids.choose(list(map(Entry._make, entries)), positions)
            if progress and len(chosen) < len(entries):
                progress(len(entries) - len(chosen))
            yield from (_item(entry, id) for id, entry in chosen)

    def _outdated(self, memory: Memory) -> list[str]:
        with closing(IdChooser(memory)) as ids:
            earlier = {
                record.id: fingerprint(record)
                for file in self._files.values()
                for _, _, record in ids.stored_earlier(_as_released(file.reading, self._format))
                if is_untouched(record)
            }
        outdated = set(earlier.values())
        for _, entries, _ in self._batches if earlier else ():
            outdated.difference_update(fingerprint(Entry._make(entry)) for entry in entries)
        return [id for id, mark in earlier.items() if mark in outdated]


def _as_released(reading: Reading, named: str | None) -> Iterator[released.Span]:
    again = Reading(reading.source, reading.times, Shared(reading.shared.columns), reading.format)
    with _naming_the_place(again):
        yield from released.spans(again, named)


def _is_as_sound(entry: Entry, checked: Entry) -> bool:
    """Whether a message needs no check beyond that of one before it. Most differ only in plain ways."""
    speaker = entry.speaker
    return (
        entry.metadata is checked.metadata
        and entry.session == checked.session
        and not entry.dumped
        and (entry.id is None or entry.hashed or (len(entry.id) <= MAX_NAME_CHARS and entry.id.isprintable()))
        and (
            speaker is None
            or (type(speaker) is str and len(speaker) <= MAX_NAME_CHARS and speaker.isprintable())
        )
        and 0 < len(entry.text) <= MAX_TEXT_CHARS
    )


def _item(entry: Entry, id: str | None) -> Any:
    return entry.dumped or {
        "id": id,
        "text": entry.text,
        "speaker": entry.speaker,
        "session": entry.session,
        "at": entry.at,
        "expires": entry.expires,
        "metadata": entry.metadata,
    }


def _check_options(format: str | None, encoding: str | None, dates: str | None, shared: Shared) -> None:
    if format is not None and format not in FORMATS:
        raise InputError(f"no format is called {format!r}; the formats are {', '.join(FORMATS)}")
    if dates not in (None, "dmy", "mdy", "ymd"):
        raise InputError(f"dates are read as dmy, mdy or ymd, not {dates!r}")
    if shared.decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is a point or a comma, not {shared.decimal!r}")
    if unknown := shared.columns.keys() - FIELD_NAMES.keys():
        raise InputError(f"a memory has no field {min(unknown)!r}; its fields are {', '.join(FIELD_NAMES)}")
    try:
        codecs.encode("", encoding or "utf-8")
    except (LookupError, TypeError) as error:
        raise InputError(f"{encoding!r} is not a text encoding") from error


@contextmanager
def _naming_the_place(reading: Reading) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        kind = LimitError if isinstance(error, LimitError) else DataError
        raise kind(f"{reading.place}: {error}. Nothing was imported.") from error
    except UnicodeError as error:
        raise DataError(
            f"{reading.source.name} is not {reading.source.encoding or 'UTF-8'} text. Save it as UTF-8, "
            "or name its encoding: --encoding cp1252 for Western European Windows. Nothing was imported."
        ) from error
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise DataError(f"{reading.source.name} cannot be read ({error}). Nothing was imported.") from error
