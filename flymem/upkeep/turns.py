"""Which turns `learn` has yet to read, cut into excerpts that each fit one prompt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from flymem.memory import Record

MAX_TURN_CHARS = 8000

_TURNS, _CHARS = 8, 2000  # of an excerpt, unless one turn alone is longer
_LEAD_IN_TURNS, _LEAD_IN_CHARS = 2, 500


@dataclass(frozen=True)
class Excerpt:
    """Turns of one session. The `lead_in` was read before, and shows what "she" or "it" refers to."""

    lead_in: list[Record]
    turns: list[Record]


def excerpts_to_read(records: Iterable[Record], reread: bool) -> list[Excerpt]:
    """The turns that are new or were revised since they were read, or with `reread` all. Oldest first."""
    sessions = defaultdict(list)
    for turn in sorted(filter(_is_turn, records), key=Record.chronology):
        sessions[turn.session].append(turn)
    excerpts = [excerpt for turns in sessions.values() for excerpt in _excerpts(turns, reread)]
    return sorted(excerpts, key=_order)


def _order(excerpt: Excerpt) -> tuple[float, object]:
    """Those read longest ago lead, so that rereading goes on from where its budget last ran out."""
    first = excerpt.turns[0]
    return first.last_checked.timestamp() if first.last_checked else 0, first.chronology()


def _is_turn(record: Record) -> bool:
    """A fact would bring back into recall what was replaced, or was stored so as not to be found."""
    return record.kind == "observation" and record.indexed and not record.derived and not record.replaced_by


def _excerpts(session: list[Record], reread: bool) -> Iterator[Excerpt]:
    excerpt, room = None, 0
    for place, turn in enumerate(session):
        if not reread and turn.last_checked and turn.last_checked >= (turn.revised_at or turn.created_at):
            room = -1
            continue
        if excerpt is None or len(turn.text) > room or len(excerpt.turns) == _TURNS:
            if excerpt:
                yield excerpt
            before = session[max(place - _LEAD_IN_TURNS, 0) : place]
            excerpt, room = Excerpt([t for t in before if len(t.text) <= _LEAD_IN_CHARS], []), _CHARS
        excerpt.turns.append(turn)
        room -= len(turn.text)
    if excerpt:
        yield excerpt
