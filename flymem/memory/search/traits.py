"""What kind of thing a text says, as a few bits that are read once, when it is indexed.

The word lists are English. In another language those bits are never set, so they favour no memory.
"""

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Ids
from flymem.codes.jit import inlined, kernel

ENDS_ASKING, HOLDS_QUESTION, TELLS_TIME, FIRST_PERSON, SPECIFIC = 1, 2, 4, 8, 16

_WORDS = {
    FIRST_PERSON: "i me my we our",
    TELLS_TIME: "ago last next since recently today tonight tomorrow yesterday week weeks weekend month "
    "months year years monday tuesday wednesday thursday friday saturday sunday",
}
_SLOTS = 1024
_LETTER_BITS = 5


def _word_table() -> Ids:
    """An open hash table of (word, trait), a word being its letters at five bits each."""
    table = np.zeros((_SLOTS, 2), np.int64)
    for trait, words in _WORDS.items():
        for word in words.split():
            packed = sum((ord(letter) & 31) << _LETTER_BITS * n for n, letter in enumerate(reversed(word)))
            slot = packed % (_SLOTS - 3)
            while table[slot, 0]:
                slot += 1
            table[slot] = packed, trait
    return table


_TABLE = _word_table()


def traits_of(texts: list[str]) -> NDArray[np.int32]:
    encoded = [text.replace("？", "?").replace("؟", "?").encode(errors="replace") for text in texts]
    ends = np.cumsum([len(text) + 1 for text in encoded], dtype=np.int64)
    traits = np.zeros(len(texts), np.int32)
    _scan(np.frombuffer(b" ".join([*encoded, b""]), np.uint8), ends, _TABLE, traits)
    return traits


@kernel
def _scan(text: Bytes, ends: Ids, table: Ids, traits: NDArray[np.int32]) -> None:
    start = 0
    for number in range(len(ends)):
        found = word = depth = 0
        asking = False
        for at in range(start, ends[number]):
            byte = text[at]
            # 0xE2 starts curly quotes and dashes; other lead bytes start letters.
            if 97 <= byte | 32 <= 122 or (byte >= 0xC3 and byte != 0xE2):
                word = (word << _LETTER_BITS | byte & 31) & (1 << 55) - 1
            elif byte < 0x80 or byte >= 0xC0:
                found |= _trait(word, table)
                word = 0
            mid_sentence = at - start > 1 and text[at - 1] == 32 and 97 <= text[at - 2] <= 122
            if 48 <= byte <= 57 or (mid_sentence and 65 <= byte <= 90 and 97 <= text[at + 1] <= 122):
                found |= SPECIFIC
            # What follows a question in brackets, such as an attachment, does not end the asking.
            depth = max(0, depth + (byte == 91) - (byte == 93))
            if byte == 63:
                found |= HOLDS_QUESTION
                asking = True
            elif word and not depth:
                asking = False
        traits[number] = found | (ENDS_ASKING if asking else 0)
        start = ends[number]


@inlined
def _trait(word: int, table: Ids) -> int:
    slot = word % (_SLOTS - 3)
    while table[slot, 0] and table[slot, 0] != word:
        slot += 1
    return int(table[slot, 1])
