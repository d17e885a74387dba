"""An import reads its files twice: once to find any fault before hours of embedding, once to store them."""

import codecs
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike
from typing import Any, Self

from flymem.errors import ConflictError, DataError, InputError, LimitError
from flymem.files import StrPath
from flymem.importers import prose
from flymem.importers.ids import IdChooser, IdTakenError
from flymem.importers.json_shapes import read_json
from flymem.importers.reading import Dumped, Entry, Reading
from flymem.importers.rows import FIELD_NAMES
from flymem.importers.sources import Source, SourceFinder
from flymem.importers.tables import read_table
from flymem.importers.times import DateOrder, TimeReader
from flymem.memory import Memory, check_memory

Progress = Callable[[int], None]

_ATTEMPTS = 100  # Each is lost only to another writer that has finished.

FORMATS: dict[str, Callable[[Reading], Iterator[Entry | Dumped]]] = {
    "json": read_json,
    "jsonl": read_json,
    "csv": read_table,
    "markdown": prose.read_markdown,
    "text": prose.read_text,
    "lines": prose.read_lines,
    "paragraphs": prose.read_paragraphs,
}


@dataclass(frozen=True)
class ImportReport:
    """`renamed` memories were added under another id than their file's, which was taken."""

    added: int
    already_present: int
    renamed: int
    skipped: dict[str, int]


def import_files(
    memory: Memory, paths: StrPath | Iterable[StrPath], *, progress: Progress | None = None, **options: Any
) -> ImportReport:
    """Add what the files hold, all of it or none. `options` are those of `Import`."""
    with Import(paths, **options) as checked:
        return checked.into(memory, progress=progress)


class Import:
    """Files that have been read through without a fault, and hold `total` memories.

    `columns` maps a field to the column or key that holds it. `dates` says how to read 01/02/2024.
    """

    def __init__(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        format: str | None = None,
        encoding: str | None = None,
        dates: DateOrder | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        self._format, self._columns = format, columns or {}
        _check_options(format, encoding, dates, self._columns)
        self.total = 0
        self._unmet_columns = set(self._columns)
        self._skipped: Counter[str] = Counter()
        paths = [paths] if isinstance(paths, str | PathLike) else paths
        with ExitStack() as cleanup:
            finder = SourceFinder(encoding, cleanup)
            sources = [source for path in paths for source in finder.find(path)]
            self._files = [(source, self._check(source, TimeReader(dates))) for source in sources]
            self._skipped += Counter({"other files in folders and zips": finder.passed_over})
            if self.total and self._unmet_columns:
                field = min(self._unmet_columns)
                raise DataError(f"no record has the column {self._columns[field]!r}, named for {field}")
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def into(self, memory: Memory, *, progress: Progress | None = None) -> ImportReport:
        """A dump returns to its own namespaces only if `memory` was opened without one."""
        for _ in range(_ATTEMPTS):
            with suppress(IdTakenError), closing(IdChooser(memory)) as ids:
                added = memory.ingest(self._items(ids), existing=ids.check_kept, progress=progress).added
                return ImportReport(added, self.total - added, ids.renamed, dict(self._skipped))
        raise ConflictError("other writers kept taking the ids that this import chose. Nothing was imported.")

    def _check(self, source: Source, times: TimeReader) -> TimeReader:
        reading, before = Reading(source, times, self._columns), self.total
        with _naming_the_place(reading):
            for entry in self._entries(reading):
                check_memory(entry.fields if isinstance(entry, Dumped) else _item(entry, entry.id))
                self.total += 1
            if times.first_ambiguous and times.order is None:
                reading.line, date = times.first_ambiguous
                raise InputError(f"{date!r} may be day or month first; give --dates dmy or --dates mdy")
        self._skipped += reading.skipped or Counter({"empty files": int(self.total == before)})
        self._unmet_columns -= reading.fields_met
        return times

    def _items(self, ids: IdChooser) -> Iterator[dict[str, Any]]:
        for source, times in self._files:
            ids.start_file()
            reading = Reading(source, times, self._columns)
            with _naming_the_place(reading):
                for entry in self._entries(reading):
                    if isinstance(entry, Dumped):
                        ids.reserve(entry.fields["id"])
                        yield entry.fields
                    elif id := ids.choose(entry):
                        yield _item(entry, id)

    def _entries(self, reading: Reading) -> Iterator[Entry | Dumped]:
        now = datetime.now(UTC)
        for entry in FORMATS[self._format or reading.source.usual_format()](reading):
            expires = entry.expires if isinstance(entry, Entry) else reading.time(entry.fields.get("expires"))
            if expires and expires <= now:
                reading.skip("expired memories")
            else:
                yield entry


def _item(entry: Entry, id: str | None) -> dict[str, Any]:
    return {
        "id": id,
        "text": entry.text,
        "speaker": entry.speaker,
        "session": entry.session,
        "at": entry.at,
        "expires": entry.expires,
        "metadata": entry.metadata,
    }


def _check_options(
    format: str | None, encoding: str | None, dates: str | None, columns: Iterable[str]
) -> None:
    if format is not None and format not in FORMATS:
        raise InputError(f"no format is called {format!r}; the formats are {', '.join(FORMATS)}")
    if dates not in (None, "dmy", "mdy"):
        raise InputError(f"dates are read as dmy or mdy, not {dates!r}")
    if unknown := set(columns) - FIELD_NAMES.keys():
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
