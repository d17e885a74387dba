"""What dreaming and learning, and undoing them, tell their caller."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Change:
    """`action` is confirmed, revised, unsupported, disputed, flagged, summarised, learned or replaced.

    `before` is None for a memory that was added. `evidence` holds the ids that decided it.
    """

    id: str
    action: str
    before: str | None
    after: str
    evidence: tuple[str, ...]


@dataclass(frozen=True)
class Failure:
    """A note, summary or turn that was left as it was."""

    id: str
    reason: str


@dataclass
class Report:
    """`waiting` counts the notes or turns that were not reached.

    `distrust` says which known case the model got wrong, if any. That makes the run a dry one.
    """

    id: str
    dry_run: bool
    distrust: str | None = None
    calls: int = 0
    waiting: int = 0
    changes: list[Change] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


@dataclass
class DreamReport(Report):
    """`checked` counts the notes that were set against their evidence."""

    checked: int = 0


@dataclass
class LearnReport(Report):
    """`read` counts turns, and `known` the facts skipped as no news. `dropped` holds those not borne out."""

    read: int = 0
    known: int = 0
    dropped: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Undone:
    """Ids. Those `kept` were edited or built on since, and undoing would have lost that."""

    restored: list[str]
    removed: list[str]
    kept: list[str]
