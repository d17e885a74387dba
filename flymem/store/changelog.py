"""The change log: for each commit to a namespace, its new version and the keys that it touched.

A version is counted under the namespace's row lock, so versions appear in order and without gaps. A
reader that finds a gap has been away for longer than the log is kept, and loads the namespace again.
"""

import secrets
from collections.abc import Iterable

import numpy as np

from flymem.arrays import Ids

KEPT_COMMITS = 1024
TRIM_EVERY = 128
ABSENT = 0


def first_version() -> int:
    """Random, so that a namespace which was emptied and filled again is not taken for its former self."""
    return 1 + secrets.randbits(62)


def encode_runs(keys: Ids) -> bytes:
    """Ascending keys as (first, last) pairs, so that a bulk write logs sixteen bytes."""
    if len(keys) < 2:
        return keys.repeat(2).astype("<i8").tobytes()
    breaks = np.flatnonzero(np.diff(keys) != 1)
    firsts, lasts = keys[np.append(0, breaks + 1)], keys[np.append(breaks, -1)]
    return np.column_stack([firsts, lasts]).astype("<i8").tobytes()


def decode_runs(entries: Iterable[bytes]) -> list[int]:
    runs = np.frombuffer(b"".join(entries), "<i8").reshape(-1, 2).tolist()
    return sorted({key for first, last in runs for key in range(first, last + 1)})
