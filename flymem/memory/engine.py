"""What all the scopes of one `Memory` share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from flymem.embedders import Embedder, Reranker
from flymem.errors import ErasureError, StoreError
from flymem.memory import rules
from flymem.memory.cache import NamespaceCache
from flymem.memory.embedding import Coder
from flymem.memory.filters import Condition
from flymem.memory.loaded import LoadedNamespace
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
        self.cache = NamespaceCache(partial(LoadedNamespace, store, self.coder), budget)
        self.usage = Usage(store)
        self._next_tidy = 0.0
        try:
            self.coder.check()
        except BaseException:
            store.database.close()
            raise
        self.tidy()

    @contextmanager
    def write(self, *namespaces: str) -> Iterator[Transaction]:
        with self.store.write() as transaction:
            writers = [transaction.writer(namespace) for namespace in sorted(namespaces)]
            yield transaction
        for writer in writers:
            self.cache.follow_write(writer.namespace, writer.changes)

    def select(self, namespace: str, condition: Condition) -> list[int]:
        """The keys of the live memories that match, ascending."""
        loaded = self.cache.get(namespace)
        with loaded.lock:
            loaded.catch_up()
            keys: list[int] = loaded.select(condition).tolist()
            self.cache.account_for(loaded)
        return keys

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
            self.cache.clear()

    def _delete_expired(self) -> None:
        now = clock()
        if expired := self.store.expired(now):
            with self.store.write(wait=False) as transaction:
                for namespace in sorted(expired):
                    writer = transaction.writer(namespace)
                    for rows in writer.in_batches(expired[namespace]):
                        rules.expire(writer, rows, now)
