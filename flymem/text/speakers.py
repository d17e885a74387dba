"""Finds the speakers that a query names: in full or by first name in any letter case, or by surname."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from flymem.text.english import STOP_WORDS
from flymem.text.tokens import words as folded_words

_MAX_NAME_WORDS = 4
# Scripts that leave no spaces count each character as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_POSSESSIVE = re.compile(r"['’]s\b", re.IGNORECASE)
# After these a word is a thing or a month, even if someone goes by it: "a user", "my assistant", "in May".
_NOT_BEFORE_A_NAME = frozenset(["a", "an", "my", "our", "new", "each", "every", "in", "last"])
_ALSO_WORDS = STOP_WORDS | {"will", "may", "can", "us"}
_BEFORE_A_NAME = frozenset(["did", "does", "is", "was", "has", "about", "with"])

_Alias = tuple[str, ...]


class Naming(NamedTuple):
    speakers: list[str]
    names: str
    """The words that named them."""
    topic: str
    """The query without those words."""
    first_person: str
    """The query as they would ask it of themselves, which is nearer to what they said."""


class Speakers:
    """The names that are in use. It never changes."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}
        self._by_word: dict[str, dict[_Alias, frozenset[str]]] = {}

    def changed(self, changes: Mapping[str, int]) -> "Speakers":
        """These speakers with so many more uses of each name, or fewer. A name goes with its last use."""
        if not any(changes.values()):
            return self
        new, holders = Speakers(), dict[tuple[str, _Alias], set[str]]()
        new._uses, new._by_word = self._uses.copy(), self._by_word.copy()
        for name, change in changes.items():
            before = new._uses.pop(name, 0)
            if before + change:
                new._uses[name] = before + change
            for word, alias in _aliases(name) if bool(before) != bool(before + change) else ():
                if (word, alias) not in holders:
                    holders[word, alias] = set(self._by_word.get(word, {}).get(alias, ()))
                holders[word, alias] ^= {name}
        for (word, alias), names in holders.items():
            if new._by_word.get(word) is self._by_word.get(word):
                new._by_word[word] = dict(self._by_word.get(word, {}))
            new._by_word[word][alias] = frozenset(names)
            if not names:
                del new._by_word[word][alias]
        for word in {word for word, _ in holders if not new._by_word[word]}:
            del new._by_word[word]
        return new

    def knows(self, word: str) -> bool:
        """Whether a word in lower case starts some way to write a speaker's name."""
        return word in self._by_word

    def named_in(self, query: str) -> Naming:
        found = self._find(query) if self._by_word else []
        if not found:
            return Naming([], "", query, query)
        topic, first_person, position = [], [], 0
        for start, end, _ in found:
            possessive = _POSSESSIVE.match(query, end)
            topic.append(query[position:start])
            first_person += [topic[-1].removesuffix("the "), "my" if possessive else "I"]
            position = possessive.end() if possessive else end
        speakers = sorted(set[str]().union(*(known for _, _, known in found)))
        names = " ".join(query[start:end] for start, end, _ in found)
        rest = " ".join([*topic, query[position:]])
        if STOP_WORDS.issuperset(folded_words(rest)):
            return Naming(speakers, "", query, query)
        return Naming(speakers, names, rest, "".join([*first_person, query[position:]]))

    def _find(self, query: str) -> list[tuple[int, int, frozenset[str]]]:
        if self._by_word.keys().isdisjoint(_WORD.findall(query.casefold())):
            return []
        matches = list(_WORD.finditer(query))
        words = [match[0].casefold() for match in matches]
        found, resume = [], 0
        for at, word in enumerate(words):
            if at < resume or word not in self._by_word or (at and words[at - 1] in _NOT_BEFORE_A_NAME):
                continue
            proper = at > 0 and (matches[at][0].istitle() or words[at - 1] in _BEFORE_A_NAME)
            if length := self._name_length(words[at : at + _MAX_NAME_WORDS], proper and len(word) > 1):
                resume = at + length
                aliases = self._by_word[word]
                known = aliases.get(tuple(words[at:resume])) or aliases[()]
                found.append((matches[at].start(), matches[resume - 1].end(), known))
        return found

    def _name_length(self, words: list[str], proper: bool) -> int:
        """How many of these words are a name. "Will" and surnames count only as `proper` names."""
        aliases = self._by_word[words[0]]
        for length in range(len(words), 1, -1):
            if tuple(words[:length]) in aliases:
                return length
        if (words[0],) in aliases:
            return int(proper or words[0] not in _ALSO_WORDS)
        return int(proper and () in aliases)


def _aliases(name: str) -> set[tuple[str, _Alias]]:
    """Each way to write the name, under its first word. The empty alias marks a surname."""
    words = _WORD.findall(name.casefold())[:_MAX_NAME_WORDS]
    if not any(map(str.isalpha, "".join(words))):
        return set()
    aliases: set[tuple[str, _Alias]] = {(words[0], tuple(words))}
    titled = name.split()[0].endswith(".")
    parts = [word for word in words[titled:] if len(word) > 1 and word.isalpha()]
    if parts:
        aliases.add((parts[0], (parts[0],)))
    if len(parts) > 1:
        aliases.add((parts[-1], ()))
    return aliases
