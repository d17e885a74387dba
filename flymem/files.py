"""Writing a file whole or not at all, and streaming JSON with the place of any fault named."""

import errno
import gzip
import io
import json
import os
import re
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from flymem.errors import DataError, InputError, LimitError
from flymem.json_stream import JsonStream

StrPath = str | os.PathLike[str]

_GZIP_MAGIC = b"\x1f\x8b"
# JSON allows these in a string, but terminals obey them, or line readers break at them.
_UNSAFE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HOME = re.compile(r"~(?:[^/\\]*[/\\]|$)")


def checked_path(path: StrPath) -> str:
    """The path with a leading `~/` or `~user/` expanded. Refuses one that can never lead to a file."""
    name = os.fspath(path)
    if _HOME.match(name) and (name := os.path.expanduser(name)).startswith("~"):  # noqa: PTH111
        raise DataError(f"cannot use {path}: that user has no home folder here")
    try:
        Path(os.path.realpath(name)).stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise DataError(f"cannot use {path}: its symbolic links form a loop") from error
    except ValueError as error:
        raise DataError(f"cannot use {name!r} as a path: {error}") from error
    return name


def standard_input() -> IO[bytes]:
    if sys.stdin is None:
        raise InputError("standard input is closed")
    return sys.stdin.buffer


@contextmanager
def write_whole(path: StrPath, *, binary: bool = False) -> Iterator[IO[Any]]:
    """A file that takes `path`'s place only if the block ends well. Text is UTF-8, newlines as written.

    A new file is its owner's alone from the first byte. One that exists keeps its mode.
    """
    path = checked_path(path)
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder, but the name of a file is needed")
    options: dict[str, Any] = {} if binary else {"encoding": "utf-8", "newline": ""}
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device must be written to, not replaced.
        with Path(path).open("wb" if binary else "w", **options) as file:
            yield file
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb" if binary else "x", opener=partial(os.open, mode=0o600), **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def json_line(value: Any) -> bytes:
    """Readable UTF-8, in which control characters and lone surrogates are JSON escapes."""
    line = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return (_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n").encode()


def write_jsonl(path: StrPath, values: Iterable[Any]) -> int:
    """Write one value a line, whole or not at all, and return how many."""
    count = 0
    with write_whole(path, binary=True) as file:
        for value in values:
            file.write(json_line(value))
            count += 1
    return count


@contextmanager
def open_bytes(path: StrPath) -> Iterator[IO[bytes]]:
    """The file's content, unzipped if it is gzipped."""
    try:
        file = Path(checked_path(path)).open("rb")  # noqa: SIM115
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    with gunzipped(file, str(path)) as content:
        yield content


@contextmanager
def gunzipped(file: io.BufferedReader, name: str) -> Iterator[IO[bytes]]:
    """The content of an open file that may be gzipped. Closes the file."""
    try:
        with file:
            yield io.BufferedReader(gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == _GZIP_MAGIC else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{name} is a truncated or damaged gzip file: {error}") from error


def as_text(file: Any, encoding: str | None = None, errors: str = "strict") -> IO[str]:
    """Unicode by JSON's own rule, which reads the byte order marks that Excel and PowerShell write."""
    buffered = io.BufferedReader(file)
    return io.TextIOWrapper(buffered, encoding or json.detect_encoding(buffered.peek(4)[:4]), errors)


def read_records(path: StrPath) -> Iterator[tuple[int, Any]]:
    """(line number, value) for each record of a JSON array or of JSON Lines, one in memory at a time."""
    with open_bytes(path) as file:
        yield from parse_records(file, str(path))


def parse_records(file: IO[bytes], name: str) -> Iterator[tuple[int, Any]]:
    with as_text(file) as text:
        records = JsonStream(text)
        try:
            for record in records:
                yield records.line, record
        except UnicodeError as error:
            raise DataError(f"{name} is not UTF-8 text; save it as UTF-8") from error
        except InputError as error:
            kind = LimitError if isinstance(error, LimitError) else DataError
            raise kind(f"{name}, line {records.line}: {error}") from error
