"""Taking back a dream or a run of learning, from the history of the memories that it marked."""

from datetime import UTC, datetime

from flymem.errors import NotFoundError
from flymem.memory import Memory, Record
from flymem.upkeep import facts
from flymem.upkeep.journal import MARK, ids_of, mark_on
from flymem.upkeep.report import DreamReport, LearnReport, Undone

_LONG_AGO = datetime.fromtimestamp(0, UTC)


def undo_dream(memory: Memory, dream: DreamReport | str) -> Undone:
    """Restore what a dream changed, as new versions, and forget what it added. Undo later dreams first."""
    id = dream if isinstance(dream, str) else dream.id
    marked = _marked_by(memory, id)
    if not marked and isinstance(dream, str):
        raise NotFoundError(f"no memory in namespace {memory.namespace!r} was last changed by dream {id!r}")
    return _take_back(memory, marked)


def undo_learning(memory: Memory, run: LearnReport | str) -> Undone:
    """Forget the facts that a run of `learn` wrote, which restores those that they replaced.

    Its turns count as unread again. A fact that was reworded, pinned or cited since is kept.
    """
    id = run if isinstance(run, str) else run.id
    learned = memory.list(where={f"{facts.MARK}.id": id})
    if not learned and isinstance(run, str):
        raise NotFoundError(f"no fact in namespace {memory.namespace!r} was learned by run {id!r}")
    flagged = _take_back(memory, [record for record in _marked_by(memory, id) if mark_on(record)["from"]])
    removed = _forget_unused(memory, [fact for fact in learned if not fact.revised_at])
    if began := {fact.metadata[facts.MARK].get("began") for fact in learned}:
        turns = memory.list(kind="observation")
        read = [turn.id for turn in turns if turn.last_checked and turn.last_checked.isoformat() in began]
        memory.record_use(checked=read, at=_LONG_AGO)
    return Undone(flagged.restored, removed, sorted({*flagged.kept, *ids_of(learned)}.difference(removed)))


def _marked_by(memory: Memory, id: str) -> list[Record]:
    return [record for record in memory.list(where={f"{MARK}.id": id}) if mark_on(record)]


def _take_back(memory: Memory, marked: list[Record]) -> Undone:
    histories = {record.id: memory.history(record.id) for record in marked}
    untouched = [record for record in marked if _as_left(record, histories[record.id])]
    earlier = [histories[r.id][mark_on(r)["from"] - 1] for r in untouched if mark_on(r)["from"]]
    # Twice, because restoring a text flags what rests on it, which may just have been restored.
    for version in earlier * 2:
        _restore(memory, version)
    removed = _forget_unused(memory, [record for record in untouched if not mark_on(record)["from"]])
    restored = list(ids_of(earlier))
    memory.record_use(checked=restored)  # Or the next dream would do it all again.
    return Undone(restored, removed, sorted(set(histories).difference(restored, removed)))


def _as_left(record: Record, history: list[Record]) -> bool:
    """A flag since then is no edit, and nor is a later dream that was undone."""
    left = [version for version in history if version.version == mark_on(record)["to"]]
    names = ("text", "sources", "metadata", "kind", "derived")
    return any(
        record.status in (version.status, "flagged")
        and all(getattr(record, name) == getattr(version, name) for name in names)
        for version in left
    )


def _restore(memory: Memory, version: Record) -> None:
    memory.revise(
        version.id,
        version.text,
        status=version.status,
        sources=ids_of(memory.get_many(version.sources)),
        derived=version.derived,
        metadata=version.metadata,
    )


def _forget_unused(memory: Memory, added: list[Record]) -> list[str]:
    """Forget those that are neither pinned nor cited, since forgetting erases what is derived from them."""
    cited = {id for record in memory.list(kind=["inference", "plan"]) for id in record.sources}
    unused = [record.id for record in added if record.id not in cited and not record.pinned]
    if unused:
        memory.forget(unused)
    return unused
