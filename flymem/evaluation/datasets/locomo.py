"""LoCoMo (Maharana et al., ACL 2024), and any file in its format."""

import re
from collections.abc import Collection, Iterator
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

CATEGORIES = {"1": "multi-hop", "2": "temporal", "3": "open-domain", "4": "single-hop", "5": "adversarial"}

_SESSION_KEY = re.compile(r"session_(\d{1,9})")
_TURN_ID = re.compile(r"D:?\s*(\d{1,9})\s*:\s*(\d{1,9})", re.IGNORECASE)


def read_locomo(path: Path) -> Iterator[Conversation]:
    return read_conversations(path, "LoCoMo", _parse_sample)


def _parse_sample(sample: Any) -> Conversation:
    sample_id = required(sample, "sample_id", str)
    turns: dict[str, Turn] = {}
    for turn in _parse_turns(required(sample, "conversation", dict)):
        if turns.setdefault(turn.id, turn) is not turn:
            raise DataError(f"two turns have the dia_id {turn.id!r}")
    questions = (
        _parse_question(entry, f"{sample_id}/{index}", turns)
        for index, entry in enumerate(required(sample, "qa", list))
    )
    return Conversation(sample_id, tuple(turns.values()), tuple(questions))


def _parse_turns(conversation: dict[str, Any]) -> Iterator[Turn]:
    sessions = sorted((int(match[1]), key) for key in conversation if (match := _SESSION_KEY.fullmatch(key)))
    if not sessions:
        raise DataError("'conversation' has no 'session_1', 'session_2', ...")
    for _, session in sessions:
        date = optional_text(conversation, f"{session}_date_time")
        for entry in required(conversation, session, list):
            speaker, text = required(entry, "speaker", str), required(entry, "text", str)
            caption = optional_text(entry, "blip_caption")
            yield Turn(
                id=required(entry, "dia_id", str),
                speaker=speaker,
                text=text,
                session=session,
                date=date,
                at=parse_date(date),
                indexed_text=f"{speaker}: {text}" + (f" [shared image: {caption}]" if caption else ""),
                caption=caption,
            )


def _parse_question(entry: Any, qid: str, turn_ids: Collection[str]) -> Question:
    number = required(entry, "category", str).strip().removesuffix(".0")
    if number not in CATEGORIES:
        raise DataError(f"question {qid} has the category {number!r:.60}, not one of 1 to 5")
    listed = entry.get("evidence") or []
    written = [str(item) for item in (listed if isinstance(listed, list) else [listed])]
    meant = [turn_id for item in written for turn_id in _meant_ids(item, turn_ids)]
    usable = [turn_id for turn_id in meant if turn_id in turn_ids]
    return Question(
        qid=qid,
        text=question_text(entry),
        category=CATEGORIES[number],
        answer=optional_text(entry, "answer") or None,
        evidence=tuple(dict.fromkeys(usable)),
        unanswerable=CATEGORIES[number] == "adversarial",
        repaired_ids=len(set(usable) - set(written)),
        unusable_ids=len(meant) - len(usable),
    )


def _meant_ids(written: str, turn_ids: Collection[str]) -> list[str]:
    """Reads several ids in one string, zero padding and a stray colon: `D8:6; D9:17`, `D30:05`, `D:11:26`."""
    if written in turn_ids:
        return [written]
    return [f"D{int(session)}:{int(turn)}" for session, turn in _TURN_ID.findall(written)] or [written]
