"""The best k of a stream of scores, kept as a heap in the two output rows, the worst on top."""

import numpy as np

from flymem.arrays import Bytes, Floats, Ids
from flymem.kernels.jit import inlined, kernel
from flymem.kernels.locate import has_row
from flymem.kernels.simd import bits, load, load_mask, lowest_bit

Score = np.float32

_NOBODY = np.iinfo(np.int64).max


@inlined
def start(best_ids: Ids, best_scores: Floats) -> None:
    for place in range(len(best_ids)):
        best_ids[place], best_scores[place] = _NOBODY, -np.inf


@inlined
def _worse(score: Score, id_: int, other_score: Score, other_id: int) -> bool:
    return bool((score < other_score) | ((score == other_score) & (id_ > other_id)))


@inlined
def _replace_worst(best_ids: Ids, best_scores: Floats, size: int, id_: int, score: Score) -> None:
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        right = min(child + 1, size - 1)
        child += _worse(best_scores[right], best_ids[right], best_scores[child], best_ids[child])
        if not _worse(best_scores[child], best_ids[child], score, id_):
            break
        best_ids[place], best_scores[place] = best_ids[child], best_scores[child]
        place = child
    best_ids[place], best_scores[place] = id_, score


@inlined
def offer(best_ids: Ids, best_scores: Floats, id_: int, score: Score) -> None:
    if _worse(best_scores[0], best_ids[0], score, id_):
        _replace_worst(best_ids, best_scores, len(best_ids), id_, score)


@inlined
def offer_rows(
    best_ids: Ids,
    best_scores: Floats,
    scores: Floats,
    first: int,
    count: int,
    ids: Ids,
    mask: Bytes,
    floor: float,
) -> None:
    """Offer `count` rows from `first`, a multiple of 16, where `mask` allows and they score above `floor`."""
    whole = count - count % 16
    for at in range(0, whole, 16):
        run = load(scores, at, 16)
        passing = bits((run >= best_scores[0]) & (run > floor) & load_mask(mask, (first + at) >> 3, 16))
        while passing:
            lane = at + lowest_bit(passing)
            passing &= passing - 1
            offer(best_ids, best_scores, ids[first + lane], scores[lane])
    for row in range(first + whole, first + count):
        if scores[row - first] > floor and has_row(mask, row):
            offer(best_ids, best_scores, ids[row], scores[row - first])


@inlined
def finish(best_ids: Ids, best_scores: Floats) -> None:
    """Sort the heap best first, and give unfilled places the id -1."""
    for size in range(len(best_ids) - 1, -1, -1):
        worst_id, worst_score = best_ids[0], best_scores[0]
        _replace_worst(best_ids, best_scores, size, best_ids[size], best_scores[size])
        best_ids[size], best_scores[size] = -1 if worst_score == -np.inf else worst_id, worst_score


@kernel
def merge(best_ids: Ids, best_scores: Floats, other_ids: Ids, other_scores: Floats) -> None:
    """Replace each row of finished results by the best of it and of the other's row."""
    for query in range(len(best_ids)):
        ids, scores, own, other = best_ids[query].copy(), best_scores[query].copy(), 0, 0
        for place in range(len(ids)):
            if _worse(scores[own], ids[own], other_scores[query, other], other_ids[query, other]):
                best_ids[query, place] = other_ids[query, other]
                best_scores[query, place] = other_scores[query, other]
                other += 1
            else:
                best_ids[query, place], best_scores[query, place] = ids[own], scores[own]
                own += 1


def best_of(ids: Ids, scores: Floats, k: int) -> tuple[Ids, Floats]:
    """The best k of each row of candidates, where padding scores -inf."""
    order = np.lexsort((ids, -scores), axis=1)[:, :k]
    return np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1)
