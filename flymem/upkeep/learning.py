"""Learning: turns that were not yet read become facts that cite them, and replace the facts that they end."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Unpack

from flymem.errors import InputError, LimitError
from flymem.llm import Checker, Model, UnusableReplyError
from flymem.memory import Filters, Memory, Progress, Record
from flymem.memory.validation import checked_flag
from flymem.text.tokens import tokenize, words
from flymem.upkeep.evidence import IN_DOUBT, alike
from flymem.upkeep.facts import MARK, Fact, facts_in, is_borne_out
from flymem.upkeep.journal import first_expiry, ids_of, own_metadata
from flymem.upkeep.report import Change, Failure, LearnReport
from flymem.upkeep.run import Run
from flymem.upkeep.turns import MAX_TURN_CHARS, Excerpt, excerpts_to_read

_COMPARED = 3  # stored facts that a new one is set against
_LEAST_SHARED = 0.5  # the share of a fact's terms that another must have, to be asked whether it says as much


def learn(
    memory: Memory,
    model: str | Model,
    budget: int = 200,
    *,
    checker: str | Checker | None = None,
    dry_run: bool = False,
    reread: bool = False,
    progress: Progress | None = None,
    **filters: Unpack[Filters],
) -> LearnReport:
    """Write the facts in this namespace's unread turns as derived inferences, in at most `budget` calls.

    `model` states the facts. `checker`, an entailment model, judges them, or else `model` does that too.
    Only turns that pass the `filters` are read; with `reread`, also those that were read before.
    """
    checked_flag(reread, "reread")
    if model is None:
        raise InputError("learning needs a language model: a checker can judge facts, but not write them")
    with _Learning(memory, LearnReport, model, checker, budget, dry_run, progress) as run:
        run.read(excerpts_to_read(memory.list(**filters), reread))
    return run.report


@dataclass(frozen=True)
class _Held:
    """What matters of a fact that is in the store, or that a dry run would have put there."""

    id: str
    text: str
    turns: tuple[str, ...]
    at: datetime | None
    expires: datetime | None
    current: bool = True
    sound: bool = True
    replaceable: bool = True

    @classmethod
    def of(cls, record: Record) -> "_Held":
        # What a user wrote, reworded or pinned is their choice, which no guess may overrule.
        ours = MARK in record.metadata and not record.revised_at and not record.pinned
        state = not record.replaced_by, record.status not in IN_DOUBT, ours
        return cls(record.id, record.text, record.sources, record.at, record.expires, *state)


class _Learning(Run[LearnReport]):
    local_max_tokens = 400

    def read(self, excerpts: list[Excerpt]) -> None:
        self._unwritten: list[_Held] = []
        self._replaced: set[str] = set()
        self._written = 0
        self.report.waiting = sum(len(excerpt.turns) for excerpt in excerpts)
        for excerpt in excerpts:
            ids = ids_of(excerpt.turns)
            with self.leaving_alone_on_failure(*ids):
                self._read(excerpt)
                # As of the start, when the turns were fetched: one revised meanwhile is still unread.
                self.mark_checked(ids, self.began)
            self.report.waiting -= len(ids)

    def _read(self, excerpt: Excerpt) -> None:
        self.test_the_judge()
        if len(excerpt.turns[0].text) > MAX_TURN_CHARS:
            self._pass_over(excerpt, f"a turn of over {MAX_TURN_CHARS:,} characters is too long to read")
            return
        try:
            facts = facts_in(excerpt, self.examiner)
        except UnusableReplyError as error:
            self._pass_over(excerpt, str(error))
            return
        for fact in facts:
            try:
                self._consider(fact)
            except (UnusableReplyError, LimitError):
                self.report.dropped.append(fact.text)
        self.report.read += len(excerpt.turns)

    def _pass_over(self, excerpt: Excerpt, reason: str) -> None:
        """Report turns that would fare no better next time, and so are to count as read."""
        self.report.failures += [Failure(turn.id, reason) for turn in excerpt.turns]

    def _consider(self, fact: Fact) -> None:
        held = self._held_like(fact)
        if any(self._already_says(other, fact) for other in held):
            self.report.known += 1
            return
        rivals = [other for other in held if other.current][:_COMPARED]
        later = [other for other in rivals if other.at and fact.at and other.at > fact.at]
        if not is_borne_out(fact, self.examiner) or any(
            other.sound and self.examiner.overturns(other.text, fact.text) for other in later
        ):
            self.report.dropped.append(fact.text)
            return
        # Two facts from one turn are both meant, unless the turn was revised between them.
        earlier = [o for o in rivals if o not in later and not (o.sound and fact.turns[-1].id in o.turns)]
        self._write(
            fact, [o for o in earlier if o.replaceable and self.examiner.overturns(fact.text, o.text)]
        )

    def _held_like(self, fact: Fact) -> list[_Held]:
        """The inferences that may be about the same thing, best first."""
        stored = [_Held.of(hit) for hit in alike(self.memory, fact.text, kind="inference")]
        if not self.report.dry_run:
            return stored
        # Recall cannot find what a dry run has not stored, but it finds the turns behind it.
        turns = ids_of(alike(self.memory, fact.text, kind="observation"))
        unwritten = dict.fromkeys(held for id in turns for held in self._unwritten if id in held.turns)
        mixed = [*list(unwritten)[:_COMPARED], *stored]
        return [held for held in mixed if held.id not in self._replaced]

    def _already_says(self, held: _Held, fact: Fact) -> bool:
        # Said again after it was replaced, a fact is news; read again in the same turn, it is not.
        if not (held.current or fact.turns[-1].id in held.turns) or not held.sound:
            return False
        ends = first_expiry(fact.turns)
        if held.expires and (ends is None or held.expires < ends):
            return False
        terms = set(tokenize(fact.text))
        return words(held.text) == words(fact.text) or (
            len(terms.intersection(tokenize(held.text))) > _LEAST_SHARED * len(terms)
            and self.examiner.supports(held.text, fact.text)
        )

    def _write(self, fact: Fact, ended: list[_Held]) -> None:
        self._written += 1
        id, turns = f"fact-{self.report.id}-{self._written}", fact.turns
        self.journal.add(
            id,
            "learned",
            fact.text,
            turns,
            kind="inference",
            derived=True,
            sources=ids_of(turns),
            at=fact.at,
            session=turns[-1].session,
            importance=max((turn.importance for turn in turns if turn.importance), default=None),
            metadata=_shared_metadata(turns)
            | {MARK: {"id": self.report.id, "began": self.began.isoformat()}},
            replaces=[held.id for held in ended] or None,
        )
        self.report.changes += [Change(held.id, "replaced", held.text, fact.text, (id,)) for held in ended]
        if self.report.dry_run:
            self._unwritten.append(_Held(id, fact.text, ids_of(turns), fact.at, first_expiry(turns)))
            self._replaced.update(held.id for held in ended)


def _shared_metadata(turns: list[Record]) -> dict[str, Any]:
    """What all the turns have in common, so that a filter which finds them finds their fact."""
    first, *others = map(own_metadata, turns)
    return {key: value for key, value in first.items() if all((key, value) in o.items() for o in others)}
