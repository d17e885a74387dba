"""The rules of history and of sources, applied to one namespace inside a transaction."""

from collections.abc import Callable, Iterable, Sequence

from flymem.errors import InputError, NotFoundError
from flymem.index.facts import encoded
from flymem.memory import replacements
from flymem.memory.derivation import erase_derived, is_copy
from flymem.memory.drafts import Draft
from flymem.memory.records import Record, is_live
from flymem.memory.replacements import linked
from flymem.memory.times import clock
from flymem.store import Reader, Row, Writer, metadata_of, sources_of

ADDED, REVISED, UNCHANGED = range(3)

# What to do with an id that exists: "keep", "revise", or keep it and show it to a function.
Existing = str | Callable[[Record], object]

_COMPARED = ("text", "speaker", "session", "instant", "utc_offset", "kind", "importance", "sources", "status")
_KEPT = (
    *("key", "created", "updated", "version", "revised"),
    *("uses", "last_used", "last_checked", "replaced_by", "replaced"),
)


class StaleCodesError(Exception):
    """Another writer came between embedding and writing. The transaction is rolled back and tried again."""


def live_rows(reader: Reader, ids: Sequence[str]) -> dict[str, Row]:
    now = clock()
    return {id: row for id, row in reader.by_ids(ids).items() if is_live(row, now)}


def required_row(reader: Reader, id: str) -> Row:
    if (row := live_rows(reader, [id]).get(id)) is None:
        raise NotFoundError(f"no memory has the id {id!r} in namespace {reader.namespace!r}")
    return row


def has_codes_for(old: Row | None, text: str) -> bool:
    return old is not None and old.codes is not None and old.text == text


def put(writer: Writer, drafts: Sequence[Draft], existing: Existing) -> list[tuple[Row, int]]:
    """Add or revise each in turn. Returns the rows as they now stand, and what happened to each."""
    known = _claim_ids(writer, [draft.row.id for draft in drafts if draft.named])
    pending: list[Row] = []
    results = []
    for draft in drafts:
        old = known.get(draft.row.id)
        if old is None and not is_live(draft.row, draft.made):
            results.append((draft.row, UNCHANGED))
            continue
        if old is None:
            row, outcome = _placed(writer, draft, pending), ADDED
        elif existing != "revise":
            if callable(existing):
                existing(Record(writer.namespace, old))
            row, outcome = old, UNCHANGED
        else:
            _flush(writer, pending)
            row, *flagged = revise(writer, old, _replacement(old, draft), draft.codes)
            known |= {other.id: other for other in flagged}
            outcome = REVISED if row.version > old.version else UNCHANGED
        if draft.replaces is not None and (old is None or existing == "revise"):
            _flush(writer, pending)
            row, *touched = replace(writer, row, draft.replaces, inherit_pin=not draft.pin_given)
            known |= {other.id: other for other in touched}
        if draft.named:
            known[row.id] = row
        results.append((row, outcome))
    _flush(writer, pending)
    return results


def revise(writer: Writer, old: Row, new: Row, codes: bytes) -> list[Row]:
    """Returns the row as it now stands, and after it the others that changed."""
    if new.codes is not None:
        new = new._replace(codes=old.codes if has_codes_for(old, new.text) else _required(codes))
    if not _differs(old, new):
        row = old._replace(expires=new.expires, pinned=new.pinned)
        if row != old:
            writer.annotate([row])
        return [row]
    if new.sources != old.sources:
        _check_sources(writer, new, known=sources_of(old))
        writer.cite(new.key, sources_of(new))
    row = _next_version(writer, old, new)
    redated = (
        [linked(earlier, row) for earlier in writer.replaced_by([row.id])]
        if row.instant != old.instant
        else []
    )
    writer.annotate(redated)
    return [row, *redated, *(_flag_dependants(writer, [row.id]) if new.text != old.text else ())]


def replace(writer: Writer, new: Row, ids: Sequence[str], *, inherit_pin: bool) -> list[Row]:
    """Have a stored row take over from these memories. Returns it, and then the other rows that changed."""
    new, others = replacements.replace(writer, new, ids, inherit_pin)
    replaced = [row.id for row in others if row.replaced_by]
    return [new, *others, *_flag_dependants(writer, replaced, spared=[new.id])]


def forget(writer: Writer, rows: Sequence[Row], absent_ids: Sequence[str] = ()) -> int:
    """Delete rows and all that was derived from them, or from `absent_ids`, which may have expired."""
    ids = [*(row.id for row in rows), *absent_ids]
    doomed = [*rows, *erase_derived(writer, ids, lambda version: bool(version.derived))]
    writer.delete([row.key for row in rows])
    replacements.close_gaps(writer, doomed)
    _flag_dependants(writer, [row.id for row in doomed])
    now = clock()
    return sum(is_live(row, now) for row in doomed)


def expire(writer: Writer, rows: Iterable[Row], now: int) -> None:
    """Delete those of `rows` that have expired, and the copies that upkeep made of their text."""
    expired = [row for row in rows if not is_live(row, now)]
    writer.delete([row.key for row in expired])
    replacements.close_gaps(writer, expired + erase_derived(writer, [row.id for row in expired], is_copy))


def _claim_ids(writer: Writer, ids: Sequence[str]) -> dict[str, Row]:
    """The live rows with these ids. An expired one is deleted, so that its history is not inherited."""
    now, rows = clock(), writer.by_ids(ids)
    if all(is_live(row, now) for row in rows.values()):
        return rows
    expire(writer, rows.values(), now)
    return writer.by_ids(ids)


def _placed(writer: Writer, draft: Draft, pending: list[Row]) -> Row:
    codes = None if draft.row.codes is None else _required(draft.codes)
    row = draft.row._replace(key=writer.new_key(), codes=codes)
    if draft.history:
        writer.archive([old._replace(key=row.key, id=row.id) for old in draft.history])
    # A dump can cite memories that have since expired.
    if row.sources and draft.history is None:
        _flush(writer, pending)
        _check_sources(writer, row)
    if row.sources or draft.history:
        writer.cite(row.key, {id for version in (row, *(draft.history or ())) for id in sources_of(version)})
    pending.append(row)
    return row


def _flush(writer: Writer, pending: list[Row]) -> None:
    writer.insert(pending)
    pending.clear()


def _required(codes: bytes) -> bytes:
    if not codes:
        raise StaleCodesError
    return codes


def _replacement(old: Row, draft: Draft) -> Row:
    """The same text said again without a time keeps its time, or nothing could ever be unchanged."""
    kept: tuple[str, ...] = (
        _KEPT if draft.dated or draft.row.text != old.text else (*_KEPT, "instant", "utc_offset")
    )
    kept += () if draft.pin_given else ("pinned",)
    return draft.row._replace(**{name: getattr(old, name) for name in kept})


def _differs(old: Row, new: Row) -> bool:
    if any(getattr(old, name) != getattr(new, name) for name in (*_COMPARED, "derived", "codes")):
        return True
    return old.metadata != new.metadata and encoded(metadata_of(old)) != encoded(metadata_of(new))


def _next_version(writer: Writer, old: Row, new: Row) -> Row:
    now = clock()
    row = new._replace(
        version=old.version + 1, updated=now, revised=old.revised if new.text == old.text else now
    )
    writer.archive([old])
    writer.update([row])
    return row


def _check_sources(writer: Writer, row: Row, known: Iterable[str] = ()) -> None:
    added = set(sources_of(row)).difference(known)
    if row.id in added:
        raise InputError(f"memory {row.id!r} cannot be its own source")
    if missing := added.difference(live_rows(writer, list(added))):
        raise NotFoundError(f"source {min(missing)!r} is not a memory in namespace {writer.namespace!r}")


def _flag_dependants(writer: Writer, ids: Sequence[str], spared: Sequence[str] = ()) -> list[Row]:
    """Flag the rows that rest on these ids, then those that rest on them, and so on."""
    seen, resting = set(ids), []
    while ids:
        rows = [r for r in writer.citing(ids) if r.id not in seen and not seen.isdisjoint(sources_of(r))]
        rows = [row for row in rows if row.id not in spared]
        ids = [row.id for row in rows]
        seen.update(ids)
        resting += rows
    unflagged = [row for row in resting if row.status != "flagged"]
    return [_next_version(writer, row, row._replace(status="flagged")) for row in unflagged]
