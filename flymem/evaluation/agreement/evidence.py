"""Which of a conversation's turns a retrieved memory comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from flymem.errors import DataError
from flymem.evaluation.agreement.contexts import Passage
from flymem.evaluation.datasets import Conversation, Question, Turn

Evidence = Literal["retrieved", "missed", "unknown"]

_LABEL = re.compile(r"\bD\d+:\d+\b")
# Anything shorter, such as "Thanks!", turns up in many turns.
_DISTINCTIVE_CHARACTERS = 20


@dataclass(frozen=True)
class Traced:
    """A memory's text, and the turns that it is known to come from."""

    text: str
    turn_ids: frozenset[str]


class Tracer:
    """Traces by `dia_id`, failing that by a label such as `D1:3`, failing that by quoted text."""

    def __init__(self, conversation: Conversation) -> None:
        self._turns = {turn.id: turn for turn in conversation.turns}
        self._quotes = [(quote, turn.id) for turn in conversation.turns for quote in _quotes(turn)]

    def trace(self, passage: Passage) -> Traced:
        text = self._text_of(passage.turn_ids) if passage.text is None else passage.text
        known = self._turns.keys()
        ids = known & passage.turn_ids or known & _LABEL.findall(text) or self._quoted_in(text)
        return Traced(text, frozenset(ids))

    def _quoted_in(self, text: str) -> set[str]:
        plain = _plain(text)
        return {turn_id for quote, turn_id in self._quotes if quote in plain}

    def _text_of(self, turn_ids: Sequence[str]) -> str:
        if unknown := [turn_id for turn_id in turn_ids if turn_id not in self._turns]:
            raise DataError(f"a memory has no text, and its conversation has no turn {unknown[0]!r:.40}")
        return "\n".join(self._turns[turn_id].line for turn_id in turn_ids)


def evidence_status(question: Question, memories: Sequence[Traced]) -> Evidence:
    """Memories that trace to no turn, such as summaries, may or may not hold the evidence."""
    found = {turn_id for memory in memories for turn_id in memory.turn_ids}
    untraceable = not found and any(memory.text.strip() for memory in memories)
    if not question.evidence or untraceable:
        return "unknown"
    enough = any if question.any_evidence else all
    return "retrieved" if enough(turn_id in found for turn_id in question.evidence) else "missed"


def _quotes(turn: Turn) -> list[str]:
    lines = [_plain(line) for line in turn.text.split("\n")]
    distinctive = [line for line in lines if len(line) >= _DISTINCTIVE_CHARACTERS]
    return distinctive or [_plain(f"{turn.speaker}: {turn.text or turn.content}")]


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
