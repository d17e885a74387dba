"""LongMemEval (Wu et al., ICLR 2025): every question has its own haystack of sessions.

Turns are named by position. The file's session ids would not do: a haystack can repeat one, and
those of evidence sessions start with "answer", which would tip off a model that reads an export.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from flymem.errors import DataError
from flymem.evaluation.datasets.fields import (
    optional_text,
    parse_date,
    question_text,
    read_conversations,
    required,
)
from flymem.evaluation.datasets.model import Conversation, Question, Turn

CATEGORIES = (
    "single-session-user",
    "single-session-assistant",
    "single-session-preference",
    "multi-session",
    "temporal-reasoning",
    "knowledge-update",
)
_ROLES = ("user", "assistant", "system", "tool")


def read_longmemeval(path: Path, all_turns: bool = False) -> Iterator[Conversation]:
    return read_conversations(path, "LongMemEval", partial(_parse_instance, all_turns=all_turns))


def _parse_instance(instance: Any, all_turns: bool) -> Conversation:
    qid = required(instance, "question_id", str)
    labelled = list(_parse_turns(instance, all_turns))
    listed = dict.fromkeys(map(str, required(instance, "answer_session_ids", list)))
    haystack = set(map(str, instance["haystack_session_ids"]))
    question = Question(
        qid=qid,
        text=question_text(instance),
        category=required(instance, "question_type", str),
        answer=optional_text(instance, "answer") or None,
        evidence=tuple(turn.id for turn, has_answer in labelled if has_answer),
        evidence_sessions=tuple(session for session in listed if session in haystack),
        unanswerable=qid.endswith("_abs"),
        asked_at=parse_date(optional_text(instance, "question_date")),
        unusable_ids=len(listed.keys() - haystack),
    )
    return Conversation(qid, tuple(turn for turn, _ in labelled), (question,))


def _parse_turns(instance: dict[str, Any], all_turns: bool) -> Iterator[tuple[Turn, bool]]:
    """Each turn to index, and whether it is marked as evidence."""
    keys = ("haystack_session_ids", "haystack_dates", "haystack_sessions")
    columns = [required(instance, key, list) for key in keys]
    if len({len(column) for column in columns}) != 1:
        raise DataError(f"{', '.join(keys)} differ in length")
    for position, (session, date, entries) in enumerate(zip(*columns, strict=True), start=1):
        if not isinstance(entries, list) or not isinstance(date, str):
            raise DataError(f"session {position} must be an array of turns, with a date as a string")
        for number, entry in enumerate(entries, start=1):
            role, text = required(entry, "role", str).strip().lower(), optional_text(entry, "content")
            if role not in _ROLES:
                raise DataError(f"session {position} has the role {role!r:.60}, not {' or '.join(_ROLES)}")
            if text.strip() and (all_turns or role == "user"):
                turn = Turn(f"D{position}:{number}", role, text, str(session), date, parse_date(date), text)
                yield turn, str(entry.get("has_answer")).lower() in ("true", "1")
