"""A model's rating of how much a memory matters."""

import re

from flymem.llm import Model, load_model
from flymem.memory.context import quoted
from flymem.memory.limits import MAX_TEXT_CHARS
from flymem.memory.validation import checked_text

_SHOWN_CHARS = 1000
_PROMPT = """Memory: {text}
How important is this memory, from 1 (routine, such as brushing teeth) to 10 (life-changing, such as a \
wedding)? Answer with one number."""
_SCALE = re.compile(r"\b1\s*(?:to|-|–)\s*10\b|(?:/|out of)\s*10\b")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_RATINGS = {str(rating): rating for rating in range(1, 11)}


def rate_importance(text: str, model: str | Model) -> int | None:
    """From 1 to 10, for `remember(importance=)`. None if the reply is not one such number."""
    shown = quoted(checked_text(text, "text", MAX_TEXT_CHARS)[:_SHOWN_CHARS])
    reply = load_model(model, local_max_tokens=16)(_PROMPT.format(text=shown))
    numbers = set(_NUMBER.findall(_SCALE.sub("", reply)))
    return _RATINGS.get(numbers.pop()) if len(numbers) == 1 else None
