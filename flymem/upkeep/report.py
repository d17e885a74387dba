"""What a dream, and undoing one, tell their caller."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Change:
    """`action` is confirmed, revised, unsupported, disputed, flagged or summarised.

    `before` is None for a memory that the dream added. `evidence` holds the ids that decided it.
    """

    id: str
    action: str
    before: str | None
    after: str
    evidence: tuple[str, ...]


@dataclass(frozen=True)
class Failure:
    """A note or summary that was left as it was."""

    id: str
    reason: str


@dataclass
class DreamReport:
    """`checked` counts the notes that got a verdict, and `waiting` those that the dream did not reach."""

    id: str
    dry_run: bool
    calls: int = 0
    checked: int = 0
    waiting: int = 0
    changes: list[Change] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


@dataclass(frozen=True)
class Undone:
    """Ids. Those `kept` were edited or built on after the dream, and undoing would have lost that."""

    restored: list[str]
    removed: list[str]
    kept: list[str]
