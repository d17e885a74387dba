"""Step 1: read a query against one namespace, for its keywords, speakers, periods and kind."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from typing import NamedTuple

import numpy as np

from flymem.arrays import Ids
from flymem.index.snapshot import SearchIndex
from flymem.index.terms import hashed, speaker_terms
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
    keywords: list[str]
    terms: Ids
    """Of the keywords, and then of the words that named speakers."""
    speakers: Ids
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
    naming = index.speakers.named_in(corrected)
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
    keywords = [] if kind.no_topic == 1 else _rarest(terms or tokenize(topic), index)
    names = [word for word in dict.fromkeys(tokenize(naming.names)) if word not in keywords][:MAX_TERMS]
    speakers = speaker_terms(naming.speakers)
    return Query(
        text,
        (index.speakers.named_in(text) if slips and is_word("a") is None else naming).first_person,
        keywords,
        hashed(keywords + names),
        speakers,
        int(index.frequencies(speakers).sum()) / len(index) if len(speakers) else 0.0,
        np.array([[day.toordinal() for day in period] for period in periods]) if periods else _NO_PERIODS,
        now.toordinal(),
        last_time,
        lately,
        kind,
    )


def _slips(text: str, index: SearchIndex, is_word: IsWord) -> dict[str, str]:
    """For words that no memory holds, the likeliest word that one does and that is a letter away."""
    suspects = {}
    for chunk in dict.fromkeys(chunks(text)):
        if len(terms := terms_of(chunk)) == 1 and (word := folded(chunk)) not in questions.NO_TOPIC:
            real = is_word(word)
            if not ((len(word) < _SURE_SLIP_LETTERS if real is None else real) or index.speakers.knows(word)):
                suspects[chunk] = terms[0]
    found, tried = {}, 0
    for chunk, known in zip(suspects, _frequencies(suspects.values(), index), strict=True):
        if not known and (spellings := one_slip_from(folded(chunk))):
            if held := list(compress(spellings, _frequencies(stems(spellings), index))):
                found[chunk] = next(filter(is_word, held), held[0])
            if (tried := tried + 1) == _MAX_SLIPS:
                break
    return found


def _frequencies(stemmed: Collection[str], index: SearchIndex) -> list[int]:
    return index.frequencies(hashed(stemmed)).tolist() if stemmed else []


def _replaced(text: str, slips: dict[str, str]) -> str:
    for typed, meant in slips.items():
        text = re.sub(rf"\b{typed}\b", meant.title() if typed.istitle() else meant, text)
    return text


def _rarest(terms: list[str], index: SearchIndex) -> list[str]:
    distinct = list(dict.fromkeys(terms))
    if len(distinct) <= MAX_TERMS:
        return distinct
    frequencies = dict(zip(distinct, _frequencies(distinct, index), strict=True))
    return sorted(filter(frequencies.get, distinct), key=frequencies.__getitem__)[:MAX_TERMS]
