"""A dream: recheck inferences in order of need, then keep the summaries, until the budget is spent."""

from flymem.errors import LimitError
from flymem.llm import Checker, Model, UnusableReplyError
from flymem.memory import Memory, Progress, Record
from flymem.memory.validation import checked_flag
from flymem.text.pieces import WHOLE_BYTES
from flymem.upkeep import summaries as summarising
from flymem.upkeep.evidence import Evidence, evidence_for, priority
from flymem.upkeep.journal import derived_id, first_expiry, ids_of, own_metadata
from flymem.upkeep.report import DreamReport, Failure
from flymem.upkeep.run import Run
from flymem.upkeep.verdicts import Verdict, verdict_on

DISPUTES = "flymem_disputes"
MAX_NOTE_BYTES = WHOLE_BYTES


def dream(
    memory: Memory,
    model: str | Model | None = None,
    budget: int = 200,
    *,
    checker: str | Checker | None = None,
    dry_run: bool = False,
    summaries: bool = True,
    recheck: bool = False,
    progress: Progress | None = None,
) -> DreamReport:
    """Check this namespace's inferences with at most `budget` model calls. Observations are only read.

    `checker`, an entailment model, judges the evidence, and `model` rewords notes and writes summaries.
    Either is enough. A note is passed over if neither it nor its evidence has changed since its last check,
    unless `recheck`.
    """
    checked_flag(summaries, "summaries")
    checked_flag(recheck, "recheck")
    with _Dream(memory, DreamReport, model, checker, budget, dry_run, progress) as run:
        run.check_notes(recheck)
        if summaries and run.examiner.can_write:
            run.keep_summaries()
    return run.report


class _Dream(Run[DreamReport]):
    local_max_tokens = 64

    def check_notes(self, recheck: bool) -> None:
        self.memory.save_uses()
        notes = list(filter(_is_note, self.memory.list(kind="inference")))
        self.report.waiting = len(notes)
        for queued in sorted(notes, key=priority, reverse=True):
            # Read again, because correcting an earlier note can have flagged this one.
            if (note := self.memory.get(queued.id)) and _is_note(note):
                evidence = evidence_for(self.memory, note)
                if recheck or evidence.is_news_to(note):
                    with self.leaving_alone_on_failure(note.id):
                        self._check(note, evidence)
            self.report.waiting -= 1

    def keep_summaries(self) -> None:
        for topic in summarising.topics_to_summarise(self.memory):
            if topic.members:
                with self.leaving_alone_on_failure(topic.id):
                    self.test_the_judge()
                    summarising.summarise(topic, self.examiner, self.journal)

    def _check(self, note: Record, evidence: Evidence) -> None:
        self.test_the_judge()
        try:
            if len(note.text.encode()) > MAX_NOTE_BYTES:
                raise LimitError(f"a note of over {MAX_NOTE_BYTES} bytes is too long to judge as one claim")
            verdict = verdict_on(note, evidence, self.examiner)
        except (UnusableReplyError, LimitError):
            self.mark_checked([note.id])  # Asking again would get the same, and cost every later dream.
            raise
        if verdict and not note.pinned:
            self._apply(note, verdict)
        elif verdict and verdict.action != "confirmed":
            reason = (
                f"it is pinned, or else {', '.join(ids_of(verdict.evidence))} would make it {verdict.action}"
            )
            self.report.failures.append(Failure(note.id, reason))
        self.report.checked += 1
        self.mark_checked([note.id])

    def _apply(self, note: Record, verdict: Verdict) -> None:
        action, evidence = verdict.action, verdict.evidence
        ends = first_expiry(evidence)
        if action == "revised" and ends and (note.expires is None or ends < note.expires):
            # A correction goes with its evidence, so it must not take the place of a note that is to last.
            action = "disputed"
        if action == "revised" and verdict.text:
            # The text now comes from the evidence, so forgetting the evidence has to erase it.
            self.journal.revise(
                note,
                action,
                verdict.text,
                evidence,
                status="confirmed",
                sources=ids_of(evidence),
                derived=True,
            )
            return
        if action == "confirmed" and DISPUTES in note.metadata and note.status == "disputed":
            return  # That its own source bears out the other reading does not settle the dispute.
        if note.status != action:
            self.journal.revise(note, action, note.text, evidence, status=action)
        if verdict.text and DISPUTES not in note.metadata:
            self._add_other_reading(note, verdict.text, evidence)

    def _add_other_reading(self, note: Record, text: str, evidence: list[Record]) -> None:
        if (id := derived_id("reading", note)) not in self.memory:
            self.journal.add(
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
                metadata=own_metadata(note) | {DISPUTES: note.id},
            )
            self.mark_checked([id])


def _is_note(record: Record) -> bool:
    """Whether it is an inference to check. A replaced one is history, and summaries have their own upkeep."""
    return record.kind == "inference" and not record.replaced_by and summarising.MARK not in record.metadata
