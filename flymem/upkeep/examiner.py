"""The questions that dreaming and learning put to their models, within a budget of calls.

How one text bears on another is judged by the entailment model if there is one, and else by the language
model. Small language models follow only short prompts with one purpose, and lean towards one answer. So a
finding takes two questions whose answers are spelled differently.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import TypeVar

from flymem.errors import InputError, ModelError
from flymem.llm import Checker, Model, UnusableReplyError
from flymem.memory import Progress, Record
from flymem.memory.context import quoted
from flymem.text.tokens import tokenize, words
from flymem.text.traits import TELLS_CHANGE, traits_of
from flymem.upkeep.quoting import passage
from flymem.upkeep.replies import choice_in, cited_statement, lines_in

T = TypeVar("T")


class Bearing(Enum):
    SUPPORTS = auto()
    CONTRADICTS = auto()
    NEITHER = auto()
    DOUBTFUL = auto()  # It may support, but the model was not sure.


class NoMoreCallsError(Exception):
    """The budget is spent, or the model keeps failing."""


_FAILURES_IN_A_ROW = 3
# Probabilities from an entailment model.
_SURELY_CONTRADICTS, _SURELY_ENTAILS, _MAYBE_ENTAILS = 0.9, 0.7, 0.5
_NO_LONGER = "It is no longer true that {claim}"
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
_CORRECT = """Observation: {premise}
Wrong note: {claim}
Rewrite the note so that it agrees with the observation. Reply with the new note only, in one sentence."""

_NO_TELLING = dict.fromkeys(
    ("it is not possible to tell", "not possible to tell", "neutral"), Bearing.NEITHER
)
_YES_OR_NO = {"yes": Bearing.SUPPORTS, "no": Bearing.CONTRADICTS, **_NO_TELLING}
_RELATIONS = {"entailment": Bearing.SUPPORTS, "contradiction": Bearing.CONTRADICTS, **_NO_TELLING}


class Examiner:
    def __init__(
        self, model: Model | None, checker: Checker | None, budget: int, progress: Progress | None
    ) -> None:
        self.calls = 0
        self._model = model
        self._checker = checker
        self._budget = budget
        self._progress = progress
        self._failures = 0

    @property
    def can_write(self) -> bool:
        return self._model is not None

    def bearing(self, premise: str, claim: str, *, only: Bearing | None = None) -> Bearing:
        """How the premise bears on the claim. With `only`, no call goes on making sure of another answer."""
        if checker := self._checker:
            entailment, contradiction = self._call(lambda: checker(premise, claim))
            if contradiction >= _SURELY_CONTRADICTS:
                return Bearing.CONTRADICTS
            if entailment >= _SURELY_ENTAILS:
                return Bearing.SUPPORTS
            return Bearing.DOUBTFUL if entailment >= _MAYBE_ENTAILS else Bearing.NEITHER
        first = choice_in(self._about(_ENTAILS, premise, claim), _YES_OR_NO)
        if first is Bearing.NEITHER or only not in (None, first):
            return Bearing.NEITHER
        if choice_in(self._about(_RELATION, premise, claim), _RELATIONS) is first:
            return first
        return Bearing.DOUBTFUL if first is Bearing.SUPPORTS else Bearing.NEITHER

    def supports(self, premise: str, claim: str) -> bool:
        return self.bearing(premise, claim, only=Bearing.SUPPORTS) is Bearing.SUPPORTS

    def contradicts(self, premise: str, claim: str) -> bool:
        return self.bearing(premise, claim, only=Bearing.CONTRADICTS) is Bearing.CONTRADICTS

    def overturns(self, news: str, claim: str) -> bool:
        """Whether there is strong evidence that `news` makes the claim untrue."""
        return names_subject(news, claim) and self.ends(news, claim)

    def ends(self, news: str, claim: str) -> bool:
        """Whether `news` shows that the claim no longer holds.

        A contradiction is not enough: models also hear one between "Ada plays chess" and "Ada plays golf".
        """
        ended = _NO_LONGER.format(claim=claim)
        found = self.bearing(news, ended, only=Bearing.SUPPORTS)
        if found is Bearing.SUPPORTS:
            # A claim such as "Ada has quit" can sound like its own end, and so would anything that agrees.
            return not self.supports(claim, ended)
        if found is Bearing.DOUBTFUL:
            return self.contradicts(news, claim)
        # News of a change also counts if it prevails even when read beside the claim.
        tells_change = bool(traits_of([news])[0, 0] & TELLS_CHANGE)
        return tells_change and self.contradicts(news, claim) and self.contradicts(f"{claim} {news}", claim)

    def correction(self, observation: Record, claim: str) -> str | None:
        """The claim reworded to agree with the observation. None unless it differs, and follows from that."""
        if not self.can_write:
            return None
        seen = passage(observation, claim)
        lines = lines_in(self._about(_CORRECT, seen, claim))
        if len(lines) != 1:
            raise UnusableReplyError("the model's correction was not one line")
        text, _ = cited_statement(lines[0], [observation]) or ("", [])
        return text if text and words(text) != words(claim) and self.supports(seen, text) else None

    def ask(self, prompt: str) -> str:
        if not (model := self._model):
            raise InputError("this needs a language model")
        return self._call(lambda: model(prompt))

    def _about(self, template: str, premise: str, claim: str) -> str:
        return self.ask(template.format(premise=quoted(premise), claim=quoted(claim)))

    def _call(self, call: Callable[[], T]) -> T:
        if self.calls >= self._budget or self._failures >= _FAILURES_IN_A_ROW:
            raise NoMoreCallsError
        self.calls += 1
        try:
            result = call()
        except ModelError:
            self._failures += 1
            raise
        self._failures = 0
        if self._progress:
            self._progress(1)
        return result


def names_subject(news: str, claim: str) -> bool:
    """Whether `news` has the claim's first content word, without which it is about something else."""
    # An unnamed "I" is what notes call "the user".
    said = {*tokenize(news), *(["user"] if {"i", "my", "we"}.intersection(words(news)) else [])}
    return not said.isdisjoint(tokenize(claim)[:1])
