"""Every write of dreaming and learning: reported, skipped in a dry run, and marked for undoing."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Unpack

from flymem.errors import ConflictError
from flymem.memory import Fields, Memory, Record
from flymem.memory.derivation import COPY
from flymem.upkeep.report import Change, Report

MARK = "flymem_dream"


class Journal:
    def __init__(self, memory: Memory, report: Report) -> None:
        self._memory = memory
        self._report = report

    def add(
        self, id: str, action: str, text: str, evidence: Sequence[Record], **fields: Unpack[Fields]
    ) -> None:
        self._check_current(evidence)
        replaced = self._memory.get_many(fields.get("replaces") or ())
        resting = self._resting_on(replaced)
        if not self._report.dry_run:
            fields["metadata"] = {**(fields.get("metadata") or {}), COPY: True, MARK: self._mark(0, 1)}
            fields["expires"] = first_expiry(evidence)
            self._memory.remember(text, id=id, **fields)
        self._report.changes.append(Change(id, action, None, text, ids_of(evidence)))
        self._mark_flagged(resting, ids_of(replaced))

    def revise(
        self, old: Record, action: str, text: str, evidence: Sequence[Record], **fields: Unpack[Fields]
    ) -> None:
        self._check_current(evidence)
        resting = self._resting_on([old] if text != old.text else [])
        if not self._report.dry_run:
            self._write(old, old.version, text, fields)
        self._report.changes.append(Change(old.id, action, old.text, text, ids_of(evidence)))
        self._mark_flagged(resting, (old.id,))

    def _mark_flagged(self, resting: list[Record], causes: tuple[str, ...]) -> None:
        """The store has flagged these, in a version of its own, and the mark lets that be undone too."""
        for record in resting:
            flagged = self._memory.get(record.id)
            if flagged and flagged.version == record.version + 1:
                self._write(record, flagged.version, record.text, {})
            self._report.changes.append(Change(record.id, "flagged", record.text, record.text, causes))

    def _write(self, old: Record, version: int, text: str, fields: Fields) -> None:
        mark = mark_on(old)
        ours = mark.get("id") == self._report.id and mark.get("to") == old.version
        marks = {MARK: self._mark(mark["from"] if ours else old.version, version + 1)}
        fields["metadata"] = old.metadata | marks | ({COPY: True} if text != old.text else {})
        self._memory.revise(old.id, text, if_version=version, **fields)

    def _mark(self, before: int, after: int) -> dict[str, Any]:
        return {"id": self._report.id, "from": before, "to": after}

    def _check_current(self, evidence: Sequence[Record]) -> None:
        texts = {record.id: record.text for record in self._memory.get_many(ids_of(evidence))}
        if any(texts.get(record.id) != record.text for record in evidence):
            raise ConflictError("its evidence changed while the model was reading it")

    def _resting_on(self, sources: list[Record]) -> list[Record]:
        """The inferences and plans that revising or replacing `sources` will flag."""
        if not sources:
            return []
        others, reached, found = self._memory.list(kind=["inference", "plan"]), set(ids_of(sources)), []
        while level := [r for r in others if r.id not in reached and not reached.isdisjoint(r.sources)]:
            reached.update(ids_of(level))
            found += level
        return [record for record in found if record.status != "flagged"]


def mark_on(record: Record) -> dict[str, Any]:
    """The last run to touch the record, and the versions that it took it `from` (0 if new) and `to`."""
    mark = record.metadata.get(MARK)
    return mark if isinstance(mark, dict) and mark.keys() == {"id", "from", "to"} else {}


def ids_of(records: Sequence[Record]) -> tuple[str, ...]:
    return tuple(record.id for record in records)


def own_metadata(record: Record) -> dict[str, Any]:
    """What the user put in the record's metadata, without the marks of upkeep."""
    return {key: value for key, value in record.metadata.items() if not key.startswith("flymem_")}


def first_expiry(records: Sequence[Record]) -> datetime | None:
    return min((record.expires for record in records if record.expires), default=None)


def derived_id(prefix: str, origin: Record) -> str:
    """The same in every dream, so that a dry run names what the real one adds, and none adds it twice."""
    return f"{prefix}-{hashlib.sha256(origin.id.encode()).hexdigest()[:16]}"
