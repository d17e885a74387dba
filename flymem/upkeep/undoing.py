"""Taking a dream back, from the history of the memories that it marked."""

from flymem.errors import NotFoundError
from flymem.memory import Memory, Record
from flymem.upkeep.journal import MARK, ids_of, mark_on
from flymem.upkeep.report import DreamReport, Undone


def undo_dream(memory: Memory, dream: DreamReport | str) -> Undone:
    """Restore what a dream changed, as new versions, and forget what it added. Undo later dreams first."""
    id = dream if isinstance(dream, str) else dream.id
    marked = [record for record in memory.list(where={f"{MARK}.id": id}) if mark_on(record)]
    if not marked and isinstance(dream, str):
        raise NotFoundError(f"no memory in namespace {memory.namespace!r} was last changed by dream {id!r}")
    histories = {record.id: memory.history(record.id) for record in marked}
    untouched = [record for record in marked if _as_left(record, histories[record.id])]
    earlier = [histories[r.id][mark_on(r)["from"] - 1] for r in untouched if mark_on(r)["from"]]
    # Twice, because restoring a text flags what rests on it, which may just have been restored.
    for version in earlier * 2:
        _restore(memory, version)
    removed = _forget_unused(memory, [record.id for record in untouched if not mark_on(record)["from"]])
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


def _forget_unused(memory: Memory, ids: list[str]) -> list[str]:
    """Forgetting a memory would erase what has since been derived from it."""
    cited = {id for record in memory.list(kind=["inference", "plan"]) for id in record.sources}
    unused = [id for id in ids if id not in cited]
    if unused:
        memory.forget(unused)
    return unused
