"""From a note and its evidence to a verdict. Nothing here writes."""

from dataclasses import dataclass

from flymem.memory import Record
from flymem.upkeep.evidence import Evidence
from flymem.upkeep.examiner import Bearing, Examiner
from flymem.upkeep.quoting import passage
from flymem.upkeep.replies import UnusableReplyError


@dataclass(frozen=True)
class Verdict:
    """`text` is the correction of a revised note, or the other reading of a disputed one."""

    action: str
    evidence: list[Record]
    text: str | None = None


def verdict_on(note: Record, evidence: Evidence, examiner: Examiner) -> Verdict | None:
    """None if there is no telling."""
    claim = passage(note)
    found: dict[Bearing, list[Record]] = {bearing: [] for bearing in Bearing}
    for record in evidence.records:
        found[examiner.bearing(passage(record, claim), claim)].append(record)
    supporting, doubtful = found[Bearing.SUPPORTS], found[Bearing.DOUBTFUL]
    if opposing := [record for record in found[Bearing.CONTRADICTS] if record.kind == "observation"]:
        latest = max(opposing, key=Record.chronology)
        correction = examiner.correction(latest, claim)
        if supporting or doubtful:
            return Verdict(
                "disputed", [*opposing, *supporting, *doubtful], correction or passage(latest, claim)
            )
        return Verdict("revised" if correction else "unsupported", opposing, correction)
    if supporting:
        return Verdict("confirmed", supporting)
    if evidence.shaky:
        return Verdict("flagged", evidence.shaky) if note.status == "confirmed" else None
    return _verdict_on_the_whole(claim, evidence, examiner) if evidence.complete and not doubtful else None


def _verdict_on_the_whole(claim: str, evidence: Evidence, examiner: Examiner) -> Verdict | None:
    """A conclusion can follow from its sources together and from none alone."""
    together = " ".join(passage(source, claim) for source in evidence.sources)
    if len(evidence.sources) > 1 and examiner.supports(together, claim):
        return Verdict("confirmed", evidence.sources)
    if together and examiner.seems_true(together, claim):
        return None
    # Small models miss a link in one observation that they find when the later ones stand beside it.
    everything = " ".join(passage(record, claim) for record in evidence.records)
    if evidence.related and len(evidence.records) > 1 and examiner.seems_to_entail(everything, claim):
        return None
    # A model that denies everything would otherwise mark every note.
    if not examiner.seems_to_entail(claim, claim):
        raise UnusableReplyError("the model denies that the note follows from itself")
    return Verdict("unsupported", evidence.records)
