"""The questions that a dream asks, within its budget.

Small models follow only short prompts with one purpose, and lean towards one answer. So a finding takes two
questions whose answers are spelled differently, and a model that always says the same thing finds nothing.
"""

from enum import Enum, auto

from flymem.errors import ModelError
from flymem.llm import Model
from flymem.memory import Progress, Record
from flymem.memory.context import quoted
from flymem.text.tokens import words
from flymem.upkeep.quoting import passage
from flymem.upkeep.replies import UnusableReplyError, choice_in, cited_statement, lines_in


class Bearing(Enum):
    SUPPORTS = auto()
    CONTRADICTS = auto()
    NEITHER = auto()
    DOUBTFUL = auto()  # The first answer was that it supports, and the second disagreed.


class NoMoreCallsError(Exception):
    """The budget is spent, or the model keeps failing."""


_FAILURES_IN_A_ROW = 3
_PAIR = "Premise: {premise}\nHypothesis: {claim}\n"
_ENTAILS = _PAIR + 'Does the premise entail the hypothesis? Answer yes, no or "it is not possible to tell".'
_RELATION = (
    _PAIR
    + """How does the premise bear on the hypothesis? Answer with one option.
OPTIONS:
- entailment
- neutral
- contradiction"""
)
_TRUE = """Facts: {premise}
Can we conclude from these facts alone that {claim}? Answer yes, no or "it is not possible to tell"."""
_CORRECT = """Observation: {premise}
Wrong note: {claim}
Rewrite the note so that it agrees with the observation. Reply with the new note only, in one sentence."""

_NO_TELLING = dict.fromkeys(
    ("it is not possible to tell", "not possible to tell", "neutral"), Bearing.NEITHER
)
_YES_OR_NO = {"yes": Bearing.SUPPORTS, "no": Bearing.CONTRADICTS, **_NO_TELLING}
_RELATIONS = {"entailment": Bearing.SUPPORTS, "contradiction": Bearing.CONTRADICTS, **_NO_TELLING}


class Examiner:
    def __init__(self, model: Model, budget: int, progress: Progress | None) -> None:
        self.calls = 0
        self._model = model
        self._budget = budget
        self._progress = progress
        self._failures = 0

    def bearing(self, premise: str, claim: str) -> Bearing:
        first = choice_in(self._about(_ENTAILS, premise, claim), _YES_OR_NO)
        if first is Bearing.NEITHER:
            return first
        if choice_in(self._about(_RELATION, premise, claim), _RELATIONS) is first:
            return first
        return Bearing.DOUBTFUL if first is Bearing.SUPPORTS else Bearing.NEITHER

    def supports(self, premise: str, claim: str) -> bool:
        return self.seems_to_entail(premise, claim) and (
            choice_in(self._about(_RELATION, premise, claim), _RELATIONS) is Bearing.SUPPORTS
        )

    def seems_to_entail(self, premise: str, claim: str) -> bool:
        return choice_in(self._about(_ENTAILS, premise, claim), _YES_OR_NO) is Bearing.SUPPORTS

    def seems_true(self, facts: str, claim: str) -> bool:
        return choice_in(self._about(_TRUE, facts, claim), _YES_OR_NO) is Bearing.SUPPORTS

    def correction(self, observation: Record, claim: str) -> str | None:
        """None unless the model's new wording differs from the claim and follows from the observation."""
        seen = passage(observation, claim)
        lines = lines_in(self._about(_CORRECT, seen, claim))
        if len(lines) != 1:
            raise UnusableReplyError("the model's correction was not one line")
        text, _ = cited_statement(lines[0], [observation]) or ("", [])
        return text if text and words(text) != words(claim) and self.supports(seen, text) else None

    def ask(self, prompt: str) -> str:
        if self.calls >= self._budget or self._failures >= _FAILURES_IN_A_ROW:
            raise NoMoreCallsError
        self.calls += 1
        try:
            reply = self._model(prompt)
        except ModelError:
            self._failures += 1
            raise
        self._failures = 0
        if self._progress:
            self._progress(1)
        return reply

    def _about(self, template: str, premise: str, claim: str) -> str:
        return self.ask(template.format(premise=quoted(premise), claim=quoted(claim)))
