"""One namespace in RAM: a copy that follows the change log, and can be dropped at any time."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from flymem.arrays import Ids
from flymem.errors import DamageError
from flymem.index.search_index import KEY_MASK, SearchIndex
from flymem.memory.columns import Batch, Columns, as_batch, instants_of
from flymem.memory.embedding import Coder, Coding
from flymem.memory.filters import Condition
from flymem.memory.heap import release_freed_memory
from flymem.memory.times import clock
from flymem.ranking import shipped_ranker
from flymem.store import SCAN_ROWS, Store, decoding

_NEVER = 2**63
_INDEXED_COLUMNS = ("text", "speaker", "session", "instant", "utc_offset", "codes")
_OVERHEAD_BYTES = 4096
_LARGE_LOAD_ROWS = 10_000


class Searchable:
    """A search index, the coding whose codes it holds, and the ranker for those."""

    def __init__(self, coding: Coding) -> None:
        self.coding = coding
        self.ranker = shipped_ranker(coding.name)
        self.index = SearchIndex(coding.codec, self.ranker.reading.directions)

    def put(self, batch: Batch) -> None:
        if None in batch["codes"]:
            self.index.remove(np.array(batch["key"], np.int64))
            kept = [row for row, codes in enumerate(batch["codes"]) if codes is not None]
            batch = {name: [column[row] for row in kept] for name, column in batch.items()}
        if batch["key"]:
            # The kernels check no bounds.
            sizes, width = set(map(len, batch["codes"])), self.coding.codec.code_bytes
            if (
                any(size % width or not size for size in sizes)
                or not 0 <= min(batch["key"]) <= max(batch["key"]) <= KEY_MASK
            ):
                raise DamageError("a memory's code or position cannot be used")
            self.index.add(
                np.array(batch["key"], np.int64),
                list(batch["text"]),
                list(batch["codes"]),
                list(batch["speaker"]),
                list(batch["session"]),
                instants_of(batch),
                np.array(batch["utc_offset"], np.int64),
            )


class LoadedNamespace:
    """Hold `lock` around every call.

    The index and the columns are each built when first needed, from rows that may be newer than `version`.
    That is harmless, because applying a change twice is the same as applying it once.
    """

    def __init__(self, store: Store, coder: Coder, namespace: str) -> None:
        self.lock = threading.Lock()
        self.reader = store.reader(namespace)
        self.version = -1
        self.behind = True  # known to be, so that guessing otherwise would waste a search
        self.resized = True
        self._store = store
        self._coder = coder
        self._searchable: Searchable | None = None
        self._columns: Columns | None = None
        self._next_expiry = _NEVER

    @property
    def nbytes(self) -> int:
        index = self._searchable.index.nbytes if self._searchable else 0
        return _OVERHEAD_BYTES + index + (self._columns.nbytes if self._columns else 0)

    def catch_up(self) -> None:
        version = self.reader.version()
        self.behind = False
        if version == self.version:
            return
        keys = self.reader.changed_keys(self.version, version) if self._searchable or self._columns else None
        try:
            with decoding():
                if keys is None or not self._apply(keys, version):
                    self._drop()
        except BaseException:
            self._drop()
            raise
        self.version, self.resized = version, True

    def searchable(self) -> Searchable | None:
        """None if the store has never indexed a text, or the namespace does not exist."""
        while self._searchable is None:
            if not self.version or not self._coder.settled():
                return None
            self._searchable, self.resized = self._built_index(), True
        self._drop_expired()
        return self._searchable

    @decoding()
    def select(self, condition: Condition, *, indexed: bool = False) -> Ids:
        if self._columns is None or self._columns.wasteful:
            columns = Columns(self._scan)
            for batch in self._scan((*Columns.COLUMNS, "expires")):
                columns.put(batch)
                self._watch_expiries(batch)
            self._columns, self.resized = columns, True
        self.resized |= self._columns.load(condition)
        self._drop_expired()
        return self._columns.select(condition, indexed=indexed)

    def _built_index(self) -> Searchable | None:
        """None if a reindex came in between."""
        searchable = Searchable(self._coder.latest())
        for batch in self._scan((*_INDEXED_COLUMNS, "expires")):
            if self._store.epoch() != searchable.coding.epoch:
                return None
            with decoding():
                searchable.put(batch)
                self._watch_expiries(batch)
        return searchable

    def _apply(self, keys: list[int], version: int) -> bool:
        """False if a reindex came in between."""
        for start in range(0, len(keys), SCAN_ROWS):
            part = keys[start : start + SCAN_ROWS]
            rows, seen = self.reader.fetch(part)
            if seen != version and self._searchable and self._store.epoch() != self._searchable.coding.epoch:
                return False
            if len(rows) < len(part):
                self._remove(sorted(set(part) - {row.key for row in rows}))
            if rows:
                self._put(as_batch(sorted(rows)))
        return True

    def _put(self, batch: Batch) -> None:
        for copy in (self._searchable, self._columns):
            if copy:
                copy.put(batch)
        self._watch_expiries(batch)

    def _remove(self, keys: list[int]) -> None:
        if self._searchable:
            self._searchable.index.remove(np.array(keys, np.int64))
        if self._columns:
            self._columns.remove(np.array(keys, np.int64))

    def _drop(self) -> None:
        self._searchable = self._columns = None
        self._next_expiry = _NEVER

    def _watch_expiries(self, batch: Batch) -> None:
        self._next_expiry = min([self._next_expiry, *(at for at in batch["expires"] if at is not None)])

    def _drop_expired(self) -> None:
        if (now := clock()) >= self._next_expiry:
            keys, following = self.reader.expiries(now)
            if keys:
                self._remove(keys)
            self._next_expiry = following or _NEVER

    def _scan(self, columns: Sequence[str]) -> Iterator[Batch]:
        count = 0
        for rows in self.reader.scan(columns):
            count += len(rows)
            yield as_batch(rows, ("key", *columns))
        if count >= _LARGE_LOAD_ROWS:
            release_freed_memory()
