"""The files to read at a path: a file, the history in a folder or a zip, or standard input."""

import io
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from flymem.errors import DataError, LimitError
from flymem.files import StrPath, checked_path, gunzipped, standard_input
from flymem.importers import assistant_exports, claude_code, notes, slack, telegram, whatsapp, zips
from flymem.importers.formats import FORMAT_OF_SUFFIX
from flymem.importers.source import Files, Source

# Each names the files that belong to its kind of export but hold no history.
_PASSING_OVER = (
    claude_code.passed_over,
    notes.passed_over,
    slack.passed_over,
    telegram.passed_over,
    whatsapp.passed_over,
)
_HIDDEN = re.compile(r"(^|/)(\.[^/]|__MACOSX/)")
_MOST_NESTED_ZIPS = 2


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
            files = {name.relative_to(path).as_posix(): self._file(name) for name in _walk(path)}
            return self._opened(self._chosen(files, str(path)), None, 0)
        if path.is_file() and path.suffix.lower() != ".zip":
            return self._with_parts(path)
        file = self._cleanup.enter_context(path.open("rb"))
        if not path.is_file():
            return self._piped(str(path), file)
        return self._zipped(self._file(path), file, None, 1)

    def _file(self, path: Path) -> Source:
        whole = PurePath(os.path.abspath(path))  # noqa: PTH100 (a link is known by its own name)
        return Source(str(path), whole, partial(_open, path), self._encoding, self._file_if_any)

    def _file_if_any(self, path: PurePath) -> Source | None:
        return self._file(Path(path)) if Path(path).is_file() else None

    def _with_parts(self, path: Path) -> list[Source]:
        """The file, or the zips beside it if it only lists them. A browser may have unpacked those."""
        source = self._file(path)
        parts = [path.with_name(name) for name in assistant_exports.parts_listed_in(source)]
        parts = [part.with_suffix("") if part.with_suffix("").is_dir() else part for part in parts]
        if missing := [part.name for part in parts if not part.exists()]:
            raise assistant_exports.not_downloaded(source, missing)
        return [found for part in parts for found in self._at(part)] or [source]

    def _piped(self, name: str, pipe: IO[bytes]) -> list[Source]:
        copy = self._copy(name, pipe)

        def from_the_start() -> AbstractContextManager[IO[bytes]]:
            return gunzipped(io.BufferedReader(_Cursor(copy)), name)

        source = Source(name, PurePath(), from_the_start, self._encoding)
        return self._zipped(source, copy, None, 1) if zipfile.is_zipfile(copy) else [source]

    def _copy(self, name: str, stream: Any) -> IO[bytes]:
        """A copy that has no name, and so goes with the process however that ends."""
        copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            shutil.copyfileobj(stream, copy)
            copy.flush()
        except OSError as error:
            raise DataError(f"cannot copy {name} to the temporary folder: {error.strerror}") from error
        return copy

    def _zipped(self, zip: Source, file: IO[bytes], budget: zips.Budget | None, depth: int) -> list[Source]:
        if depth > _MOST_NESTED_ZIPS:
            raise LimitError(f"{zip.name} lies in more than one other zip; unpack it first")
        archive = self._cleanup.enter_context(zips.open_zip(file, zip.name))
        budget = budget or zips.Budget(file.seek(0, io.SEEK_END), zip.name)
        by_path: dict[PurePath, Source] = {}
        files = {}
        for member in (member for member in archive.infolist() if not member.filename.endswith("/")):
            name, path = member.filename, zip.path / member.filename.lstrip("/")
            opener = partial(zips.Member, archive, member, budget)
            files[name] = by_path[path] = Source(
                f"{zip.name}/{name}", path, opener, self._encoding, by_path.get
            )
        chosen = self._chosen(files, zip.name)
        for name in chosen:
            budget.spend(archive.getinfo(name))
        return self._opened(chosen, budget, depth)

    def _opened(self, files: Files, budget: zips.Budget | None, depth: int) -> list[Source]:
        """With the files of any zips among them in their place."""
        found = []
        for source in files.values():
            if source.suffix != ".zip":
                found.append(source)
            elif depth == 0:
                found += self._at(Path(source.name))
            else:
                with source.open_bytes() as stream:
                    found += self._zipped(source, self._copy(source.name, stream), budget, depth + 1)
        return found

    def _chosen(self, files: Files, container: str) -> Files:
        """Every file of a known kind that no export or vault says is something else."""
        shown = {name: files[name] for name in sorted(files) if not _HIDDEN.search(name)}
        unread = assistant_exports.passed_over(shown).union(
            *(passed_over(files) for passed_over in _PASSING_OVER)
        )
        chosen = {
            name: source for name, source in shown.items() if name not in unread and _is_known(name, source)
        }
        if not chosen:
            raise DataError(
                f"{container} holds no conversations.json, nor any JSON, CSV, Markdown or text file to import"
            )
        self.passed_over += len(shown) - len(chosen)
        return chosen


def _open(path: Path) -> AbstractContextManager[IO[bytes]]:
    return gunzipped(path.open("rb"), str(path))


def _is_known(name: str, source: Source) -> bool:
    return (
        source.path.suffix.lower() in FORMAT_OF_SUFFIX
        or assistant_exports.is_part(name)
        or whatsapp.is_part(name)
    )


def _walk(folder: Path) -> Iterator[Path]:
    """Every file outside hidden folders, and a vault's settings. Unlike `rglob`, it hides no fault."""
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and (path.name[0] != "." or path.name == ".obsidian"):
            yield from _walk(path)


class _Cursor(io.RawIOBase):
    """Reads an open file from its start, whatever other readers do meanwhile."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
