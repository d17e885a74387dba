"""Which memory took over from which. Each has at most one successor, so they form chains."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence, Set

from flymem.errors import InputError, NotFoundError
from flymem.memory.records import is_live, start_of
from flymem.memory.times import clock
from flymem.store import Reader, Row, Writer


class Chains:
    """Follows `replaced_by` from some rows, reading each memory once. `rows` has all that it reached."""

    def __init__(self, reader: Reader, rows: Iterable[Row]) -> None:
        self.rows, now = {row.id: row for row in rows}, clock()
        reached = list(self.rows.values())
        while wanted := {row.replaced_by for row in reached if row.replaced_by} - self.rows.keys():
            reached = [row for row in reader.by_ids(list(wanted)).values() if is_live(row, now)]
            self.rows |= {row.id: row for row in reached}

    def successor(self, row: Row) -> Row | None:
        return self.rows.get(row.replaced_by or "")

    def onward(self, row: Row, until: float = math.inf, known: Container[str] = ()) -> list[Row]:
        """The row and its successors in turn, up to the one that holds at `until` or the first `known`."""
        chain = {row.id: row}
        while (
            row.id not in known
            and (after := self.successor(row))
            and after.id not in chain
            and start_of(after) <= until
        ):
            row = chain[after.id] = after
        return list(chain.values())

    def holding(self, instant: int, allowed: Container[str]) -> dict[str, Row | None]:
        """For each row, the last of its chain by that instant that is `allowed`."""
        last: dict[str, Row | None] = {}
        for first in self.rows.values():
            found = None
            for row in reversed(self.onward(first, instant, last)):
                found = last[row.id] = last.get(row.id) or found or (row if row.id in allowed else None)
        return last


def linked(row: Row, successor: Row | None) -> Row:
    if successor is None:
        return row._replace(replaced_by=None, replaced=None)
    return row._replace(replaced_by=successor.id, replaced=start_of(successor))


def replace(writer: Writer, new: Row, ids: Sequence[str], inherit_pin: bool) -> tuple[Row, list[Row]]:
    """Make `new` the successor of just these memories. Returns it as it now stands, and the others changed.

    For a memory that was replaced before, `new` takes over from the last of its chain.
    """
    now = clock()
    named = {id: row for id, row in writer.by_ids(ids).items() if is_live(row, now)}
    if missing := [id for id in ids if id not in named]:
        raise NotFoundError(
            f"cannot replace {missing[0]!r}: it is not a memory in namespace {writer.namespace!r}"
        )
    chains = Chains(writer, [*named.values(), new])
    later = {row.id for row in chains.onward(new)}
    if circular := [id for id in ids if id in later]:
        relation = "itself" if circular[0] == new.id else f"{circular[0]!r}, which replaced it"
        raise InputError(f"memory {new.id!r} cannot replace {relation}: that would make a cycle")
    targets = {}
    for first in named.values():
        last = [row for row in chains.onward(first) if row.id not in later][-1]
        if last is not first and start_of(last) > start_of(new):
            raise InputError(
                f"{first.id!r} has been replaced by {last.id!r}, whose `at` is after this memory's. "
                "To put this one between them, store it without `replaces`, then `revise` what each replaces"
            )
        targets[last.id] = last
    replaced = [linked(row, new) for row in targets.values() if row.replaced_by != new.id]
    released = [linked(row, None) for row in writer.replaced_by([new.id]) if row.id not in targets]
    if inherit_pin and any(row.pinned for row in replaced):
        new = new._replace(pinned=1)
    writer.annotate([*replaced, *released, new])
    return new, [*replaced, *released]


def close_gaps(writer: Writer, deleted: Sequence[Row]) -> None:
    """Hand what the deleted rows had replaced to their own successors, or else make it current again."""
    if orphans := writer.replaced_by([row.id for row in deleted]):
        gone, chains = {row.id for row in deleted}, Chains(writer, [*deleted, *orphans])
        heirs = ((after for after in chains.onward(row)[1:] if after.id not in gone) for row in orphans)
        writer.annotate([linked(row, next(heir, None)) for row, heir in zip(orphans, heirs, strict=True)])


def link_dumped(writer: Writer, successors: Mapping[str, str], strangers: Set[str], overwrite: bool) -> None:
    """Make a dump's replacements, where both memories are there and this write added one of them.

    `strangers` are ids that belong to other memories here than in the dump. With `overwrite`, the dump's word
    also counts for memories that were there before.
    """
    rows, changed = writer.by_ids(list({*successors, *successors.values()} - strangers)), []
    for old, new in (
        (rows[id], rows[heir]) for id, heir in successors.items() if id in rows and heir in rows
    ):
        if overwrite or (max(old.key, new.key) >= writer.first_new_key and not old.replaced_by):
            changed.append(linked(old, new))
    writer.annotate(changed)
    chains, sound = Chains(writer, changed), set[str]()
    for first in changed:
        path = chains.onward(first, known=sound)
        if path[-1].id not in sound and chains.successor(path[-1]):
            raise InputError(f"memory {path[-1].id!r} is its own successor: `replaced_by` runs in a cycle")
        sound.update(row.id for row in path)
