"""Context files: what any retriever returned for each question, one JSON object a line."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flymem.errors import DataError, InputError
from flymem.evaluation.datasets import Dataset
from flymem.files import StrPath, read_records

_LABELLED_LINE = re.compile(r"^(?=\W{0,5}D\d+:\d+\b)", re.MULTILINE)


@dataclass(frozen=True)
class Passage:
    """One memory. Its text is None in a file that holds ids only."""

    text: str | None
    turn_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Context:
    passages: tuple[Passage, ...]
    confidence: float | None = None
    bytes_per_memory: float | None = None


@dataclass(frozen=True)
class ContextFile:
    name: str
    contexts: Mapping[str, Context]


def read_context_files(paths: Sequence[StrPath]) -> list[ContextFile]:
    """Each is named after its file, or by its whole path where two files share a name."""
    if isinstance(paths, str) or not paths:
        raise InputError("a list of one or more context files is needed")
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("the same context file is given twice")
    stems = [re.sub(r"(?i)(?<=.)\.jsonl?(\.gz)?$", "", Path(path).name) for path in paths]
    return [
        ContextFile(stem if stems.count(stem) == 1 else str(path), _read_contexts(path))
        for path, stem in zip(paths, stems, strict=True)
    ]


def check_known(files: Sequence[ContextFile], qids: set[str], dataset: Dataset) -> None:
    for file in files:
        if unknown := [qid for qid in file.contexts if qid not in qids]:
            raise DataError(
                f"{file.name} has {len(unknown):,} question ids, such as {unknown[0]!r:.80}, that are not "
                f"in {dataset.path}. Was it made from another data set?"
            )


def _read_contexts(path: StrPath) -> dict[str, Context]:
    contexts: dict[str, Context] = {}
    for number, line in read_records(path):
        try:
            qid, context = _parse_line(line)
            if contexts.setdefault(qid, context) != context:
                raise DataError(f"an earlier line gives another context for {qid!r:.80}")
        except DataError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
    if not contexts:
        raise DataError(f"{path} holds no contexts")
    return contexts


def _parse_line(line: Any) -> tuple[str, Context]:
    fields = _fields(line, "each line must be a JSON object")
    qid = fields.get("qid")
    if type(qid) not in (str, int):
        raise DataError("'qid' must be a question's id, such as \"conv-26/0\"")
    context = Context(_passages(fields), _number(fields, "confidence"), _number(fields, "bytes_per_memory"))
    return str(qid).strip(), context


def _passages(fields: Mapping[str, Any]) -> tuple[Passage, ...]:
    memories, context = fields.get("memories"), fields.get("context")
    if isinstance(memories, list) and (memories or not context):
        return tuple(_passage(memory) for memory in memories)
    if not isinstance(context, str):
        raise DataError("a line needs either a list 'memories' or a string 'context'")
    # Split so that the causal test can swap single memories. Joined again, the parts are the string.
    parts = _LABELLED_LINE.split(context) if _LABELLED_LINE.search(context) else context.split("\n")
    return tuple(Passage(part.removesuffix("\n")) for part in (parts[1:] if not parts[0] else parts))


def _passage(memory: Any) -> Passage:
    if isinstance(memory, str):
        return Passage(memory)
    fields = _fields(memory, "each memory must be a string or an object")
    text, given = fields.get("text"), fields.get("dia_id", fields.get("id"))
    ids = given if isinstance(given, list) else [] if given in (None, "") else [given]
    if not all(type(turn_id) in (str, int) for turn_id in ids):
        raise DataError("'dia_id' or 'id' must be a turn's id, such as \"D1:3\", or a list of them")
    if not isinstance(text, str) and (text is not None or not ids):
        raise DataError("each memory needs a string 'text', a 'dia_id', or both")
    return Passage(text, tuple(str(turn_id).strip() for turn_id in ids))


def _fields(value: Any, complaint: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DataError(complaint)
    return {name.strip().lower(): field for name, field in value.items()}


def _number(fields: Mapping[str, Any], name: str) -> float | None:
    value = fields.get(name)
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise DataError(f"'{name}' must be a finite number, not {value!r:.40}")
    return number
