"""Uses of memories, held in RAM and written in batches, so that a recall is not a disk write."""

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from flymem.errors import StoreError
from flymem.memory.records import Record
from flymem.memory.times import as_instant
from flymem.store import Store

SAVE_SECONDS = 60.0


class Usage:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._unsaved: dict[str, dict[str, tuple[int, datetime]]] = {}  # by namespace and id
        self._due = 0.0

    def last_use(self, record: Record) -> datetime | None:
        """None unless the store is behind."""
        use = self._unsaved.get(record.namespace, {}).get(record.id)
        return use[1] if use else None

    def add(self, records: Iterable[Record], at: datetime) -> None:
        with self._lock:
            if not self._unsaved:
                self._due = time.monotonic() + SAVE_SECONDS
            for record in records:
                uses = self._unsaved.setdefault(record.namespace, {})
                uses[record.id] = uses.get(record.id, (0,))[0] + 1, at
        if time.monotonic() >= self._due:
            # A store that is busy or read-only can still be read, and the uses wait for the next try.
            with suppress(StoreError):
                self.save(wait=False)

    def save(self, *, wait: bool = True) -> None:
        if not self._unsaved:
            return
        with self._lock:
            self._due = time.monotonic() + SAVE_SECONDS
            with self._store.write(wait=wait) as transaction:
                for namespace, uses in sorted(self._unsaved.items()):
                    transaction.writer(namespace).record_use(
                        (id, count, as_instant(at, "now"), None) for id, (count, at) in uses.items()
                    )
            self._unsaved = {}
