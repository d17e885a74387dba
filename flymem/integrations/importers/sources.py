"""What a path holds: a file, the conversations of a zipped or unpacked export, or standard input."""

import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from flymem.errors import DataError, InputError, LimitError
from flymem.files import StrPath, as_text, open_bytes
from flymem.json_stream import MAX_RECORD_CHARS

MAX_ZIP_RATIO = 500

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
    """A stream that can be read more than once."""

    name: str
    open_bytes: Callable[[], AbstractContextManager[IO[bytes]]]
    encoding: str | None

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self.open_bytes() as stream, as_text(stream, self.encoding) as text:
            yield text

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            while line := stream.readline(MAX_RECORD_CHARS):
                if len(line) == MAX_RECORD_CHARS:
                    raise LimitError(f"a line is longer than {MAX_RECORD_CHARS:,} characters")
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
        if str(path) == "-":
            return self._piped("standard input", sys.stdin.buffer)
        path = Path(path).expanduser()
        if not path.exists():
            raise DataError(f"{path} does not exist")
        if path.is_dir():
            names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
            return [self._file(str(path / name), path / name) for name in self._importable(names, str(path))]
        if not path.is_file():
            return self._piped(str(path), self._cleanup.enter_context(path.open("rb")))
        return (
            self._zipped(str(path), path) if path.suffix.lower() == ".zip" else [self._file(str(path), path)]
        )

    def _file(self, name: str, path: Path) -> Source:
        return Source(name, partial(open_bytes, path), self._encoding)

    def _piped(self, name: str, pipe: IO[bytes]) -> list[Source]:
        copy = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())) / "piped"
        with copy.open("wb") as stream:
            shutil.copyfileobj(pipe, stream)
        return self._zipped(name, copy) if zipfile.is_zipfile(copy) else [self._file(name, copy)]

    def _zipped(self, name: str, path: Path) -> list[Source]:
        try:
            archive = self._cleanup.enter_context(zipfile.ZipFile(path))
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise DataError(f"{name} is not a whole zip file ({error}); download it again") from error
        names = [member for member in archive.namelist() if not member.endswith("/")]
        members = [archive.getinfo(member) for member in self._importable(names, name)]
        for member in members:
            if member.flag_bits & 1:
                raise DataError(f"{name} is encrypted; unpack it first")
            if member.file_size > max(MAX_ZIP_RATIO * member.compress_size, 2**24):
                raise LimitError(f"{name}: {member.filename} unpacks to over {MAX_ZIP_RATIO} times its size")
        return [Source(f"{name}/{m.filename}", partial(archive.open, m), self._encoding) for m in members]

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
