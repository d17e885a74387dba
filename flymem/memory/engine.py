"""What all the scopes of one `Memory` share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flymem.arrays import Bytes, Ids
from flymem.embedders import Embedder, Reranker
from flymem.errors import ErasureError, StoreError
from flymem.index.cache import Indexes
from flymem.index.conditions import ANY_TIME, Condition, passing
from flymem.index.sealing import mend
from flymem.index.segment import FILTERS
from flymem.index.snapshot import Snapshot, rows_in
from flymem.memory import rules
from flymem.memory.embedding import Coder
from flymem.memory.times import clock
from flymem.memory.usage import Usage
from flymem.store import Store, Transaction

_TIDY_SECONDS = 0.1
_TIDY_SHARE = 0.05  # of the time, at most


class Engine:
    def __init__(
        self,
        store: Store,
        embedder: Embedder | None,
        code: str | None,
        reranker: Reranker | None,
        budget: int,
    ) -> None:
        self.store = store
        self.reranker = reranker
        self.coder = Coder(store, embedder, code)
        self.indexes = Indexes(store, budget, clock)
        self.usage = Usage(store)
        self._next_tidy = 0.0
        try:
            self.coder.check()
        except BaseException:
            store.database.close()
            raise
        self.tidy()

    @contextmanager
    def write(self, *namespaces: str, wait: bool = True) -> Iterator[Transaction]:
        """A transaction on these namespaces, which also keeps their stored segments in step."""
        with self.store.write(wait=wait) as transaction:
            writers = [transaction.writer(namespace) for namespace in sorted(namespaces)]
            yield transaction
            for writer in writers:
                mend(writer, self.indexes.builder_for)
        for writer in writers:
            self.indexes.follow_commit(writer)

    def select(self, namespace: str, condition: Condition) -> Ids:
        """The keys of the live memories that match, ascending."""
        filters, rows = self.matching(namespace, condition)
        return filters.keys_of(rows_in(rows))

    def matching(self, namespace: str, condition: Condition | None) -> tuple[Snapshot, Bytes]:
        """The namespace's live memories as they are now, and the bitmap of those that match."""
        filters = self.indexes.view(namespace, (FILTERS,)).filters
        return filters, passing(condition or ANY_TIME, filters, self.store.reader(namespace))

    def erase(self) -> None:
        if not self.store.database.erase(wait=True):
            self._next_tidy = 0.0
            raise ErasureError(
                f"The memories are forgotten, but another connection to {self.store.database.location} "
                "keeps their text in the write-ahead log. The first call after it has finished erases that."
            )

    def tidy(self, *, force: bool = False) -> None:
        """Erase what has expired, and finish an erasure that was blocked. Cheap enough for every call."""
        started = time.monotonic()
        if started < self._next_tidy and not force:
            return
        blocked = False
        # A store that is busy, full or read-only can still be read, and the next call tries again.
        with suppress(StoreError):
            self._delete_expired()
            blocked = not self.store.database.erase(wait=False)
        pause = max(_TIDY_SECONDS, (time.monotonic() - started) / _TIDY_SHARE)
        self._next_tidy = 0.0 if blocked and not self._next_tidy else started + pause

    def close(self) -> None:
        try:
            with suppress(StoreError):  # Counts of use are not worth failing to close a read-only store.
                self.usage.save()
            self.tidy(force=True)
        finally:
            self.store.database.close()
            self.indexes.clear()

    def _delete_expired(self) -> None:
        now = clock()
        if expired := self.store.expired(now):
            with self.write(*expired, wait=False) as transaction:
                for namespace in sorted(expired):
                    writer = transaction.writer(namespace)
                    for rows in writer.in_batches(expired[namespace]):
                        rules.expire(writer, rows, now)
