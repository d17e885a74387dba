"""Finding a compact code's anchors in a stream, with no training step and no vector kept.

Anchors are the leading eigenvectors of the vectors' second moment. Vectors that arrive a few at a time
add up to one step of block power iteration, which is taken when their number has grown fourfold, if it
pays. A large batch takes several steps at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flymem.arrays import Floats, as_matrix, unit_rows

MAX_ANCHORS = 4
_GROWTH = 4
_SAMPLE = 1024
_STEPS = 4


def anchor_count(size: int, dim: int) -> int:
    return min(MAX_ANCHORS, 1 + size // 8, dim // 8)


class AnchorFitter(NamedTuple):
    anchors: Floats
    product: Floats  # The anchors times the second moment of the vectors since the last fit.
    seen: int
    fitted_on: int

    @classmethod
    def start(cls, count: int, dim: int, seed: int) -> "AnchorFitter":
        anchors = _directions(np.random.default_rng([seed, 1]).standard_normal((count, dim), np.float32))
        return cls(anchors, np.zeros_like(anchors), 0, 0)

    @property
    def nbytes(self) -> int:
        return self.product.nbytes

    def after(self, vectors: NDArray[Any], least_gain: float) -> "AnchorFitter":
        """The fitter that has seen these too. Its `anchors` are the same object unless it fitted anew.

        It does so only if new anchors would hold `least_gain` of the energy that the old ones leave.
        """
        count, seen = len(vectors), self.seen + len(vectors)
        if count > _SAMPLE:
            vectors = vectors[np.sort(np.random.default_rng(seen).choice(count, _SAMPLE, replace=False))]
        sample = unit_rows(as_matrix(vectors))
        product = as_matrix(self.product + (self.anchors @ sample.T) @ sample * (count / len(sample)))
        if seen < _GROWTH * self.fitted_on:
            return AnchorFitter(self.anchors, product, seen, self.fitted_on)
        if self.fitted_on and _gain_of_a_step(self.anchors, product / (seen - self.fitted_on)) <= least_gain:
            return AnchorFitter(self.anchors, np.zeros_like(product), seen, seen)
        anchors = _directions(product)
        for _ in range(_STEPS if 2 * count >= seen else 0):
            anchors = _directions((anchors @ sample.T) @ sample)
        # The first anchor's coordinate is finest near +1, so it must point into the data.
        anchors[:1] *= np.where((anchors[:1] @ sample.T).sum() < 0, -1, 1)
        return AnchorFitter(anchors, np.zeros_like(anchors), seen, seen)


def _gain_of_a_step(anchors: Floats, product: NDArray[Any]) -> float:
    held, at_least = np.vdot(anchors, product), np.linalg.svd(product, compute_uv=False).sum()
    return float((at_least - held) / max(1 - held, 1e-6))


def _directions(rows: Floats) -> Floats:
    """As many orthonormal rows, which span these, the strongest direction first."""
    return np.ascontiguousarray(np.linalg.svd(rows, full_matrices=False).Vh)
