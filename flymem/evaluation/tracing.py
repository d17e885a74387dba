"""Which of a conversation's turns a retrieved memory comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from flymem.errors import DataError
from flymem.evaluation.contexts import ContextFile, Passage
from flymem.evaluation.datasets import Conversation, Question, Turn

Evidence = Literal["retrieved", "missed", "unknown"]

_LABEL = re.compile(r"\bD\d+:\d+\b")
# Anything shorter, such as "Thanks!", turns up in many turns.
_DISTINCTIVE_CHARACTERS = 20


@dataclass(frozen=True)
class Traced:
    """A memory's text, and the turns that it is known to come from, in the order that it names them."""

    text: str
    turn_ids: tuple[str, ...]


class Tracer:
    """Traces by `dia_id`, failing that by a label such as `D1:3`, failing that by quoted text."""

    def __init__(self, conversation: Conversation) -> None:
        self._turns = {turn.id: turn for turn in conversation.turns}

    @cached_property
    def _quotes(self) -> list[tuple[str, str]]:
        """Longest first."""
        quotes = [(quote, turn.id) for turn in self._turns.values() for quote in _quotes(turn)]
        return sorted(quotes, key=lambda pair: -len(pair[0]))

    @cached_property
    def _wholes(self) -> dict[str, str]:
        """The id of the first turn that each text is the whole of."""
        turns = reversed(self._turns.values())
        return {_plain(text): turn.id for turn in turns for text in (turn.text, turn.indexed_text, turn.line)}

    def trace_context(self, file: ContextFile, qid: str) -> list[Traced]:
        try:
            return [self.trace(passage) for passage in file.contexts[qid].passages]
        except DataError as error:
            raise DataError(f"{file.name}, question {qid}: {error}") from None

    def trace(self, passage: Passage) -> Traced:
        text = self._text_of(passage.turn_ids) if passage.text is None else passage.text
        ids = self._known(passage.turn_ids) or self._known(_LABEL.findall(text)) or self._quoted_in(text)
        return Traced(text, tuple(dict.fromkeys(ids)))

    def _known(self, ids: Sequence[str]) -> list[str]:
        return [id_ for id_ in ids if id_ in self._turns]

    def _quoted_in(self, text: str) -> list[str]:
        """A short turn is not quoted just because a longer one that is starts with its words."""
        plain, spans = _plain(text), dict[str, tuple[int, int]]()
        if plain and plain in self._wholes:
            return [self._wholes[plain]]
        for quote, turn_id in self._quotes:
            if (start := plain.find(quote)) >= 0:
                span = start, start + len(quote)
                if all(other == span or other[1] <= start or span[1] <= other[0] for other in spans.values()):
                    spans.setdefault(turn_id, span)
        return sorted(spans, key=spans.__getitem__)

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
