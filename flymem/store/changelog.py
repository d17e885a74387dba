"""The change log: for each commit to a namespace, its new version and the keys that it touched.

A version is the count of commits times VERSION_STEP, plus a random part. It is counted under the
namespace's row lock, so versions appear in order and without gaps. A reader that finds a gap has been away
for longer than the log is kept. One that does not find its own version has seen commits that a restored
backup or a failover took back. Either loads the namespace again.
"""

import secrets
from collections.abc import Sequence

import numpy as np

from flymem.arrays import Ids

KEPT_COMMITS = 1024
TRIM_EVERY = 128
ABSENT = 0
VERSION_STEP = 2**28


def random_version() -> int:
    """A number for a new namespace or profile, that no former or restored one will be taken for."""
    return 1 + secrets.randbits(62)


def keys_between(
    since: int, version: int, entries: Sequence[tuple[int, bytes]], most: int
) -> list[int] | None:
    """The keys that the entries after `since` touched.

    None unless the entries lead from it to `version`, or if they name more than `most` keys.
    """
    runs = dict(entries)
    if (
        not {since, version} <= runs.keys()
        or len(runs) != version // VERSION_STEP - since // VERSION_STEP + 1
    ):
        return None
    del runs[since]
    pairs = np.frombuffer(b"".join(runs.values()), "<i8").reshape(-1, 2).tolist()
    if sum(max(last - first + 1, 0) for first, last in pairs) > most:
        return None
    return sorted({key for first, last in pairs for key in range(first, last + 1)})


def encode_runs(keys: Ids) -> bytes:
    """Ascending keys as (first, last) pairs, so that a bulk write logs sixteen bytes."""
    if len(keys) < 2:
        return keys.repeat(2).astype("<i8").tobytes()
    breaks = np.flatnonzero(np.diff(keys) != 1)
    firsts, lasts = keys[np.append(0, breaks + 1)], keys[np.append(breaks, -1)]
    return np.column_stack([firsts, lasts]).astype("<i8").tobytes()
