"""The words that a mistyped one may have been meant to be."""

from string import ascii_lowercase

_ALPHABETS = (ascii_lowercase, "абвгдежзиклмнопрстуфхцчшщъыьэюяієў", "αβγδεζηθικλμνξοπρστυφχψω")
_SHORTEST, _LONGEST = 4, 24


def one_slip_from(word: str) -> list[str]:
    """Each spelling a letter away, the likeliest kinds of slip first. None for a short word or a code."""
    if not (_SHORTEST <= len(word) <= _LONGEST and word.isalpha()):
        return []
    letters = next((alphabet for alphabet in _ALPHABETS if word[0] in alphabet), "")
    if not letters:
        return []
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    return [
        *(head + letter + tail for head, tail in cuts for letter in letters),
        *(head + tail[1] + tail[0] + tail[2:] for head, tail in cuts[:-2]),
        *(head + tail[1:] for head, tail in cuts[:-1]),
        *(head + letter + tail[1:] for head, tail in cuts[:-1] for letter in letters),
    ]
