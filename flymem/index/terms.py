"""The search layer of a memory: its terms, codes, day and traits.

A term is a 56-bit hash. An indexed memory's first term stands for its speaker and its second for its session,
so that one dictionary and one set of postings serve all three. Its words follow, once for each time that they
occur, equal ones together. A memory that is not indexed has a row with no terms and no codes.
"""

import zlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain

import numpy as np
from xxhash import xxh3_64_intdigest

from flymem.arrays import Ids
from flymem.errors import DamageError
from flymem.index.table import Table, numbered
from flymem.store import Row
from flymem.text.tokens import tokenize
from flymem.text.traits import traits_of

TERM_BITS = 56
LABELS = 2
NO_DAY = -(10**8)

_EPOCH_DAY = datetime(1970, 1, 1).toordinal()
# No word starts with a control character.
_SPEAKER, _SESSION = "\0", "\1"


def term_of(word: str) -> int:
    return xxh3_64_intdigest(word.encode(errors="replace")) >> (64 - TERM_BITS)


def hashed(words: Iterable[str]) -> Ids:
    return np.array(list(map(term_of, words)), np.int64)


def speaker_terms(names: Iterable[str]) -> Ids:
    return hashed(_SPEAKER + name for name in names)


NO_SESSION = term_of(_SESSION)


class _Hashes(dict[str, int]):
    def __missing__(self, word: str) -> int:
        term = self[word] = term_of(word)
        return term


def search_table(rows: Sequence[Row], code_bytes: int) -> Table:
    sizes = {len(row.codes) for row in rows if row.codes is not None}
    if any(not (size and code_bytes) or size % code_bytes for size in sizes):  # The kernels check no bounds.
        raise DamageError("a memory's code cannot be used")
    words = [
        [_SPEAKER + (row.speaker or ""), _SESSION + (row.session or ""), *sorted(tokenize(row.text))]
        if row.codes
        else []
        for row in rows
    ]
    traits, wordings = traits_of([row.text if row.codes else "" for row in rows]).tolist()
    numbers = [
        [row.key for row in rows],
        list(map(len, words)),
        [len(row.codes) // code_bytes if row.codes else 0 for row in rows],
        list(map(_day, rows)),
        traits,
        # The same words from another speaker are no repeat.
        [wording ^ _speaker_hash(row.speaker) for wording, row in zip(wordings, rows, strict=True)],
    ]
    terms = _Hashes()
    dictionary, entries = numbered(np.fromiter(map(terms.__getitem__, chain.from_iterable(words)), np.int64))
    codes = np.frombuffer(b"".join([row.codes or b"" for row in rows]), np.uint8)
    names = {terms[_SPEAKER + name]: name for name in {row.speaker for row in rows if row.codes} if name}
    return Table(
        np.array(numbers, np.int64), dictionary, entries, codes.reshape(sum(numbers[2]), code_bytes), names
    )


def _day(row: Row) -> int:
    """The date on the speaker's own calendar, which is the one that a query will name."""
    return NO_DAY if row.instant is None else (row.instant // 10**6 + row.utc_offset) // 86_400 + _EPOCH_DAY


@lru_cache(maxsize=1024)
def _speaker_hash(speaker: str | None) -> int:
    return zlib.crc32((speaker or "").encode()) >> 1
