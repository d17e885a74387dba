"""What every client of a language model has in common."""

from collections.abc import Callable
from dataclasses import dataclass, field

from flymem.errors import ModelError

Model = Callable[[str], str]


class UnusableReplyError(ModelError):
    """The model answered, but not what was asked. The reply is not quoted, since it can hold memories."""


def without_reasoning(reply: str) -> str:
    """What follows a leading `<think>` block. Some chat templates put its opening tag in the prompt."""
    reasoning, closed, answer = reply.partition("</think>")
    if reasoning.lstrip().startswith("<think>") or (closed and "<think>" not in reasoning):
        return answer.strip()
    return reply.strip()


def out_of_tokens(name: str, max_tokens: int) -> ModelError:
    return ModelError(
        f"{name} used up max_tokens={max_tokens} before it began its answer: "
        "a reasoning model needs room to think, so give it more, as in ,max_tokens=8000"
    )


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
        reply = without_reasoning(reply)
        if not reply:
            raise UnusableReplyError(f"{self.name} gave an empty reply")
        return reply
