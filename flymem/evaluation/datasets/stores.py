"""flymem's own format, for anyone's data: JSON Lines with one store, and its questions, on each line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from flymem.errors import DataError, InputError
from flymem.evaluation.datasets.fields import optional_text, parse_date, read_conversations, required
from flymem.evaluation.datasets.model import OVERALL, Conversation, Question, Turn
from flymem.memory import check_memory, limits

_NO_KIND = "other"
_UNANSWERABLE_KIND = "none"
_OTHER_FORMATS = {"qa": "locomo", "haystack_sessions": "longmemeval"}
_FLAGS = {"true": True, "1": True, "false": False, "0": False, "": False}


def read_stores(path: Path) -> Iterator[Conversation]:
    numbers = count()
    return read_conversations(path, "flymem", lambda store: _parse_store(store, next(numbers)))


def _parse_store(record: Any, number: int) -> Conversation:
    store = _fields(record)
    for key, name in _OTHER_FORMATS.items():
        if key in store and "memories" not in store:
            raise DataError(f"it looks like the data set {name}; give that name, and the file with --data")
    name = _label(store, "store") or str(number)
    now = parse_date(optional_text(store, "now"))
    turns: list[Turn] = []
    positions: dict[str, int] = {}
    for position, entry in enumerate(required(store, "memories", list)):
        with _naming(f"memories[{position}]"):
            turns.append(turn := _parse_memory(_fields(entry)))
            if positions.setdefault(turn.id, position) != position:
                raise DataError(f"memories[{positions[turn.id]}] has the id {turn.id!r:.60} too")
    session_starts = {turn.session: positions[turn.id] for turn in reversed(turns) if turn.session}
    questions: dict[str, Question] = {}
    for index, entry in enumerate(required(store, "questions", list)):
        with _naming(f"questions[{index}]"):
            fields = _fields(entry)
            qid = f"{name}/{_label(fields, 'id') or index}"
            if qid in questions:
                raise DataError(f"an earlier question is called {qid!r:.60} too")
            questions[qid] = _parse_question(fields, qid, now, positions, session_starts)
    return Conversation(name, tuple(turns), tuple(questions.values()))


def _parse_memory(memory: dict[str, Any]) -> Turn:
    text, speaker, date = required(memory, "text", str), _label(memory, "speaker"), _label(memory, "at")
    turn = Turn(
        id=required(memory, "id", str).strip(),
        speaker=speaker,
        text=text,
        session=_label(memory, "session"),
        date=date,
        at=parse_date(date),
        indexed_text=f"{speaker}: {text}" if speaker else text,
    )
    check_memory(turn.as_memory())
    return turn


def _parse_question(
    question: dict[str, Any],
    qid: str,
    now: datetime | None,
    positions: Mapping[str, int],
    session_starts: Mapping[str, int],
) -> Question:
    if not (text := required(question, "text", str)).strip():
        raise DataError("'text' is blank")
    if len(text) > limits.MAX_QUERY_CHARS:
        raise DataError(f"'text' has {len(text):,} characters, and the limit is {limits.MAX_QUERY_CHARS:,}")
    if (kind := _label(question, "kind") or _NO_KIND) == OVERALL:
        raise DataError(f"the kind {OVERALL!r} stands for all questions in reports; choose another name")
    if "evidence" not in question:
        raise DataError("'evidence' is missing; write [] if no memory answers the question")
    visible = _visible(question, len(positions))
    evidence, stale = (_references(question, key, positions, visible) for key in ("evidence", "stale"))
    if both := set(evidence) & set(stale):
        raise DataError(f"{min(both)!r:.60} is in both 'evidence' and 'stale'")
    if (flag := _label(question, "any").lower()) not in _FLAGS:
        raise DataError(f"'any' must be true or false, not {question['any']!r:.60}")
    return Question(
        qid=qid,
        text=text,
        category=kind,
        answer=optional_text(question, "answer") or None,
        evidence=evidence,
        evidence_sessions=_references(question, "evidence_sessions", session_starts, visible),
        unanswerable=kind == _UNANSWERABLE_KIND and not (evidence or question.get("evidence_sessions")),
        asked_at=parse_date(optional_text(question, "at")) or now,
        any_evidence=_FLAGS[flag],
        stale=stale,
        visible=visible,
    )


def _visible(question: dict[str, Any], memories: int) -> int | None:
    if not (written := _label(question, "visible").removesuffix(".0")):
        return None
    if not (written.isdecimal() and float(written) <= memories):
        raise DataError(
            f"'visible' must be a whole number from 0 to the store's {memories:,} memories, "
            f"not {question['visible']!r:.60}"
        )
    return int(float(written))


def _references(
    question: dict[str, Any], key: str, positions: Mapping[str, int], visible: int | None
) -> tuple[str, ...]:
    """The distinct names under `key`, each of which must be among the memories that the question sees."""
    listed = question.get(key)
    items = listed if isinstance(listed, list) else [] if listed in (None, "") else [listed]
    names = tuple(dict.fromkeys(str(item).strip() for item in items))
    for name in names:
        if name not in positions:
            raise DataError(f"{key!r} names {name!r:.60}, which is not in this store")
        if visible is not None and positions[name] >= visible:
            raise DataError(f"{key!r} names {name!r:.60}, which comes after the {visible:,} visible memories")
    return names


def _fields(record: Any) -> dict[str, Any]:
    """The object with its keys in lower case, since an optional `Stale` would otherwise go unnoticed."""
    if not isinstance(record, dict):
        raise DataError(f"an object is expected, not {record!r:.60}")
    return {key.strip().lower(): value for key, value in record.items()}


def _label(record: dict[str, Any], key: str) -> str:
    return optional_text(record, key).strip()


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except (DataError, InputError) as error:
        raise DataError(f"in {place}, {error}") from error
