"""Puts the memory that holds now ahead of those that it replaced, unless a question is about the past."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, time

from flymem.index.conditions import Condition, rows_matching
from flymem.memory.records import Hit, is_live
from flymem.memory.replacements import Chains
from flymem.memory.times import as_instant, clock
from flymem.ranking import Ranking
from flymem.store import Reader, Row

_REPLACED_KEPT = 2  # Further earlier values of one fact go after the other hits.


def asks_of_the_past(ranking: Ranking) -> bool:
    return ranking.matches.kind.past > 0.5 or bool(len(ranking.matches.query.periods))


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
        self._namespace, self._past = reader.namespace, asks_of_the_past(ranking)
        earlier = reader.replaced_by([row.id for row in rows]) if self._past else []
        chains = Chains(reader, [*rows, *(row for row in earlier if is_live(row, clock()))])
        allowed = {row.id for row in rows_matching(chains.rows.values(), condition) if row.codes}

        def holding(instant: int) -> dict[str, Row]:
            last = chains.holding(instant, allowed)
            return {row.id: last[row.id] or row for row in rows}

        self._current = holding(as_instant(now, "now"))
        self._first: dict[str, Row] = {} if self._past else self._current
        if len(periods := ranking.matches.query.periods):
            last_day = datetime.fromordinal(min(int(periods.max()), datetime.max.toordinal() - 2))
            self._first = holding(as_instant(datetime.combine(last_day, time.max, now.tzinfo), "now"))
        self._earlier = {row.replaced_by: row for row in earlier if row.id in allowed}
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
