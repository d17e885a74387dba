"""What a path holds: a file, the conversations of a zipped or unpacked export, or standard input."""

import io
import json
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from flymem.errors import DataError, InputError, LimitError
from flymem.files import StrPath, open_bytes

MAX_RECORD_CHARS = 2**28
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
        with self.open_bytes() as stream:
            encoding = self.encoding or json.detect_encoding(stream.read(4))
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        with self.open_bytes() as stream, io.TextIOWrapper(stream, encoding) as text:
            yield text

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            while line := stream.readline(MAX_RECORD_CHARS):
                if len(line) == MAX_RECORD_CHARS:
                    raise LimitError(f"a line is longer than {MAX_RECORD_CHARS:,} characters")
                yield line

    def usual_format(self) -> str:
        suffix = PurePath(self.name.removesuffix(".gz")).suffix.lower()
        if suffix in FORMAT_OF_SUFFIX:
            return FORMAT_OF_SUFFIX[suffix]
        with self.open() as stream:
            if re.match(r'\s*(\[\s*)?\{\s*"', stream.read(1024)):
                return "json"
        raise InputError("cannot tell its format; give --format json, csv, markdown or text")


def find_sources(path: StrPath, encoding: str | None, cleanup: ExitStack) -> list[Source]:
    if str(path) == "-":
        return [_copy_of("standard input", sys.stdin.buffer, encoding, cleanup)]
    path = Path(path).expanduser()
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if path.is_dir():
        return [Source(str(file), partial(open_bytes, file), encoding) for file in _files_in(path)]
    if not path.is_file():
        return [_copy_of(str(path), cleanup.enter_context(path.open("rb")), encoding, cleanup)]
    if path.suffix.lower() == ".zip":
        return _zipped_sources(path, encoding, cleanup)
    return [Source(str(path), partial(open_bytes, path), encoding)]


def _copy_of(name: str, pipe: IO[bytes], encoding: str | None, cleanup: ExitStack) -> Source:
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "piped"
    with copy.open("wb") as stream:
        shutil.copyfileobj(pipe, stream)
    return Source(name, partial(open_bytes, copy), encoding)


def _files_in(folder: Path) -> list[Path]:
    names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
    return [folder / name for name in _importable(names, folder)]


def _zipped_sources(path: Path, encoding: str | None, cleanup: ExitStack) -> list[Source]:
    try:
        archive = cleanup.enter_context(zipfile.ZipFile(path))
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise DataError(f"{path} is not a whole zip file ({error}); download it again") from error
    members = [archive.getinfo(name) for name in _importable(archive.namelist(), path)]
    for member in members:
        if member.flag_bits & 1:
            raise DataError(f"{path} is encrypted; unpack it first")
        if member.file_size > max(MAX_ZIP_RATIO * member.compress_size, 2**24):
            raise LimitError(f"{path}: {member.filename} unpacks to over {MAX_ZIP_RATIO} times its size")
    return [Source(f"{path}/{m.filename}", partial(archive.open, m), encoding) for m in members]


def _importable(names: list[str], container: Path) -> list[str]:
    """An export's conversations without its account files; elsewhere, every file of a known format."""
    shown = [name for name in sorted(names) if not re.search(r"(^|/)(\.[^/]|__MACOSX/)", name)]
    found = [name for name in shown if _CONVERSATIONS.fullmatch(PurePath(name).name)] or [
        name for name in shown if PurePath(name).suffix.lower() in FORMAT_OF_SUFFIX
    ]
    if not found:
        raise DataError(f"{container} holds no conversations.json, nor any JSON, CSV, Markdown or text file")
    return found
