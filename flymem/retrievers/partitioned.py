"""A retriever over one fixed compact code, which reads only the lists near a query."""

from flymem.arrays import Bytes, Floats, Ids
from flymem.codes.compact import Compact
from flymem.codes.partitioned_index import PartitionedIndex
from flymem.retrievers.base import Results
from flymem.retrievers.coded import CodeRetriever


class PartitionedRetriever(CodeRetriever):
    _index: PartitionedIndex
    _reads_every_row = False

    def _new_index(self) -> PartitionedIndex:
        assert isinstance(self.codec, Compact)
        return PartitionedIndex(self.codec, self._threads)

    def _retire(self, rows: Ids) -> None:
        self._index.retire(rows)

    def _search(self, queries: Floats, mask: Bytes, best: Results, threads: int, effort: float) -> None:
        if mask is self._rows.alive:
            self._index.search_nearby(queries, self._rows.ids, mask, best.ids, best.scores, threads, effort)
        else:  # What a filter allows may lie in no list near the query.
            super()._search(queries, mask, best, threads, effort)
