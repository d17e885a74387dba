"""What a note is checked against, and which notes come first."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Unpack

from flymem.memory import Filters, Hit, Memory, Record
from flymem.memory.limits import MAX_QUERY_CHARS

MAX_SOURCES_READ = 6
RELATED = 2
IN_DOUBT = ("unsupported", "disputed", "flagged")

_LEAST_SIMILARITY = 0.3
_CANDIDATES = 20
_HALF_STALE = timedelta(days=7)


@dataclass(frozen=True)
class Evidence:
    sources: list[Record]  # oldest first, with its replacement standing in for one that was replaced
    related: list[Record]
    set_aside: list[Record]  # sources that are themselves in doubt, and so prove nothing
    complete: bool  # False if a source that might have supported the note has expired, is set aside or unread

    @property
    def records(self) -> list[Record]:
        return [*self.sources, *self.related]

    def is_news_to(self, note: Record) -> bool:
        checked, watched = note.last_checked, (note, *self.records, *self.set_aside)
        return checked is None or any(record.updated_at > checked for record in watched)


def priority(note: Record) -> tuple[float, bool]:
    """Uses times staleness, which is 0 just after a check and 1 for a note that is flagged or unchecked."""
    flagged, checked = note.status == "flagged", note.last_checked
    idle = timedelta.max if flagged or checked is None else max(datetime.now(UTC) - checked, timedelta())
    return (1 + note.uses) * (1 - 0.5 ** (idle / _HALF_STALE)), flagged


def evidence_for(memory: Memory, note: Record) -> Evidence:
    """The note's sources, and the observations most like it.

    Observations from before all of its sources are left out: the note may be what replaced them.
    """
    sources = current_sources(memory, note)
    known = {source.id for source in sources}
    since = sources[0].at if sources else None
    related = [
        hit for hit in alike(memory, note.text, kind="observation", since=since) if hit.id not in known
    ]
    related = [hit for hit in related if not hit.replaced_by]
    sound = [source for source in sources if source.status not in IN_DOUBT]
    set_aside = [source for source in sources if source.status in IN_DOUBT]
    # The best matches can be old ones that agree, so the newest always gets a hearing.
    chosen = dict.fromkeys([*related[:RELATED], *sorted(related, key=Record.chronology)[-1:]])
    complete = len(note.sources) == len(sound) <= MAX_SOURCES_READ
    return Evidence(sound[-MAX_SOURCES_READ:], list(chosen), set_aside, complete)


def alike(memory: Memory, text: str, **filters: Unpack[Filters]) -> list[Hit]:
    """The memories that may be about the same thing as `text`, best first."""
    query = text[:MAX_QUERY_CHARS]
    hits = memory.recall(query, _CANDIDATES, **filters) if query.strip() else []
    return [hit for hit in hits if hit.similarity >= _LEAST_SIMILARITY]


def current_sources(memory: Memory, note: Record) -> list[Record]:
    """The note's sources, oldest first. One that was replaced gives way to what holds now."""
    now, current = datetime.now(UTC), {}
    for source in memory.get_many(note.sources):
        while source.replaced_by and (later := memory.get(source.replaced_by)):
            # A note can be what replaced its own source, and a replacement can be dated ahead.
            if later.id == note.id or (later.at and later.at > now):
                break
            source = later
        current[source.id] = source
    return sorted(current.values(), key=Record.chronology)
