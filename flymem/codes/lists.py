"""Sorting compact codes into lists of near neighbours, from the codes alone.

A code is in the list with the nearest centre, its home. Those nearest to the border of another list are in
that one too. A list that has outgrown its size is split by k-means, and its codes choose their lists anew.
New rows that resemble each other more than any list start their own. Nothing else trains them, so the same
steps serve a million codes at once and a slow stream that drifts.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Bytes, Floats, Ids, Mask
from flymem.codes.compact import Compact
from flymem.kernels.jit import kernel
from flymem.kernels.lanes import dot
from flymem.threads import in_parallel, split

Result = TypeVar("Result")
Choices = NDArray[np.int32]
"""Each row's home and its second list, which is the home again for a row that is in one list only."""

_SHARE_IN_TWO_LISTS = 0.3
_RIVALS = 6  # How many of the nearest centres a second list is chosen from.
_APART = 0.3  # A centre that resembles the home is worth less as a second: queries read both anyway.
_SMALLEST_LIST = 32
_LISTS_A_ROOT = (
    8  # So many times the root of the count. More lists fit closer, and take longer to choose from.
)
_MOST_PARTS = 96
_SAMPLE_FOR_A_PART = 64
_STEPS = 5
_VALUES_AT_ONCE = 1 << 20


class Sorter:
    """`codes_of` gives the codes of any rows."""

    def __init__(self, codec: Compact, codes_of: Callable[[Ids], Bytes], threads: int) -> None:
        self._codec, self._codes_of, self._threads = codec, codes_of, threads
        self._centre_codec = codec.heads_alone()

    def with_new_rows(
        self, centres: Bytes, choices: Choices, limits: Ids, count: int
    ) -> tuple[Bytes, Choices, Ids]:
        """The same three once every row up to `count` has its lists.

        `centres` are heads, and `limits` how many rows may be at home in each list before it is split.
        """
        size = max(_SMALLEST_LIST, int(count**0.5 / _LISTS_A_ROOT))
        if len(centres):
            new = np.arange(len(choices), count)
            centres = self._with_new_topics(centres, new, size)
            choices = np.concatenate([choices, self._choose(centres, new)])
            limits = np.pad(limits, (0, len(centres) - len(limits)))
        else:
            centres, limits = self._codes_of(np.arange(1))[:, : self._codec.head_bytes], np.zeros(1, np.int64)
            choices = np.zeros((count, 2), np.int32)
        is_full = np.bincount(choices[:, 0], minlength=len(centres)) > np.maximum(limits, 2 * size)
        return (
            self._split(centres, choices, limits, is_full, size)
            if is_full.any()
            else (centres, choices, limits)
        )

    def _split(
        self, centres: Bytes, choices: Choices, limits: Ids, is_full: Mask, size: int
    ) -> tuple[Bytes, Choices, Ids]:
        homeless = np.flatnonzero(is_full[choices[:, 0]])
        parts = [
            self._centres_of(rows, size, self._threads) for rows in _grouped(homeless, choices[homeless, 0])
        ]
        # Parts take the place of their list, since a scan also reads what shares a block with a list.
        copies = np.ones(len(centres), np.int64)
        copies[is_full] = list(map(len, parts))
        centres, limits, is_new = (
            centres.repeat(copies, axis=0),
            limits.repeat(copies),
            is_full.repeat(copies),
        )
        centres[is_new] = np.concatenate(parts)
        moved = np.flatnonzero(is_full[choices].any(axis=1))
        choices = (copies.cumsum() - 1).astype(np.int32)[choices]
        # One step of k-means across the parts' borders saves a fifth of what a search reads.
        homes = self._choose(centres, homeless, 1)[:, 0]
        settled, homes = homeless[is_new[homes]], homes[is_new[homes]]
        if groups := list(_grouped(settled, homes)):
            means = _side_by_side(lambda rows: self._centres_of(rows, len(rows), 1), groups, self._threads)
            centres[np.unique(homes)] = np.concatenate(means)
        choices[moved] = self._choose(centres, moved)
        # Equal codes cannot be split, so a list is not tried again until it has doubled.
        limits[is_new] = 2 * np.bincount(choices[:, 0], minlength=len(centres))[is_new]
        return centres, choices, limits

    def _with_new_topics(self, centres: Bytes, new: Ids, size: int) -> Bytes:
        """With those of the new rows' own centres that draw half a list, so that a topic stays together."""
        offered = np.concatenate([centres, self._centres_of(new, size, self._threads)])
        drawn = np.bincount(self._choose(offered, new, 1)[:, 0], minlength=len(offered))
        return offered[(np.arange(len(offered)) < len(centres)) | (drawn >= size // 2)]

    def _each_chunk(self, work: Callable[[Floats], Result], rows: Ids, threads: int) -> list[Result]:
        """`work` on the rows' vectors, a few at a time."""
        chunks = split(len(rows), -(-len(rows) * self._codec.dim // _VALUES_AT_ONCE))
        return _side_by_side(lambda some: work(self._vectors(rows[some])), chunks, threads)

    def _vectors(self, rows: Ids) -> Floats:
        return self._codec.unpack(self._codes_of(rows))

    def _centres_of(self, rows: Ids, size: int, threads: int) -> Bytes:
        """The centres of parts of about `size` rows. Many parts are found as parts of parts."""
        random, wanted = np.random.default_rng(len(rows)), round(len(rows) / size)
        count = wanted if wanted <= _MOST_PARTS else min(_MOST_PARTS, round(wanted**0.5))
        sample = self._vectors(
            np.sort(random.permutation(rows)[: max(4, count) * _SAMPLE_FOR_A_PART * (1 + (count == wanted))])
        )
        centres = _k_means(sample, sample[random.permutation(len(sample))[: max(count, 1)]])
        if count < wanted:
            nearest = self._each_chunk(lambda vectors: (vectors @ centres.T).argmax(axis=1), rows, threads)
            groups = list(_grouped(rows, np.concatenate(nearest)))
            if max(map(len, groups)) < 0.9 * len(rows):
                return np.concatenate(
                    _side_by_side(lambda some: self._centres_of(some, size, 1), groups, threads)
                )
        return self._centre_codec.pack(centres)

    def _choose(self, centres: Bytes, rows: Ids, rivals: int = _RIVALS) -> Choices:
        index, directions = self._centre_codec.new_index(), self._centre_codec.directions(centres)
        index.append(centres)
        every = np.packbits(np.arange(-(-len(centres) // 64) * 64) < len(centres), bitorder="little")

        def nearest(vectors: Floats) -> tuple[Choices, Floats]:
            shape = len(vectors), min(rivals, len(centres))
            found, scores = np.empty(shape, np.int64), np.empty(shape, np.float32)
            index.search(vectors, np.empty(0, np.int64), every, found, scores, 1)
            return _home_and_second(found, scores, directions)

        choices, gains = map(
            np.concatenate, zip(*self._each_chunk(nearest, rows, self._threads), strict=True)
        )
        alone = gains.argsort(kind="stable")[: len(rows) - int(len(rows) * _SHARE_IN_TWO_LISTS)]
        choices[alone, 1] = choices[alone, 0]
        return choices


@kernel
def _home_and_second(found: Ids, scores: Floats, centres: Floats) -> tuple[Choices, Floats]:
    """From each row's nearest centres, its two lists and how much the second is worth."""
    choices, gains = np.empty((len(found), 2), np.int32), np.full(len(found), -np.inf, np.float32)
    for row in range(len(found)):
        choices[row] = home = found[row, 0]
        for place in range(1, found.shape[1]):
            gain = (
                scores[row, place] - scores[row, 0] - _APART * dot(centres[home], centres[found[row, place]])
            )
            if gain > gains[row]:
                choices[row, 1], gains[row] = found[row, place], gain
    return choices, gains


def _k_means(vectors: Floats, centres: Floats) -> Floats:
    """Unit centres, improved from these. Those that draw no vector are dropped."""
    for _ in range(_STEPS if len(centres) > 1 else 1):
        nearest = (vectors @ centres.T).argmax(axis=1)
        sums = (np.unique(nearest)[:, None] == nearest).astype(np.float32) @ vectors
        sums[~sums.any(axis=1)] = vectors[0]  # Opposite vectors cancel.
        centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return centres


def _grouped(rows: Ids, labels: NDArray[Any]) -> Iterator[Ids]:
    """The rows of each label that occurs, in the labels' order."""
    order = labels.argsort(kind="stable")
    return filter(len, np.split(rows[order], np.flatnonzero(np.diff(labels[order])) + 1))


def _side_by_side(work: Callable[[Any], Result], items: list[Any], threads: int) -> list[Result]:
    done = in_parallel(lambda some: list(map(work, items[some])), split(len(items), threads))
    return [result for results in done for result in results]
