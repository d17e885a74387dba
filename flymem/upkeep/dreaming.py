"""A dream: recheck inferences in order of need, then keep the summaries, until the budget is spent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from flymem.errors import ConflictError, ExpiredError, LimitError, ModelError, NotFoundError
from flymem.llm import Model, load_model
from flymem.memory import Memory, Progress, Record
from flymem.memory.validation import checked_count, checked_flag
from flymem.text.pieces import WHOLE_BYTES
from flymem.upkeep import summaries as summarising
from flymem.upkeep.evidence import evidence_for, priority
from flymem.upkeep.examiner import Examiner, NoMoreCallsError
from flymem.upkeep.journal import Journal, derived_id, first_expiry, ids_of
from flymem.upkeep.replies import UnusableReplyError
from flymem.upkeep.report import DreamReport, Failure
from flymem.upkeep.verdicts import Verdict, verdict_on

DISPUTES = "flymem_disputes"
MAX_NOTE_BYTES = WHOLE_BYTES


def dream(
    memory: Memory,
    model: str | Model,
    budget: int = 200,
    *,
    dry_run: bool = False,
    summaries: bool = True,
    recheck: bool = False,
    progress: Progress | None = None,
) -> DreamReport:
    """Check this namespace's inferences with at most `budget` model calls. Observations are only read.

    A note is passed over if neither it nor its evidence has changed since its last check, unless `recheck`.
    """
    for name, flag in {"dry_run": dry_run, "summaries": summaries, "recheck": recheck}.items():
        checked_flag(flag, name)
    checked_count(budget, "budget")
    examiner = Examiner(load_model(model, local_max_tokens=64), budget, progress)
    report = DreamReport(os.urandom(4).hex(), dry_run)
    work = _Dream(memory, examiner, report)
    try:
        work.check_notes(recheck)
        if summaries:
            work.keep_summaries()
    except NoMoreCallsError:
        work.set_aside_unanswered()
    report.calls = examiner.calls
    return report


class _Dream:
    def __init__(self, memory: Memory, examiner: Examiner, report: DreamReport) -> None:
        self._memory = memory
        self._examiner = examiner
        self._report = report
        self._journal = Journal(memory, report)
        self._began = datetime.now(UTC)
        self._unanswered: list[str] = []

    def check_notes(self, recheck: bool) -> None:
        self._memory.save_uses()
        notes = [
            note for note in self._memory.list(kind="inference") if summarising.MARK not in note.metadata
        ]
        self._report.waiting = len(notes)
        for queued in sorted(notes, key=priority, reverse=True):
            # Read again, because correcting an earlier note can have flagged this one.
            if (note := self._memory.get(queued.id)) and note.kind == "inference":
                with self._leaving_alone_on_failure(note.id):
                    self._check(note, recheck)
            self._report.waiting -= 1

    def keep_summaries(self) -> None:
        for topic in summarising.topics_to_summarise(self._memory):
            if topic.members:
                with self._leaving_alone_on_failure(topic.id):
                    summarising.summarise(topic, self._examiner, self._journal)

    def set_aside_unanswered(self) -> None:
        """Count as checked the notes with unusable replies, or they would use up the next budget too.

        Only for a dream that ran out of calls: otherwise they cost others nothing, and a better model
        should get them.
        """
        if self._unanswered and not self._report.dry_run:
            self._memory.record_use(checked=self._unanswered, at=self._began)

    def _check(self, note: Record, recheck: bool) -> None:
        if len(note.text.encode()) > MAX_NOTE_BYTES:
            raise LimitError(f"a note of more than {MAX_NOTE_BYTES} bytes is too long to judge as one claim")
        evidence = evidence_for(self._memory, note)
        if not recheck and not evidence.is_news_to(note):
            return
        try:
            verdict = verdict_on(note, evidence, self._examiner)
        except UnusableReplyError:
            self._unanswered.append(note.id)
            raise
        if verdict:
            self._apply(note, verdict)
            self._report.checked += 1
        if not self._report.dry_run:
            self._memory.record_use(checked=[note.id])

    def _apply(self, note: Record, verdict: Verdict) -> None:
        action, evidence = verdict.action, verdict.evidence
        ends = first_expiry(evidence)
        if action == "revised" and ends and (note.expires is None or ends < note.expires):
            # A correction goes with its evidence, so it must not take the place of a note that is to last.
            action = "disputed"
        if action == "revised" and verdict.text:
            # The text now comes from the evidence, so forgetting the evidence has to erase it.
            self._journal.revise(
                note,
                action,
                verdict.text,
                evidence,
                status="confirmed",
                sources=ids_of(evidence),
                derived=True,
            )
            return
        if note.status != action:
            self._journal.revise(note, action, note.text, evidence, status=action)
        if verdict.text and DISPUTES not in note.metadata:
            self._add_other_reading(note, verdict.text, evidence)

    def _add_other_reading(self, note: Record, text: str, evidence: list[Record]) -> None:
        if (id := derived_id("reading", note)) not in self._memory:
            own = {key: value for key, value in note.metadata.items() if not key.startswith("flymem_")}
            self._journal.add(
                id,
                "disputed",
                text,
                evidence,
                kind="inference",
                status="disputed",
                derived=True,
                sources=[*ids_of(evidence), note.id],
                at=max(evidence, key=Record.chronology).at,
                importance=note.importance,
                metadata=own | {DISPUTES: note.id},
            )
            if not self._report.dry_run:
                self._memory.record_use(checked=[id])

    @contextmanager
    def _leaving_alone_on_failure(self, id: str) -> Iterator[None]:
        try:
            yield
        except (ModelError, LimitError, ConflictError, ExpiredError, NotFoundError) as error:
            self._report.failures.append(Failure(id, str(error)))
