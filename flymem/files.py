"""Writing a file whole or not at all, and streaming JSON with the place of any fault named."""

import codecs
import gzip
import io
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import ijson

from flymem.errors import DataError, InputError, LimitError

StrPath = str | os.PathLike[str]

MAX_LINE_BYTES = 64 * 2**20
MAX_NESTING = 200

_GZIP_MAGIC = b"\x1f\x8b"
_DEPTH_STEP = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


@contextmanager
def write_whole(path: StrPath, *, binary: bool = False) -> Iterator[IO[Any]]:
    """A file that takes `path`'s place only if the block ends well. Text is UTF-8, newlines as written."""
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
        with draft.open("xb" if binary else "x", **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def json_line(value: Any) -> bytes:
    """Readable UTF-8, in which a lone surrogate becomes the JSON escape that it was read from."""
    return (json.dumps(value, ensure_ascii=False, allow_nan=False) + "\n").encode(errors="backslashreplace")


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
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from error
    try:
        with file:
            yield io.BufferedReader(gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == _GZIP_MAGIC else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path} is a truncated or damaged gzip file: {error}") from error


def read_jsonl(path: StrPath) -> Iterator[tuple[int, Any]]:
    """(line number, value) for each line that is not blank."""
    with open_bytes(path) as file:
        yield from parse_jsonl(file, str(path))


def parse_jsonl(file: IO[bytes], name: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), start=1):
        where = f"{name}, line {number}"
        if len(line) > MAX_LINE_BYTES:
            raise LimitError(f"{where} is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        try:
            if (text := line.decode("utf-8-sig")).strip():
                yield number, json.loads(text)
        except UnicodeDecodeError as error:
            raise DataError(f"{where} is not UTF-8 text; save the file as UTF-8") from error
        except RecursionError as error:
            raise LimitError(f"{where} is nested too deeply") from error
        except ValueError as error:
            raise DataError(f"{where} is not valid JSON: {getattr(error, 'msg', error)}") from error


def read_json_array(path: StrPath) -> Iterator[Any]:
    """The items of a file that is one JSON array, with only one of them in memory at a time."""
    with open_bytes(path) as file:
        yield from parse_json_array(file, str(path))


def parse_json_array(file: Any, name: str) -> Iterator[Any]:
    """As `read_json_array`, from a binary file that can `peek`, such as a member of a zip archive."""
    if file.peek(3).startswith(codecs.BOM_UTF8):
        file.read(3)
    count = 0
    try:
        events = ijson.basic_parse(file, use_float=True, buf_size=2**20)
        if next(events)[0] != "start_array":
            raise DataError(f"{name} must hold one JSON array, starting with '['")
        for item in _build_items(events, name):
            yield item
            count += 1
    except (ijson.JSONError, UnicodeDecodeError) as error:
        reason = str(error).partition("\n")[0][:100]
        raise DataError(
            f"{name} is truncated, or is not JSON in UTF-8, at item {count + 1} ({reason})"
        ) from error


def _build_items(events: Iterator[tuple[str, Any]], name: str) -> Iterator[Any]:
    # ijson.items would do, but its time and memory grow with the square of the nesting.
    depth, builder = 0, ijson.ObjectBuilder()
    for event, value in events:
        depth += _DEPTH_STEP.get(event, 0)
        if depth > MAX_NESTING:
            raise LimitError(f"{name} is nested deeper than the limit of {MAX_NESTING} levels")
        if depth >= 0:
            builder.event(event, value)
        if depth == 0:
            yield builder.value
            builder = ijson.ObjectBuilder()
