"""Top-k contexts from a user's own store, in the line format of `flymem export`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from flymem.errors import DataError, InputError
from flymem.memory import Hit, Memory

_QUESTION_KEYS = ("question", "query", "text")
_ID_KEYS = ("qid", "question_id", "id")


@dataclass(frozen=True)
class Question:
    qid: str | int
    text: str
    now: str | None
    place: str


def parse_questions(lines: Iterator[tuple[int, Any]], name: str) -> list[Question]:
    """From numbered JSON records, each a string or an object. A question with no id gets its position."""
    questions: dict[str | int, Question] = {}
    for position, (number, value) in enumerate(lines, start=1):
        question = _question(value, str(position), f"{name}, line {number}")
        if questions.setdefault(question.qid, question) is not question:
            raise DataError(f"{question.place}: the id {question.qid!r} is used twice")
    if not questions:
        raise DataError(f"{name} holds no questions")
    return list(questions.values())


def context_line(memory: Memory, question: Question, k: int = 10) -> dict[str, Any]:
    try:
        context = memory.context(question.text, k=k, max_tokens=None, now=question.now)
    except InputError as error:
        raise DataError(f"{question.place}: {error}") from error
    memories = [{"text": _labelled(hit), "dia_id": hit.id, "score": hit.score} for hit in context.hits]
    return {
        "qid": question.qid,
        "memories": memories,
        "method": "memory",
        "k": k,
        "confidence": context.confidence,
    }


def _question(value: Any, default_id: str, place: str) -> Question:
    fields = (
        {key.strip().lower(): item for key, item in value.items()}
        if isinstance(value, dict)
        else {"text": value}
    )
    text = next((fields[key] for key in _QUESTION_KEYS if key in fields), None)
    qid = next((fields[key] for key in _ID_KEYS if fields.get(key) is not None), default_id)
    if not isinstance(text, str) or not text.strip() or type(qid) not in (str, int):
        raise DataError(
            f'{place}: expected a line such as {{"qid": "q1", "question": "Where does Ada live?"}}'
        )
    return Question(qid, text, fields.get("now"), place)


def _labelled(hit: Hit) -> str:
    label = " | ".join([hit.id, *([_spelled(hit.at)] if hit.at else []), *hit.marks()])
    return f"[{label}] {hit.speaker}: {hit.text}" if hit.speaker else f"[{label}] {hit.text}"


def _spelled(at: datetime) -> str:
    """As LoCoMo writes times: 1:56 pm on 8 May, 2023."""
    return f"{at.hour % 12 or 12}:{at:%M} {'am' if at.hour < 12 else 'pm'} on {at.day} {at:%B}, {at.year}"
