"""Reading records without a query. None of it needs the embedder."""

from collections.abc import Iterator
from typing import Any

from flymem.memory.columns import rows_matching
from flymem.memory.embedding import dimension_of
from flymem.memory.engine import Engine
from flymem.memory.filters import Condition
from flymem.memory.records import Record, Stats, is_live
from flymem.memory.times import clock
from flymem.store import FORMAT, Row, Spool, Store


def page(
    engine: Engine, namespace: str, condition: Condition | None, limit: int | None, offset: int
) -> list[Row]:
    reader = engine.store.reader(namespace)
    if condition is None:
        return [] if limit == 0 else reader.page(clock(), limit, offset)
    rows = reader.by_keys(engine.select(namespace, condition)[offset:][:limit])
    # A row can have been revised since it was selected.
    now = clock()
    return [row for row in rows_matching(rows, condition) if is_live(row, now)]


def dump(store: Store, namespaces: list[str] | None) -> Iterator[dict[str, Any]]:
    """The store at one moment. It is copied out first, so a slow consumer holds up no erasure."""
    with store.snapshot(clock(), namespaces) as readers:
        batches = Spool(
            (reader.namespace, reader.versions(rows)) for reader in readers for rows in reader.all_rows()
        )
    return (
        Record(namespace, row).to_dict() | {"history": [Record(namespace, old).to_dict() for old in earlier]}
        for namespace, histories in batches
        for *earlier, row in histories
        if is_live(row, clock())
    )


def stats(store: Store) -> Stats:
    profile, now = store.profile(), clock()
    counts = {namespace: store.reader(namespace).count(now) for namespace in store.namespaces(now)}
    return Stats(
        location=store.database.location,
        format=FORMAT,
        embedder=profile.embedder,
        code=profile.code,
        dimension=dimension_of(profile),
        disk_bytes=store.database.disk_bytes(),
        code_bytes=store.code_bytes(),
        memories=sum(counts.values()),
        namespaces=counts,
    )
