"""From a note and its evidence to a verdict. Nothing here writes."""

from dataclasses import dataclass

from flymem.memory import Record
from flymem.upkeep.evidence import Evidence
from flymem.upkeep.examiner import Bearing, Examiner, names_subject
from flymem.upkeep.quoting import passage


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
    found: dict[Bearing, list[Record]] = {bearing: [] for bearing in Bearing}
    for record in sorted([*evidence.sources, *related], key=Record.chronology):
        found[examiner.bearing(passage(record, claim), claim)].append(record)
    backing = [*found[Bearing.SUPPORTS], *found[Bearing.DOUBTFUL]]
    # The world changes, so only what is no older than all that the note rests on can speak against it.
    last_word = max(map(Record.chronology, [*(evidence.sources or [note]), *found[Bearing.SUPPORTS]]))
    clashing = [record for record in found[Bearing.CONTRADICTS] if record.chronology() >= last_word]
    for record in reversed(clashing):
        if _refutes(record, note, evidence, examiner, backed=bool(backing)):
            correction = examiner.correction(record, claim)
            if backing:
                return Verdict("disputed", [record, *backing], correction)
            return Verdict("revised" if correction else "unsupported", [record], correction)
    if clashing:
        return None
    if found[Bearing.SUPPORTS]:
        return Verdict("confirmed", found[Bearing.SUPPORTS])
    # A conclusion can follow from its sources together and from none alone.
    if len(evidence.sources) > 1 and examiner.supports(_together(evidence.sources, claim), claim):
        return Verdict("confirmed", evidence.sources)
    if evidence.set_aside and note.status == "confirmed":
        return Verdict("flagged", evidence.set_aside)
    return None


def _refutes(record: Record, note: Record, evidence: Evidence, examiner: Examiner, *, backed: bool) -> bool:
    """Whether a contradiction between the record and the note survives a second look."""
    claim = passage(note)
    replaces_a_source = record in evidence.sources and record.id not in note.sources
    if record.kind != "observation" and not replaces_a_source:
        return False
    if not backed and evidence.sources and evidence.complete:
        # Nothing speaks for the note, so it is enough that its sources do not explain the clash away.
        everything = list(dict.fromkeys([*evidence.sources, record]))
        if len(everything) == 1 or examiner.contradicts(_together(everything, claim), claim):
            return True
    return examiner.ends(passage(record, claim), claim)


def _together(records: list[Record], about: str) -> str:
    return " ".join(passage(record, about) for record in records)
