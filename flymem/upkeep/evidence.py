"""What a note is checked against, and which notes come first."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from flymem.memory import Memory, Record
from flymem.memory.limits import MAX_QUERY_CHARS

MAX_SOURCES_READ = 6
RELATED = 2

_LEAST_SIMILARITY = 0.4
_CANDIDATES = 20
_IN_DOUBT = ("unsupported", "disputed", "flagged")
_HALF_STALE = timedelta(days=7)


@dataclass(frozen=True)
class Evidence:
    sources: list[Record]
    related: list[Record]
    set_aside: list[Record]  # sources that are themselves in doubt, and so prove nothing
    complete: bool  # False if a source that might have supported the note has expired or went unread

    @property
    def records(self) -> list[Record]:
        return [*self.sources, *self.related]

    @property
    def shaky(self) -> list[Record]:
        """The sources set aside that may yet prove right."""
        return [source for source in self.set_aside if source.status != "unsupported"]

    def is_news_to(self, note: Record) -> bool:
        checked, watched = note.last_checked, (note, *self.records, *self.set_aside)
        return checked is None or any(record.updated_at > checked for record in watched)


def priority(note: Record) -> tuple[float, bool]:
    """Uses times staleness, which is 0 just after a check and 1 for a note that is flagged or unchecked."""
    flagged, checked = note.status == "flagged", note.last_checked
    idle = timedelta.max if flagged or checked is None else max(datetime.now(UTC) - checked, timedelta())
    return (1 + note.uses) * (1 - 0.5 ** (idle / _HALF_STALE)), flagged


def evidence_for(memory: Memory, note: Record) -> Evidence:
    """Observations from before all of its sources are left out: the note may be what replaced them."""
    sources = sorted(memory.get_many(note.sources), key=Record.chronology)
    query = note.text[:MAX_QUERY_CHARS]
    since = sources[0].at if sources else None
    hits = memory.recall(query, _CANDIDATES, kind="observation", since=since) if query.strip() else []
    related = [hit for hit in hits if hit.id not in note.sources and hit.similarity >= _LEAST_SIMILARITY]
    sound = [source for source in sources if source.status not in _IN_DOUBT]
    set_aside = [source for source in sources if source.status in _IN_DOUBT]
    expired = len(sources) < len(note.sources) and note.status != "flagged"
    # The best matches can be old ones that agree, so the newest always gets a hearing.
    chosen = dict.fromkeys([*related[:RELATED], *sorted(related, key=Record.chronology)[-1:]])
    complete = not expired and len(sound) <= MAX_SOURCES_READ
    return Evidence(sound[-MAX_SOURCES_READ:], list(chosen), set_aside, complete)
