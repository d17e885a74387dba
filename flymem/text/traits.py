"""What kind of thing a text says, as a few bits, and a hash of its wording. Both are read when it is indexed.

Most of the words are English. A bit that a language never sets favours none of its memories.
"""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Ids
from flymem.kernels.jit import inlined, kernel, signed

ENDS_ASKING, HOLDS_QUESTION, TELLS_TIME, FIRST_PERSON, SPECIFIC, TELLS_CHANGE, _FILLER = (
    1 << n for n in range(7)
)

_WORDS = {
    FIRST_PERSON: "i me my we our ich wir mein meine je mon ma mi я мы 我 私",
    TELLS_TIME: "ago last next since recently today tonight tomorrow yesterday week weeks weekend month "
    "months year years monday tuesday wednesday thursday friday saturday sunday",
    TELLS_CHANGE: """
        now new instead anymore longer actually correction moved switched changed replaced
        renamed cancelled canceled postponed rescheduled pushed quit sold stopped dropped raised
        lowered gave left ended gone jetzt neu neue neuen neuer statt gekündigt verschoben
        abgesagt umgezogen gewechselt verkauft ab ahora nuevo nueva ya cambiado cambié cancelado
        dejé maintenant nouveau nouvelle désormais annulé changé теперь новый новая новое больше
        вместо перенесли отменили 改 换 換 搬 新 涨 退 辞 卖 停 消 変
    """,
    _FILLER: "a an the please remember btw fyi again just really",
}
_SLOTS = 1024
_PRIME = 1_000_003
_HASH_MASK = (1 << 40) - 1
# Punctuation that two tellings of one thing may differ by. Other signs, as in C++ or -5, are wording.
_IS_SIGN = np.array([c > 32 and chr(c) not in ".,;:!'\"()" for c in range(128)])


def _word_table() -> Ids:
    """An open hash table of (a word's hash, its traits)."""
    table = np.zeros((_SLOTS, 2), np.int64)
    for trait, words in _WORDS.items():
        for word in words.split():
            hashed = 0
            for byte in word.encode():
                hashed = (hashed * _PRIME + byte) & _HASH_MASK
            slot = hashed % _SLOTS
            while table[slot, 0] not in (0, hashed):
                slot = (slot + 1) % _SLOTS
            table[slot] = hashed, table[slot, 1] | trait
    return table


_TABLE = _word_table()


def traits_of(texts: list[str]) -> NDArray[np.int32]:
    """Two rows: each text's bits, and a hash that is equal where only case, punctuation or fillers differ."""
    encoded = [text.encode() if text.isascii() else _plain(text) for text in texts]
    ends = np.cumsum([len(text) + 1 for text in encoded], dtype=np.int64)
    found = np.zeros((2, len(texts)), np.int32)
    _scan(np.frombuffer(b" ".join([*encoded, b""]), np.uint8), ends, _TABLE, _IS_SIGN, found)
    return found


def _plain(text: str) -> bytes:
    for mark, plain in zip("？؟。，！’", "??.,!'", strict=True):
        text = text.replace(mark, plain)
    return text.encode(errors="replace")


@kernel
def _scan(text: Bytes, ends: Ids, table: Ids, is_sign: NDArray[np.bool_], found: NDArray[np.int32]) -> None:
    start = 0
    for number in range(len(ends)):
        traits = word = wording = depth = 0
        asking = False
        for at in range(start, ends[number]):
            byte = signed(text[at])
            letter, digit = 97 <= byte | 32 <= 122, 48 <= byte <= 57
            # From 0xE2 on, a character is a sign or of a script without spaces, and starts a word.
            if word and (byte >= 0xE2 or (byte < 0x80 and not (letter or digit))):
                trait = _trait(word, table)
                traits |= trait
                wording = wording if trait & _FILLER else (wording * _PRIME + word) & _HASH_MASK
                word = 0
            if letter or digit or byte >= 0x80:
                word = (word * _PRIME + (byte | 32 if letter else byte)) & _HASH_MASK
                asking = asking and depth > 0
            elif is_sign[byte]:
                wording = (wording * _PRIME + byte) & _HASH_MASK
            mid_sentence = at - start > 1 and text[at - 1] == 32 and 97 <= text[at - 2] <= 122
            if digit or (mid_sentence and 65 <= byte <= 90 and 97 <= text[at + 1] <= 122):
                traits |= SPECIFIC
            # What follows a question in brackets, such as an attachment, does not end the asking.
            depth = max(0, depth + (byte == 91) - (byte == 93))
            if byte == 63:
                traits |= HOLDS_QUESTION
                asking = True
        found[0, number] = traits & ~_FILLER | (ENDS_ASKING if asking else 0)
        found[1, number] = (wording ^ wording >> 31) & 0x7FFFFFFF
        start = ends[number]


@inlined
def _trait(word: int, table: Ids) -> int:
    slot = word % _SLOTS
    while table[slot, 0] and table[slot, 0] != word:
        slot = (slot + 1) % _SLOTS
    return int(table[slot, 1])
