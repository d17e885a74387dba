"""What every client of a language model has in common."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from flymem.errors import ModelError

Model = Callable[[str], str]

_REASONING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)


@dataclass(frozen=True)
class LanguageModel:
    """A model with a name to show, and an identity that changes whenever its replies might.

    Calling it gives a reply that is never empty, or raises a `FlymemError`. Neither name nor identity
    holds a key. A `serial` model gains nothing from being called by several threads.
    """

    name: str
    identity: str
    complete: Model = field(repr=False)
    serial: bool = False

    def __call__(self, prompt: str) -> str:
        reply = self.complete(prompt)
        if not isinstance(reply, str):
            raise ModelError(f"{self.name} returned {type(reply).__name__}, not text")
        reply = _REASONING.sub("", reply).strip()
        if not reply:
            raise ModelError(f"{self.name} gave an empty reply")
        return reply
