"""Text to search terms, in any script.

Case, Unicode forms and the marks that people leave out when typing are folded, and English is stemmed. A
dotted, joined or camelCase name counts whole and in parts. Scripts that are written without spaces become
overlapping pairs of characters, and Chinese characters also count singly, since many are words.
"""

import threading
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Literal

import regex
import Stemmer

from flymem.text.english import BASE_FORMS, STOP_WORDS

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_JOINERS = "._-@/:"
_CHUNK = regex.compile(
    rf"[{_UNSPACED}]+|[[\p{{L}}\p{{N}}\p{{M}}{regex.escape(_JOINERS)}]--[{_UNSPACED}]]+|\p{{Emoji_Presentation}}",
    regex.V1,
)
_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]")
_HAN = regex.compile(r"\p{Han}")
# Accents; Hebrew and Arabic vowel points; the Devanagari nukta; and characters that are not seen.
_OPTIONAL_MARKS = regex.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u093c"
    r"\u00ad\u200c\u200d\u2060\ufe00-\ufe0f]+"
)
_LONG_RUN_OF_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")
# Between fooBar, HTTPServer, 50mg and v2.
_INNER_BORDER = regex.compile(
    r"(?<=\p{Ll})(?=\p{Lu})|(?<=\w)(?=\p{Lu}\p{Ll}{2})|(?<=^\d{1,9})(?=\p{L}{1,4}$)|(?<=^[vV])(?=\d+$)"
)
# What two spellings of one name may differ by. Between digits a dash stays, since 1-2 is not 12.
_NO_PART_OF_A_NAME = regex.compile(r"^v(?=\d)|(?<!\d)[_-]|[_-](?!\d)")
_ASCII_CHUNKS = bytes(c if c < 128 and (chr(c).isalnum() or chr(c) in _JOINERS) else 32 for c in range(256))
_SPLIT_AT_JOINERS = str.maketrans(_JOINERS, " " * len(_JOINERS))
_CACHED_CHUNKS = 200_000
_LONGEST_CACHED = 32
_LONGEST_NAME = 200


def _plain_letters() -> Iterator[tuple[int, str]]:
    """Letters such as ł and ø, whose stroke or hook is no mark to Unicode, and so needs its own entry."""
    for point in (*range(0xC0, 0x2B0), *range(0x490, 0x500)):
        base, modified, _ = unicodedata.name(chr(point), "").partition(" WITH ")
        if modified:
            with suppress(KeyError):
                yield point, unicodedata.lookup(base).lower()


_AS_TYPED = dict(_plain_letters()) | str.maketrans(
    {
        "ı": "i",
        "ð": "d",
        "þ": "th",
        "æ": "ae",
        "œ": "oe",
        "ə": "e",
        "ŋ": "n",
        "ى": "ي",
        "ی": "ي",
        "ک": "ك",
        "ة": "ه",
    }
    | {chr(zero + n): str(n) for zero in (0x660, 0x6F0, 0x966) for n in range(10)}
)
_LATIN_AS_TYPED = {point: plain for point, plain in _AS_TYPED.items() if point < 0x2B0}


class _Terms(dict[str, tuple[str, ...]]):
    """Each chunk's terms, none for a stop word. Most chunks repeat, so they are worked out once."""

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        terms = tuple(_split(chunk.strip(_JOINERS)))
        if len(self) >= _CACHED_CHUNKS:
            self.clear()
        if len(chunk) <= _LONGEST_CACHED:
            self[chunk] = terms
        return terms


terms_of = _Terms().__getitem__
_local = threading.local()  # A stemmer is not safe to share between threads.


def with_plain_latin(text: str) -> str:
    """With Latin letters as they are typed without their strokes and ligatures: `Bodø` as `bodo`."""
    return text if text.isascii() else text.lower().translate(_LATIN_AS_TYPED)


def chunks(text: str) -> list[str]:
    """Words, joined names and unspaced runs, in their own letter case, without optional marks."""
    if text.isascii():
        return text.encode().translate(_ASCII_CHUNKS).decode().split()
    found: list[str] = _CHUNK.findall(_normalized("NFC", _OPTIONAL_MARKS.sub("", _normalized("NFKD", text))))
    return found


def words(text: str) -> list[str]:
    """Folded words and unspaced runs, not yet stemmed."""
    return folded(" ".join(chunks(text))).translate(_SPLIT_AT_JOINERS).split()


def tokenize(text: str) -> list[str]:
    """A text's terms. Stop words are dropped, unless the text has nothing else."""
    return list(chain.from_iterable(map(terms_of, chunks(text)))) or words(text)


def folded(word: str) -> str:
    return word.lower() if word.isascii() else word.casefold().translate(_AS_TYPED)


def stems(folded_words: list[str]) -> list[str]:
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english", 0)
    found: list[str] = _local.stemmer.stemWords([BASE_FORMS.get(word, word) for word in folded_words])
    return found


def _split(chunk: str) -> list[str]:
    if chunk.isascii() and chunk.isalpha() and chunk[1:].islower():
        return _stems_of([chunk.lower()])
    if _IS_UNSPACED.match(chunk):
        pairs = [chunk[at : at + 2] for at in range(len(chunk) - 1)]
        return [*pairs, *_HAN.findall(chunk)] if pairs else [chunk]
    found: list[str] = []
    # An address holds dotted names, those hold words, and a word may be several in camelCase.
    for name in (names := regex.split("[@/:]+", chunk)):
        for word in (joined := name.translate(_SPLIT_AT_JOINERS).split()):
            parts = _INNER_BORDER.split(word) if len(word) <= _LONGEST_NAME else [word]
            found += [*parts, word] if len(parts) > 1 else parts
        found += _whole(name, joined)
    return _stems_of([folded(word) for word in found + _whole(chunk, names)])


def _whole(name: str, parts: list[str]) -> list[str]:
    return [_NO_PART_OF_A_NAME.sub("", name.lower())] if len(parts) > 1 and len(name) <= _LONGEST_NAME else []


def _stems_of(folded_words: list[str]) -> list[str]:
    return stems([word for word in folded_words if word not in STOP_WORDS])


def _normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Normalising sorts each run of marks in quadratic time, so runs are cut to Unicode's limit of 30."""
    return unicodedata.normalize(form, _LONG_RUN_OF_MARKS.sub(r"\1", text))
