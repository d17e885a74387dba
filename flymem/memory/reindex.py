"""Moves a whole store to another embedder or code.

Texts are embedded with no lock held, and the new codes wait outside the store. One transaction then swaps
them in, so an interruption at any point leaves the store as it was.
"""

import math
from collections.abc import Iterator
from contextlib import closing, suppress

from flymem.embedders import Embedder
from flymem.errors import ConflictError, StoreError
from flymem.index.sealing import seal
from flymem.memory.embedding import Coding, coding_of, new_profile
from flymem.memory.engine import Engine
from flymem.memory.options import Progress
from flymem.memory.times import clock
from flymem.memory.validation import checked_function
from flymem.store import Reader, Scratch

_TEXTS_AT_ONCE = 1024


def reindex(engine: Engine, embedder: Embedder | None, code: str | None, progress: Progress | None) -> int:
    store, progress = engine.store, checked_function(progress, "progress")
    old = store.profile()
    model = embedder or engine.coder.embedder_for(old)
    profile = new_profile(model, code or old.code)
    coding = coding_of(profile, model)
    with closing(Scratch()) as scratch:
        for namespace in store.namespaces(clock()):
            for codes in _recoded(store.reader(namespace), coding, scratch):
                if progress:
                    progress(len(codes))
        count = 0
        with store.write(exclusive=True) as transaction:
            if transaction.epoch() != old.epoch:
                raise ConflictError("another process changed the store's embedder or code meanwhile")
            transaction.set_profile(profile)
            for namespace in (namespaces := transaction.namespaces()):
                writer = transaction.writer(namespace)
                # Only what was written since the first pass is embedded under the lock.
                for codes in _recoded(writer, coding, scratch):
                    writer.recode(codes)
                    count += len(codes)
    engine.coder.adopt(coding, embedder)
    with suppress(StoreError):  # The reindex is committed, and a namespace's next recall seals it too.
        for namespace in namespaces:
            seal(store, namespace, engine.indexes.builder_for, budget=math.inf, wait=True)
    return count


def _recoded(reader: Reader, coding: Coding, scratch: Scratch) -> Iterator[list[tuple[int, bytes]]]:
    for rows in reader.all_rows():
        indexed = [(row.key, row.text) for row in rows if row.codes is not None]
        for start in range(0, len(indexed), _TEXTS_AT_ONCE):
            keys, texts = zip(*indexed[start : start + _TEXTS_AT_ONCE], strict=True)
            yield list(zip(keys, scratch.computed(texts, coding.encode), strict=True))
