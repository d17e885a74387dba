"""What a path holds: a file, the conversations of a zipped or unpacked export, or standard input."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from flymem.errors import DataError, InputError
from flymem.files import StrPath, as_text, checked_path, gunzipped, open_bytes, standard_input
from flymem.importers import zips
from flymem.importers.limits import MAX_LINE_CHARS, check_length

FORMAT_OF_SUFFIX = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".md", ".markdown"], "markdown"),
    **dict.fromkeys([".txt", ".text"], "text"),
}
# Large ChatGPT exports are split into conversations-000.json, conversations-001.json and so on.
_CONVERSATIONS = re.compile(r"conversations([-_]\d+)?\.json", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """A stream that can be read more than once. Opening it again ends the reading before."""

    name: str
    open_bytes: Callable[[], AbstractContextManager[IO[bytes] | io.RawIOBase]]
    encoding: str | None

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self.open_bytes() as stream, as_text(stream, self.encoding) as text:
            yield text

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            while line := stream.readline(MAX_LINE_CHARS + 1):
                check_length(len(line), MAX_LINE_CHARS, "a line")
                yield line.removeprefix("\ufeff")  # Files that were joined have several.

    def usual_format(self) -> str:
        suffix = PurePath(self.name.lower().removesuffix(".gz")).suffix
        if suffix in FORMAT_OF_SUFFIX:
            return FORMAT_OF_SUFFIX[suffix]
        with self.open() as stream, suppress(UnicodeError):
            if re.match(r'\s*(\[\s*)?\{\s*"', stream.read(1024)):
                return "json"
        raise InputError("cannot tell its format; give --format json, csv, markdown or text")


class SourceFinder:
    """`passed_over` counts the files of folders and zips that are not read. `cleanup` closes what is open."""

    def __init__(self, encoding: str | None, cleanup: ExitStack) -> None:
        self.passed_over = 0
        self._encoding, self._cleanup = encoding, cleanup

    def find(self, path: StrPath) -> list[Source]:
        try:
            if str(path) == "-":
                return self._piped("standard input", standard_input())
            return self._at(Path(checked_path(path)))
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from error

    def _at(self, path: Path) -> list[Source]:
        if not path.exists():
            raise DataError(f"{path} does not exist")
        if path.is_dir():
            names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
            return [self._file(path / name) for name in self._importable(names, str(path))]
        if path.is_file() and path.suffix.lower() != ".zip":
            return [self._file(path)]
        file = self._cleanup.enter_context(path.open("rb"))
        return self._zipped(str(path), file) if path.is_file() else self._piped(str(path), file)

    def _file(self, path: Path) -> Source:
        return Source(str(path), partial(open_bytes, path), self._encoding)

    def _piped(self, name: str, pipe: IO[bytes]) -> list[Source]:
        """Through a copy that has no name, and so goes with the process however that ends."""
        copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            shutil.copyfileobj(pipe, copy)
            copy.flush()
        except OSError as error:
            raise DataError(f"cannot copy {name} to the temporary folder: {error.strerror}") from error
        if zipfile.is_zipfile(copy):
            return self._zipped(name, copy)

        def from_the_start() -> AbstractContextManager[IO[bytes]]:
            file = open(copy.fileno(), "rb", closefd=False)  # noqa: SIM115
            file.seek(0)
            return gunzipped(file, name)

        return [Source(name, from_the_start, self._encoding)]

    def _zipped(self, name: str, file: IO[bytes]) -> list[Source]:
        archive = self._cleanup.enter_context(zips.open_zip(file, name))
        names = [member for member in archive.namelist() if not member.endswith("/")]
        members = [archive.getinfo(member) for member in self._importable(names, name)]
        zips.check_members(members, file.seek(0, io.SEEK_END), name)
        return [
            Source(f"{name}/{member.filename}", partial(zips.Member, archive, member), self._encoding)
            for member in members
        ]

    def _importable(self, names: list[str], container: str) -> list[str]:
        """An export's conversations without its account files; elsewhere, every file of a known format."""
        shown = [name for name in sorted(names) if not re.search(r"(^|/)(\.[^/]|__MACOSX/)", name)]
        found = [name for name in shown if _CONVERSATIONS.fullmatch(PurePath(name).name)] or [
            name for name in shown if PurePath(name).suffix.lower() in FORMAT_OF_SUFFIX
        ]
        if not found:
            raise DataError(
                f"{container} holds no conversations.json, nor any JSON, CSV, Markdown or text file"
            )
        self.passed_over += len(shown) - len(found)
        return found
