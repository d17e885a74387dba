"""What every data set is read into."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    """`D<session number>:<turn number>`, unique in its conversation."""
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
        return f"[{label}] {self.speaker}: {self.content}"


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
    """LoCoMo's adversarial questions and LongMemEval's abstention questions."""
    asked_at: datetime | None = None
    repaired_ids: int = 0
    unusable_ids: int = 0


@dataclass(frozen=True, slots=True)
class Conversation:
    """One index's worth of turns, and the questions asked of it."""

    id: str
    turns: tuple[Turn, ...]
    questions: tuple[Question, ...]


@dataclass(frozen=True)
class Dataset:
    """Iterating it reads the file again, one conversation at a time."""

    name: str
    path: Path
    categories: tuple[str, ...]
    read: Callable[[Path], Iterator[Conversation]] = field(repr=False)
    by_session: bool = False
    """Scored as LongMemEval is, by session as well as by turn."""

    def __iter__(self) -> Iterator[Conversation]:
        return self.read(self.path)

    def questions(self) -> list[Question]:
        return [question for conversation in self for question in conversation.questions]
