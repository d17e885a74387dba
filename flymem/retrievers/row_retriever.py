"""Everything that methods share: ids, replacing, removing, filtering, locking and threads."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flymem.arrays import Bytes, Ids, State, as_ids, positive_int, positive_number
from flymem.errors import NotFoundError
from flymem.files import StrPath
from flymem.retrievers.base import Results, Retriever, new_ids, new_results, nothing_found
from flymem.retrievers.file import write_state
from flymem.retrievers.lock import SharedLock
from flymem.retrievers.rows import Rows
from flymem.threads import available_cores, in_parallel, split

_COMPARISONS_WORTH_A_THREAD = 400_000


def checked_threads(threads: int | None) -> int:
    return available_cores() if threads is None else positive_int(threads, "threads")


class RowRetriever(Retriever):
    """A method stores entries in rows, and searches the rows that a bit mask allows."""

    _reads_every_row = True

    def __init__(self, threads: int | None = None) -> None:
        self._threads = checked_threads(threads)
        self._rows = Rows()
        self._lock = SharedLock()

    @abstractmethod
    def _entries(self, given: Any) -> Any:
        """Texts or vectors, checked, as a sequence that `_append` takes."""

    def _queries(self, given: Any) -> Any:
        """Texts or vectors, checked, as a sequence that `_search` takes."""
        return self._entries(given)

    @abstractmethod
    def _append(self, entries: Any) -> None: ...

    def _retire(self, rows: Ids) -> None:
        """These rows were removed or replaced. No mask will allow them again."""

    @abstractmethod
    def _keep(self, rows: Ids) -> None:
        """Drop all other rows."""

    @abstractmethod
    def _search(self, queries: Any, mask: Bytes, best: Results, threads: int, effort: float) -> None:
        """Fill `best`. `mask` is the very array `_rows.alive` unless the search is filtered."""

    @abstractmethod
    def _state(self) -> State:
        """The method's name under "method", and its entries."""

    @abstractmethod
    def _restore(self, state: State) -> None:
        """The inverse of `_state`, for a new retriever whose rows have been restored."""

    def __len__(self) -> int:
        return self._rows.live

    def __contains__(self, id_: object) -> bool:
        if not isinstance(id_, int | np.integer) or not 0 <= int(id_) < 1 << 63:
            return False
        with self._lock:
            return bool(self._rows.find(np.array([id_], np.int64))[0] >= 0)

    def save(self, path: StrPath) -> None:
        self.drop_removed()
        with self._lock:
            write_state(path, self.state())

    def drop_removed(self) -> None:
        """Let go of removed entries now, unless that would rebuild the index and change its results."""
        if self._reads_every_row and self._rows.live < self._rows.count:
            with self._lock.exclusive():
                self._compact()

    def state(self) -> State:
        return self._state() | self._rows.state()

    def restore(self, state: State) -> None:
        self._rows.restore(state)
        self._restore(state)

    def add(
        self, ids: ArrayLike, *, texts: Iterable[str] | None = None, vectors: ArrayLike | None = None
    ) -> None:
        self._add(ids, self._entries(self._needed(texts, vectors)))

    def _add(self, ids: ArrayLike, entries: Any) -> None:
        checked = new_ids(ids, len(entries))
        if len(checked):
            with self._lock.exclusive():
                try:
                    self._append(entries)
                    replaced = self._rows.append(checked)
                except BaseException:
                    self._compact()  # Ctrl-C may have left entries that have no id.
                    raise
                self._bury(replaced)

    def remove(self, ids: ArrayLike) -> None:
        checked = as_ids(ids)
        with self._lock.exclusive():
            self._bury(self._rows.remove(checked))

    def _bury(self, dead: Ids) -> None:
        if len(dead):
            self._retire(dead)
            if 4 * self._rows.live < 3 * self._rows.count:
                self._compact()

    def _compact(self) -> None:
        kept, rows = self._rows.rows_in(self._rows.alive), Rows()
        rows.append(self._rows.ids[kept])
        self._keep(kept)
        self._rows = rows

    def search(
        self,
        *,
        texts: Iterable[str] | None = None,
        vectors: ArrayLike | None = None,
        k: int = 10,
        allowed: ArrayLike | None = None,
        effort: float = 1.0,
    ) -> Results:
        queries = self._queries(self._needed(texts, vectors))
        results = new_results(len(queries), k)
        effort = positive_number(effort, "effort")
        with self._lock:
            rows = self._rows
            mask = rows.alive if allowed is None else rows.mask_of(as_ids(allowed, "allowed"))
            if not rows.live or not len(queries):
                return nothing_found(len(queries), k)
            parts = min(self._threads, len(queries), len(queries) * rows.count // _COMPARISONS_WORTH_A_THREAD)
            if parts <= 1:
                self._search(queries, mask, results, self._threads, effort)
            else:
                in_parallel(
                    lambda some: self._search(
                        queries[some], mask, Results(results.ids[some], results.scores[some]), 1, effort
                    ),
                    split(len(queries), parts),
                )
        return results

    def rows_of(self, ids: ArrayLike) -> Ids:
        """Where these ids' entries are, until the next change."""
        wanted = as_ids(ids)
        rows = self._rows.find(wanted)
        if len(rows) and rows[rows.argmin()] < 0:
            raise NotFoundError(f"the index holds no id {wanted[rows.argmin()]}")
        return rows
