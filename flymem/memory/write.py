"""Writing: embed first with no lock held, then commit, and start over if the codes went stale meanwhile."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, TypeVar

from flymem.errors import ConflictError
from flymem.memory import rules
from flymem.memory.drafts import Draft, check_text
from flymem.memory.engine import Engine
from flymem.memory.options import Progress
from flymem.memory.records import Ingested, Record
from flymem.memory.replacements import link_dumped
from flymem.memory.rules import Existing, StaleCodesError
from flymem.memory.validation import checked_count, checked_function
from flymem.store import Reader, Row, Spool, Transaction

T = TypeVar("T")

_BATCH_ITEMS = 1024
_BATCH_CHARS = 2_000_000
_beside_row = attrgetter(*(field.name for field in fields(Draft) if field.name not in ("namespace", "row")))


@dataclass
class _Batch:
    drafts: dict[str, list[Draft]]  # by namespace
    epoch: int | None = None  # of the codes in the drafts, if they have any

    def indexed(self) -> list[Draft]:
        return [draft for drafts in self.drafts.values() for draft in drafts if draft.row.codes is not None]

    def __reduce__(self) -> tuple[Any, ...]:
        """As plain tuples, which go to the spool and back three times as fast."""
        plain = {
            name: [(tuple(d.row), _beside_row(d)) for d in drafts] for name, drafts in self.drafts.items()
        }
        return _unspooled, (plain, self.epoch)


def _unspooled(plain: Mapping[str, list[tuple[Any, Any]]], epoch: int | None) -> _Batch:
    drafts = {
        name: [Draft(name, Row._make(row), *rest) for row, rest in held] for name, held in plain.items()
    }
    return _Batch(drafts, epoch)


def remember(
    engine: Engine, namespace: str, drafts: Iterable[Draft], progress: Progress | None
) -> list[Record]:
    def apply(transaction: Transaction, batches: Iterable[_Batch]) -> list[Record]:
        return [Record(namespace, row) for row, _ in _put(transaction, batches, "revise")]

    return _save(engine, list(drafts), False, progress, list, apply)


def ingest(
    engine: Engine, drafts: Iterable[Draft], existing: Existing, progress: Progress | None
) -> Ingested:
    def apply(transaction: Transaction, batches: Iterable[_Batch]) -> Ingested:
        counts = [0, 0, 0]
        for _, outcome in _put(transaction, batches, existing):
            counts[outcome] += 1
        return Ingested(*counts)

    return _save(engine, drafts, existing != "revise", progress, Spool, apply)


def revise(
    engine: Engine, namespace: str, id: str, changes: Mapping[str, Any], if_version: int | None
) -> Record:
    changes = dict(changes)
    replaces = changes.pop("replaces", None)
    while True:
        old, new = _revision(engine.store.reader(namespace), id, changes, if_version)
        text, codes, epoch = new.text, b"", None
        if new.codes is not None and not rules.has_codes_for(old, text):
            coding = engine.coder.latest()
            [codes], epoch = coding.encode([text]), coding.epoch
        with suppress(StaleCodesError), engine.write(namespace) as transaction:
            _check_epoch(transaction, epoch)
            writer = transaction.writer(namespace)
            old, new = _revision(writer, id, changes, if_version)
            row = rules.revise(writer, old, new, codes if new.text == text else b"")[0]
            if replaces is not None:
                row = rules.replace(writer, row, replaces, inherit_pin="pinned" not in changes)[0]
            return Record(namespace, row)


def _revision(reader: Reader, id: str, changes: Mapping[str, Any], if_version: int | None) -> tuple[Row, Row]:
    old = rules.required_row(reader, id)
    if if_version is not None and old.version != checked_count(if_version, "if_version"):
        raise ConflictError(f"memory {id!r} is at version {old.version}, not {if_version}: read it again")
    # A verdict on the old text says nothing about the new one.
    base = old if changes.get("text", old.text) == old.text else old._replace(status="none")
    new = base._replace(**changes)
    check_text(new)
    return old, new


def _save(
    engine: Engine,
    drafts: Iterable[Draft],
    keep: bool,
    progress: Progress | None,
    hold: Callable[[Iterable[_Batch]], Iterable[_Batch]],
    apply: Callable[[Transaction, Iterable[_Batch]], T],
) -> T:
    progress = checked_function(progress, "progress")
    namespaces: set[str] = set()
    retrying = False

    def embedded(batches: Iterable[_Batch]) -> Iterator[_Batch]:
        for batch in batches:
            _embed(engine, batch, batch.indexed() if retrying else _lacking_codes(engine, batch, keep))
            namespaces.update(batch.drafts)
            if progress and not retrying:
                progress(sum(map(len, batch.drafts.values())))
            yield batch

    batches: Iterable[_Batch] = _batched(drafts)
    while True:
        batches = hold(embedded(batches))
        with suppress(StaleCodesError), engine.write(*namespaces) as transaction:
            return apply(transaction, batches)
        retrying = True
        engine.coder.latest()


def _batched(drafts: Iterable[Draft]) -> Iterator[_Batch]:
    batch, items, chars = _Batch(defaultdict(list)), 0, 0
    for draft in drafts:
        batch.drafts[draft.namespace].append(draft)
        items += 1
        chars += len(draft.row.text) + len(draft.row.metadata or "")
        if items >= _BATCH_ITEMS or chars >= _BATCH_CHARS:
            yield batch
            batch, items, chars = _Batch(defaultdict(list)), 0, 0
    if items:
        yield batch


def _embed(engine: Engine, batch: _Batch, drafts: list[Draft]) -> None:
    """Codes that an earlier try made are kept, unless the store has been reindexed since."""
    if drafts:
        coding = engine.coder.current()
        if batch.epoch == coding.epoch:
            drafts = [draft for draft in drafts if not draft.codes]
        batch.epoch = coding.epoch
        for draft, codes in zip(drafts, coding.encode([draft.row.text for draft in drafts]), strict=True):
            draft.codes = codes


def _lacking_codes(engine: Engine, batch: _Batch, keep: bool) -> list[Draft]:
    """What exists is not embedded again: it is left alone, or lends its codes if the text is the same."""
    stored = {
        namespace: rules.live_rows(engine.store.reader(namespace), [d.row.id for d in drafts if d.named])
        for namespace, drafts in batch.drafts.items()
    }
    return [
        draft
        for draft in batch.indexed()
        if (old := stored[draft.namespace].get(draft.row.id)) is None
        or not (keep or rules.has_codes_for(old, draft.row.text))
    ]


def _put(
    transaction: Transaction, batches: Iterable[_Batch], existing: Existing
) -> Iterator[tuple[Row, int]]:
    successors: dict[str, dict[str, str]] = defaultdict(dict)
    strangers: dict[str, set[str]] = defaultdict(set)
    for batch in batches:
        _check_epoch(transaction, batch.epoch)
        for namespace, drafts in batch.drafts.items():
            results = rules.put(transaction.writer(namespace), drafts, existing)
            for draft, (row, _) in zip(drafts, results, strict=True):
                if draft.successor:
                    successors[namespace][row.id] = draft.successor
                if draft.row.text != row.text and draft.row.created != row.created:
                    strangers[namespace].add(row.id)
            yield from results
    for namespace, links in successors.items():
        link_dumped(transaction.writer(namespace), links, strangers[namespace], existing == "revise")


def _check_epoch(transaction: Transaction, epoch: int | None) -> None:
    if epoch is not None and epoch != transaction.epoch():
        raise StaleCodesError
