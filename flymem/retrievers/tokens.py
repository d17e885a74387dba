"""Text to search terms, in any script.

Case, Unicode forms and accents are folded and English is stemmed. Scripts that are written without spaces
become overlapping pairs of characters, and Chinese characters also count singly, since many are words.
"""

import threading
import unicodedata
from itertools import chain
from typing import Literal

import regex
import Stemmer

from flymem.retrievers.english import BASE_FORMS, STOP_WORDS

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"[{_UNSPACED}]+|[[\p{{L}}\p{{N}}][\p{{M}}]--[{_UNSPACED}]]+|\p{{Emoji_Presentation}}", regex.V1
)
_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]")
_HAN = regex.compile(r"\p{Han}")
_ACCENTS_AND_INVISIBLES = regex.compile(r"[\u0300-\u036f\u00ad\u200c\u200d\u2060\ufe00-\ufe0f]+")
_LONG_RUN_OF_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")
_ASCII_FOLD = bytes(ord(chr(c).lower()) if c < 128 and chr(c).isalnum() else 32 for c in range(256))
_CACHED_WORDS = 200_000
_LONGEST_CACHED = 32


class _Terms(dict[str, tuple[str, ...]]):
    """Each word's terms, none for a stop word. Most words repeat, so they are worked out once."""

    _local = threading.local()  # A stemmer is not safe to share between threads.

    def __missing__(self, word: str) -> tuple[str, ...]:
        terms = () if word in STOP_WORDS else self._split(word)
        if len(self) >= _CACHED_WORDS:
            self.clear()
        if len(word) <= _LONGEST_CACHED:
            self[word] = terms
        return terms

    def _split(self, word: str) -> tuple[str, ...]:
        if _IS_UNSPACED.match(word):
            pairs = (word[at : at + 2] for at in range(len(word) - 1))
            return (word,) if len(word) == 1 else (*pairs, *_HAN.findall(word))
        if not hasattr(self._local, "stemmer"):
            self._local.stemmer = Stemmer.Stemmer("english", 0)
        return (self._local.stemmer.stemWord(BASE_FORMS.get(word, word)),)


_terms_of = _Terms().__getitem__


def words(text: str) -> list[str]:
    """Folded words and unspaced runs, not yet stemmed."""
    if text.isascii():
        return text.encode().translate(_ASCII_FOLD).decode().split()
    folded = _normalized("NFKD", _normalized("NFKD", text).casefold())
    found: list[str] = _WORD.findall(_normalized("NFC", _ACCENTS_AND_INVISIBLES.sub("", folded)))
    return found


def _normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Normalising sorts each run of marks in quadratic time, so runs are cut to Unicode's limit of 30."""
    return unicodedata.normalize(form, _LONG_RUN_OF_MARKS.sub(r"\1", text))


def tokenize(text: str) -> list[str]:
    """Stop words are dropped, unless the text has nothing else."""
    found = words(text)
    return list(chain.from_iterable(map(_terms_of, found))) or found
