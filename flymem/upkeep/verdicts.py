"""From a note and its evidence to a verdict. Nothing here writes."""

from dataclasses import dataclass

from flymem.memory import Record
from flymem.upkeep.evidence import Evidence
from flymem.upkeep.examiner import Bearing, Examiner, names_subject
from flymem.upkeep.quoting import passage

_BACKING = (Bearing.SUPPORTS, Bearing.DOUBTFUL)


@dataclass(frozen=True)
class Verdict:
    """`text` is the correction of a revised note, or the other reading of a disputed one."""

    action: str
    evidence: list[Record]
    text: str | None = None


def verdict_on(note: Record, evidence: Evidence, examiner: Examiner) -> Verdict | None:
    """What the evidence shows beyond much doubt, or else None. Lack of proof is not held against a note."""
    claim = passage(note)
    related = [record for record in evidence.related if names_subject(passage(record, claim), note.text)]
    records = sorted([*evidence.sources, *related], key=Record.chronology)
    bearings = {record: examiner.bearing(passage(record, claim), claim) for record in records}
    # The world changes, so the latest word counts, and none that is older than what the note rests on.
    written = max(map(Record.chronology, evidence.sources or [note]))
    clash = False
    for record in reversed([record for record in records if record.chronology() >= written]):
        backing = [other for other in records if other != record and bearings[other] in _BACKING]
        if _refutes(record, bearings[record], note, evidence, examiner, backed=bool(backing)):
            correction = examiner.correction(record, claim)
            if backing:
                return Verdict("disputed", [record, *backing], correction)
            return Verdict("revised" if correction else "unsupported", [record], correction)
        if bearings[record] is Bearing.SUPPORTS:
            break
        clash |= bearings[record] is Bearing.CONTRADICTS
    if clash:
        return None
    if supporting := [record for record in records if bearings[record] is Bearing.SUPPORTS]:
        return Verdict("confirmed", supporting)
    # A conclusion can follow from its sources together and from none alone.
    if len(evidence.sources) > 1 and examiner.supports(_together(evidence.sources, claim), claim):
        return Verdict("confirmed", evidence.sources)
    if evidence.set_aside and note.status == "confirmed":
        return Verdict("flagged", evidence.set_aside)
    return None


def _refutes(
    record: Record, bearing: Bearing, note: Record, evidence: Evidence, examiner: Examiner, *, backed: bool
) -> bool:
    """Whether the record is strong evidence against the note."""
    claim, cited = passage(note), record.id in note.sources
    replaces_a_source = record in evidence.sources and not cited
    if record.kind != "observation" and not replaces_a_source:
        return False
    if bearing is not Bearing.CONTRADICTS:
        return not cited and examiner.ends(passage(record, claim), claim)
    if not backed and evidence.sources and evidence.complete:
        # Nothing speaks for the note, so it is enough that its sources do not explain the clash away.
        everything = list(dict.fromkeys([*evidence.sources, record]))
        if len(everything) == 1 or examiner.contradicts(_together(everything, claim), claim):
            return True
    return examiner.ends(passage(record, claim), claim)


def _together(records: list[Record], about: str) -> str:
    return " ".join(passage(record, about) for record in records)
