"""Step 1: read a query against one namespace, for its keywords, speakers, periods and kind."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from flymem.arrays import Ids
from flymem.index.search_index import SearchIndex
from flymem.retrievers import BM25Retriever
from flymem.text import questions
from flymem.text.dates import read_periods, without_spans
from flymem.text.spelling import one_slip_from
from flymem.text.tokens import chunks, folded, stems, terms_of, tokenize, words

MAX_TERMS = 62
"""Of a longer query only the rarest terms count, so that each has a bit of one word."""

IsWord = Callable[[str], bool | None]

_MAX_SLIPS = 3
_TERMS_OF_A_WORD = 5  # Three Chinese characters make this many.
_SURE_SLIP_LETTERS = 6  # Without a dictionary: shorter words are too often one letter from another word.
_NO_PERIODS = np.empty((0, 2), np.int64)


class Kind(NamedTuple):
    """What sort of question it is, each from 0 to 1. It decides how much each signal counts."""

    several: float
    past: float
    present: float
    past_tense: float
    when: float
    period: float
    no_topic: float
    of_the_assistant: float
    names_speaker: float
    long: float
    one_word: float
    foreign: float
    small_store: float = 0.0
    tuned_model: float = 0.0


@dataclass(slots=True)
class Query:
    text: str
    to_embed: str
    """Without slips, and in the first person if it names a speaker."""
    terms: list[str]
    names: list[str]
    """The terms that named speakers."""
    speakers: list[int]
    spoken: float
    """The share of the namespace that those speakers said."""
    periods: Ids
    """Rows of a first and a last day."""
    today: int
    last_time: bool
    lately: bool
    kind: Kind


def read_query(text: str, index: SearchIndex, now: datetime, is_word: IsWord) -> Query:
    """`is_word` tells real words from slips. If it cannot, only long words are corrected, as keywords."""
    slips = _slips(text, index, is_word)
    corrected = _replaced(text, slips)
    naming = index.timeline.speakers.named_in(corrected)
    periods, undated = read_periods(naming.topic, now.date())
    topic = without_spans(naming.topic) if periods else naming.topic
    written = chunks(topic if topic.isascii() else questions.FRAMING_UNSPACED.sub(" ", topic))
    terms = [term for chunk in written if folded(chunk) not in questions.FRAMING for term in terms_of(chunk)]
    plain = " ".join(corrected.lower().split())
    last_time, lately = bool(questions.LAST_TIME(plain)), bool(questions.LATELY(plain))
    kind = Kind(
        several=bool(questions.SEVERAL(plain)),
        past=bool(questions.PAST(plain)),
        present=bool(questions.PRESENT(plain)),
        past_tense=bool(questions.PAST_TENSE(plain)),
        when=bool(questions.WHEN(plain)),
        period=bool(periods),
        no_topic=questions.lack_of_topic(plain, words(undated)) if periods or last_time or lately else 0.0,
        of_the_assistant=bool(questions.OF_THE_ASSISTANT(plain)),
        names_speaker=bool(naming.speakers),
        long=min(max(len(written) - 8, 0) / 24, 1.0),
        one_word=len(written) == 1 and len(terms) <= _TERMS_OF_A_WORD and plain[-1:] not in "?？",
        foreign=questions.is_foreign(plain),
    )
    # "What did we talk about last week?" is not asking for the memories that say "talk" or "week".
    keywords = [] if kind.no_topic == 1 else _rarest(terms or tokenize(topic), index.words)
    return Query(
        text,
        (index.timeline.speakers.named_in(text) if slips and is_word("a") is None else naming).first_person,
        keywords,
        [term for term in dict.fromkeys(tokenize(naming.names)) if term not in keywords][:MAX_TERMS],
        naming.speakers,
        sum(index.timeline.speakers.uses[number] for number in naming.speakers) / (len(index) or 1),
        np.array([[day.toordinal() for day in period] for period in periods]) if periods else _NO_PERIODS,
        now.toordinal(),
        last_time,
        lately,
        kind,
    )


def _slips(text: str, index: SearchIndex, is_word: IsWord) -> dict[str, str]:
    """For words that no memory holds, the likeliest word that one does and that is a letter away."""
    found, tried, frequency = {}, 0, index.words.frequency
    for chunk in dict.fromkeys(chunks(text)):
        terms = terms_of(chunk)
        if len(terms) != 1 or frequency(terms[0]) or (word := folded(chunk)) in questions.NO_TOPIC:
            continue
        real = is_word(word)
        if (len(word) < _SURE_SLIP_LETTERS if real is None else real) or index.timeline.speakers.knows(word):
            continue
        if spellings := one_slip_from(word):
            stemmed = stems(spellings)
            if known := index.words.known(stemmed):
                held = [spelling for spelling, stem in zip(spellings, stemmed, strict=True) if stem in known]
                found[chunk] = next(filter(is_word, held), held[0])
            if (tried := tried + 1) == _MAX_SLIPS:
                break
    return found


def _replaced(text: str, slips: dict[str, str]) -> str:
    for typed, meant in slips.items():
        text = re.sub(rf"\b{typed}\b", meant.title() if typed.istitle() else meant, text)
    return text


def _rarest(terms: list[str], index: BM25Retriever) -> list[str]:
    distinct = list(dict.fromkeys(terms))
    if len(distinct) <= MAX_TERMS:
        return distinct
    return sorted(filter(index.frequency, distinct), key=index.frequency)[:MAX_TERMS]
