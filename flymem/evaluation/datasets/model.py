"""What every data set is read into."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

OVERALL = "overall"
"""What reports call all categories together."""

Format = Literal["locomo", "longmemeval", "flymem"]


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    """Unique in its conversation."""
    speaker: str
    text: str
    session: str
    date: str
    """As the file writes it."""
    at: datetime | None
    indexed_text: str
    """What the data set's protocol gives a retriever."""
    caption: str = ""

    @property
    def content(self) -> str:
        """What was said and shown, without who said it or when."""
        return self.text + (f" [shared an image: {self.caption}]" if self.caption else "")

    @property
    def line(self) -> str:
        """The turn as exported contexts show it to a model."""
        label = f"{self.id} | {self.date}" if self.date else self.id
        return f"[{label}] {self.speaker}: {self.content}" if self.speaker else f"[{label}] {self.content}"

    def as_memory(self) -> dict[str, Any]:
        """The turn as an item for `Memory.remember_many`."""
        return {
            "id": self.id,
            "text": self.content,
            "speaker": self.speaker or None,
            "session": self.session or None,
            "at": self.at,
        }


@dataclass(frozen=True, slots=True)
class Question:
    qid: str
    text: str
    category: str
    answer: str | None
    evidence: tuple[str, ...]
    """Ids of turns that the conversation holds."""
    evidence_sessions: tuple[str, ...] = ()
    unanswerable: bool = False
    """LoCoMo's adversarial questions, LongMemEval's abstention questions, and the kind `none`."""
    asked_at: datetime | None = None
    repaired_ids: int = 0
    unusable_ids: int = 0
    any_evidence: bool = False
    """One of the evidence is enough."""
    stale: tuple[str, ...] = ()
    """Ids of turns whose answer is out of date."""
    visible: int | None = None
    """How many turns, from the first, exist when it is asked. None for all."""


class Stage(NamedTuple):
    """The questions that are asked once the turns from `start` up to `stop` have been added."""

    start: int
    stop: int
    rows: list[int]
    """Positions among the conversation's questions."""
    latest: datetime | None
    """The latest time among all turns so far, which is `now` to a question that has no time."""


@dataclass(frozen=True, slots=True)
class Conversation:
    """One index's worth of turns, and the questions asked of it."""

    id: str
    turns: tuple[Turn, ...]
    questions: tuple[Question, ...]

    def positions(self) -> dict[str, int]:
        return {turn.id: position for position, turn in enumerate(self.turns)}

    def fingerprints(self) -> Iterator[str]:
        """A short hash for each question, by which the conversation is known again in any file."""
        for question in self.questions:
            yield hashlib.sha256(f"{self.id}\n{question.text}".encode(errors="replace")).hexdigest()[:12]

    def stages(self) -> Iterator[Stage]:
        """The questions grouped by how many turns they see, fewest first, so that one index can grow."""
        rows = defaultdict(list)
        for row, question in enumerate(self.questions):
            rows[len(self.turns) if question.visible is None else question.visible].append(row)
        start, latest = 0, None
        for stop in sorted(rows):
            times: list[datetime | None] = [latest, *(turn.at for turn in self.turns[start:stop])]
            latest = max(filter(None, times), default=None)
            yield Stage(start, stop, rows[stop], latest)
            start = stop


@dataclass(frozen=True)
class Dataset:
    """Iterating it reads the file again, one conversation at a time."""

    name: str
    path: Path
    categories: tuple[str, ...]
    read: Callable[[Path], Iterator[Conversation]] = field(repr=False)
    format: Format
    """Decides the metrics."""

    @property
    def by_session(self) -> bool:
        """Scored as LongMemEval is, by ranking sessions as well as turns."""
        return self.format == "longmemeval"

    @cached_property
    def sha256(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def __iter__(self) -> Iterator[Conversation]:
        return self.read(self.path)

    def questions(self) -> list[Question]:
        return [question for conversation in self for question in conversation.questions]
