"""Puts the memory that holds now ahead of those that it replaced, unless a question is about the past."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, time

from flymem.index.conditions import Condition, rows_matching
from flymem.memory.records import Hit, is_live, start_of
from flymem.memory.replacements import Chains
from flymem.memory.times import as_instant, clock
from flymem.ranking import Ranking
from flymem.store import Reader, Row

_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)")
_SINCE = re.compile(r"\bsince\b", re.IGNORECASE)
_BEFORE = re.compile(r"\b(?:before|until|prior to)\b", re.IGNORECASE)
_REPLACED_KEPT = 2  # Further earlier values of one fact go after the other hits.


def may_apply(reader: Reader, rows: Collection[Row], ranking: Ranking, now: datetime) -> bool:
    """Whether any replacement bears on these hits. It reads the store only if one could."""
    if any(row.replaced_by for row in rows):
        return True
    present, past = as_instant(now, "now"), _asks_of_the_past(ranking, _time_asked_about(ranking, now))
    return bool(reader.replaced_by([row.id for row in rows if past or start_of(row) > present]))


def _time_asked_about(ranking: Ranking, now: datetime) -> int | None:
    """The instant at which a question asks what held. A bare "in March" may be to come, and gives none."""
    query, kind = ranking.matches.query, ranking.matches.kind
    if not len(query.periods) or _SINCE.search(query.text):
        return None
    if not (kind.past > 0.5 or kind.past_tense or _YEAR.search(query.text)):
        return None
    day = query.periods.min() - 1 if _BEFORE.search(query.text) else query.periods.max()
    last_day = datetime.fromordinal(int(min(max(day, 2), datetime.max.toordinal() - 2)))
    return as_instant(datetime.combine(last_day, time.max, now.tzinfo), "now")


def _asks_of_the_past(ranking: Ranking, then: int | None) -> bool:
    return ranking.matches.kind.past > 0.5 or then is not None


class Succession:
    """For the rows that one search found, the memories that `replaces` puts before and after each."""

    def __init__(
        self,
        reader: Reader,
        rows: Sequence[Row],
        ranking: Ranking,
        now: datetime,
        condition: Condition | None,
    ) -> None:
        present, then = as_instant(now, "now"), _time_asked_about(ranking, now)
        self._namespace, self._past = reader.namespace, _asks_of_the_past(ranking, then)
        earlier: dict[str | None, Row] = {}
        wanted = [row for row in rows if self._past or start_of(row) > present]
        while wanted:  # Back to what held at the time, for a memory that had not begun to.
            found = [row for row in reader.replaced_by([row.id for row in wanted]) if is_live(row, clock())]
            earlier |= {row.replaced_by: row for row in found}
            wanted = [
                row
                for row in found
                if row.id not in earlier and start_of(row) > min(present, then or present)
            ]
        chains = Chains(reader, [*rows, *earlier.values()])
        allowed = {row.id for row in rows_matching(chains.rows.values(), condition) if row.codes}

        def holding(instant: int) -> dict[str, Row]:
            last, held = chains.holding(instant, allowed), {}
            for row in rows:
                begun = row
                for _ in earlier:
                    if start_of(begun) <= instant or begun.id not in earlier:
                        break
                    begun = earlier[begun.id]
                held[row.id] = last[begun.id] or row
            return held

        self._current = holding(present)
        self._first = holding(then) if then is not None else {} if self._past else self._current
        self._earlier = {
            row.id: earlier[row.id] for row in rows if row.id in earlier and earlier[row.id].id in allowed
        }
        self.rows = [*self._first.values(), *self._current.values(), *self._earlier.values()]

    def arranged(self, hits: Sequence[Hit]) -> list[Hit]:
        """The hits in the order that the question calls for. Those that move get a score to match."""
        own = {hit.id: hit for hit in hits if hit.namespace == self._namespace}
        placed: dict[Hit, float] = {}
        crowding, shown = list[Hit](), Counter[str]()
        for hit in hits:
            current = self._current.get(hit.id) if own.get(hit.id) is hit else None
            if current is None:
                placed.setdefault(hit, hit.score)
                continue
            shown[current.id] += current.id != hit.id
            if not self._past and current.id != hit.id and shown[current.id] > _REPLACED_KEPT:
                crowding.append(hit)
                continue
            for row in (self._first.get(hit.id), hit, current, self._earlier.get(hit.id)):
                if row and row.id in own:
                    placed.setdefault(own[row.id], hit.score)
        for hit in crowding:
            placed.setdefault(hit, min(hit.score, hits[-1].score))
        for hit, score in placed.items():
            hit.lift, hit.score = hit.lift + score - hit.score, score
        return list(placed)
