"""A few cases with plain answers, which a model must get right before it may change a memory."""

from collections.abc import Callable
from typing import NamedTuple

from flymem.llm import UnusableReplyError
from flymem.upkeep.examiner import Examiner


class Case(NamedTuple):
    question: Callable[[Examiner, str, str], bool]
    premise: str
    claim: str
    answer: bool


CASES = (
    Case(Examiner.supports, "Noa has taught chemistry at our school for years.", "Noa is a teacher.", True),
    Case(Examiner.supports, "Noa was carrying a violin case.", "Noa plays in an orchestra.", False),
    Case(Examiner.supports, "The boat holds four people.", "The boat holds nine people.", False),
    Case(Examiner.overturns, "The kiosk is closed now.", "The kiosk is open.", True),
    Case(Examiner.overturns, "Emre does not eat olives.", "Emre eats cheese.", False),
    Case(Examiner.overturns, "Emre's aunt has moved to Riga.", "Emre lives in Izmir.", False),
)


def first_mistake(examiner: Examiner) -> str | None:
    """Says which case the examiner's judge gets wrong. None if it gets them all right."""
    for question, premise, claim, answer in CASES:
        about = f'whether "{premise}" {question.__name__} "{claim}"'
        try:
            if question(examiner, premise, claim) != answer:
                return f"the model was wrong about {about}"
        except UnusableReplyError:
            return f"the model gave no usable answer about {about}"
    return None
