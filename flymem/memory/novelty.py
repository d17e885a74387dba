"""How new a text is to a namespace, and whether it only repeats a memory.

Embeddings barely notice a "not", another number or another name, and those are what make a fact new. So the
score discounts the cosine for each, and skipping, which loses text, does not trust the cosine at all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import regex

from flymem.embedders import Embedder
from flymem.memory.records import Hit, Record
from flymem.text.english import STOP_WORDS
from flymem.text.pieces import split_pieces
from flymem.text.tokens import tokenize

NEAREST = 10

_DISCOUNT = 0.5
_SAME_SUBJECT = 0.6  # the similarity from which a later memory may have overruled an earlier one
_TOKEN = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
_BEFORE_A_SENTENCE = frozenset('.!?:"')
_NEGATIONS = frozenset({"no", "not", "never", "none", "nobody", "nothing", "neither", "nor", "without"})
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve twenty hundred thousand"
_NUMBER_WORDS = frozenset(_NUMBERS.split())
_FILLER = regex.compile(r"(?<!\S)(?:the|really|actually|honestly|by the way|btw|fyi|um),?\s+", regex.I)
_CONTRACTIONS = {
    **{"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not"},
    **{"'m": " am", "'re": " are", "'ve": " have", "'ll": " will", "it's": "it is"},
}
_CONTRACTION = regex.compile(rf"(?:{'|'.join(_CONTRACTIONS)})\b", regex.I | regex.ASCII)
# A repeat in another session is the usual repeat, and the others say nothing about the fact itself.
_FREE_FIELDS = ("session", "expires", "index", "replaces")


@dataclass(frozen=True)
class Novelty:
    """`score` is 0 for what a memory already says and 1 for what none is like. `nearest` is closest first."""

    score: float
    nearest: list[Hit]


def novelty_of(text: str, hits: Sequence[Hit], embedder: Embedder, k: int) -> Novelty:
    """A long text is as new as its newest piece. Codes only estimate a cosine, so hits are embedded again."""
    pieces = split_pieces(text)
    stored = [(hit, piece) for hit in hits for piece in split_pieces(hit.text)]
    vectors = embedder([*pieces, *(piece for _, piece in stored)])
    cosines = (vectors[: len(pieces)] @ vectors[len(pieces) :].T).clip(0, 1)
    theirs = [_Details(piece) for _, piece in stored]
    for row, ours in zip(cosines, map(_Details, pieces), strict=True):
        row *= [_DISCOUNT ** ours.differences_from(other) for other in theirs]
    closest_first = (stored[at][0] for at in (-cosines.max(axis=0)).argsort(kind="stable"))
    nearest = {hit.id: hit for hit in closest_first}
    return Novelty(round(1 - float(cosines.max(axis=1).min()), 4), list(nearest.values())[:k])


def repeated(new: Record, given: Mapping[str, Any], hits: Sequence[Hit]) -> Hit | None:
    """The memory that makes `new` needless. `given` are the fields that its author set."""
    if given.get("replaces"):
        return None
    wording = _wording(new.text)
    compared = {"speaker", "kind", "derived", *given}.difference(_FREE_FIELDS)
    for hit in sorted(hits, key=Hit.chronology, reverse=True):
        if _wording(hit.text) != wording:
            # Said again after "I don't like tea", "I like tea" is news.
            if hit.similarity >= _SAME_SUBJECT and hit.speaker == new.speaker:
                return None
        elif (
            not hit.replaced_by
            and _outlives(hit, new)
            and all(getattr(hit, name) == getattr(new, name) for name in compared)
        ):
            return hit
    return None


class _Details:
    def __init__(self, text: str) -> None:
        tokens = _TOKEN.findall(_spelled_out(text))
        self._terms = set(tokenize(" ".join(tokens)))
        self._negated = any(token.lower() in _NEGATIONS for token in tokens)
        pairs = list(pairwise([".", *tokens]))
        inner = (token for before, token in pairs if before not in _BEFORE_A_SENTENCE or token[0].isdigit())
        self._specifics = set(tokenize(" ".join(filter(_is_specific, inner))))
        self._maybe_specifics = set(tokenize(" ".join(filter(_is_specific, tokens))))

    def differences_from(self, stored: "_Details") -> int:
        """Any word that opens a sentence has a capital, so it counts only if nothing else is new."""
        new = self._terms - stored._terms
        specific = bool(new & self._specifics) or (bool(new) and new <= self._maybe_specifics)
        return (self._negated != stored._negated) + specific


def _is_specific(token: str) -> bool:
    """A name or a number."""
    word = token.lower()
    if word in STOP_WORDS or word in _NEGATIONS:
        return False
    return token[0].isupper() or token[0].isdigit() or word in _NUMBER_WORDS


def _spelled_out(text: str) -> str:
    return str(_CONTRACTION.sub(lambda found: _CONTRACTIONS[found[0].lower()], text.replace("’", "'")))


def _wording(text: str) -> list[str]:
    """Words and signs in order. Only a word's first letter is folded, because "5 mW" is not "5 MW"."""
    plain = _FILLER.sub("", _spelled_out(text)).rstrip().rstrip(".!。")
    return [t.lower() if t.isalpha() and t.istitle() else t for t in _TOKEN.findall(plain)] or [text]


def _outlives(stored: Record, new: Record) -> bool:
    return stored.expires is None or (new.expires is not None and new.expires <= stored.expires)
