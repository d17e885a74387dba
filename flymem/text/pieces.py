"""Cuts a long memory into the pieces that get a code each.

One vector for a page of text blurs every fact on it, and models ignore what lies past their window.
Sizes are in UTF-8 bytes, which follow token counts across scripts better than characters do.
"""

import re
import textwrap

WHOLE_BYTES = 512
PIECE_BYTES = 256

_SENTENCE_END = re.compile(r"(?<=[.!?…؟।])\s+|(?<=[。！？])|\n+")


def split_pieces(text: str) -> list[str]:
    """At least one piece. Short sentences share a piece, but the last, often the point, stands alone."""
    if _size(text) <= WHOLE_BYTES:
        return [text]
    parts = [part for sentence in _SENTENCE_END.split(text) for part in _cut(sentence.strip())]
    return _pack(parts[:-1]) + parts[-1:] or [""]


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _cut(sentence: str) -> list[str]:
    size = _size(sentence)
    if size <= WHOLE_BYTES:
        return [sentence] if sentence else []
    width = PIECE_BYTES * len(sentence) // size
    # textwrap takes quadratic time to break a long run without ASCII spaces, so it is handed none.
    spaced = re.sub(rf"\S{{{width}}}", r"\g<0> ", " ".join(sentence.split()))
    return textwrap.wrap(spaced, width, break_on_hyphens=False)


def _pack(parts: list[str]) -> list[str]:
    pieces: list[str] = []
    for part in parts:
        if pieces and _size(pieces[-1]) + _size(part) < PIECE_BYTES:
            pieces[-1] += " " + part
        else:
            pieces.append(part)
    return pieces
