"""The words of a query that are worth matching."""

import sys
from typing import NamedTuple

from flymem.retrievers.english import STOP_WORDS
from flymem.retrievers.tokens import tokenize, words

# The words that frame a question are rare in answers, so BM25 would prize them.
_QUESTION_WORDS = """
    after ago before between both can during ever kind kinds many mention mentioned might much often please
    remind sort type types will
"""
_FRAMING = STOP_WORDS | frozenset(_QUESTION_WORDS.split())


class Keywords(NamedTuple):
    text: str
    with_names: str
    names_start: int
    """Of the distinct terms of `with_names`, those from here on are speakers' names."""


def keywords_of(topic: str, names: str) -> Keywords:
    written = words(topic)
    text = " ".join([word for word in written if word not in _FRAMING] or written)
    return Keywords(text, f"{text} {names}", len(set(tokenize(text))) if names else sys.maxsize)
