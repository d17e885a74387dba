"""What the methods that take float vectors share."""

from numpy.typing import ArrayLike

from flymem.arrays import Floats, as_matrix, unit_rows
from flymem.retrievers.row_retriever import RowRetriever


class UnitVectorRetriever(RowRetriever):
    """Works on vectors scaled to unit length, of the dimension that the first ones had."""

    _dim: int | None = None

    def _entries(self, given: ArrayLike) -> Floats:
        return unit_rows(as_matrix(given, self._dim))
