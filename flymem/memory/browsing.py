"""Reading records without a query. None of it needs the embedder."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from flymem.memory.coding import dimension_of
from flymem.memory.columns import rows_matching
from flymem.memory.engine import Engine
from flymem.memory.filters import Condition
from flymem.memory.records import Record, Stats, is_live
from flymem.memory.times import clock
from flymem.store import FORMAT, Reader, Row, Store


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


def with_history(reader: Reader, rows: list[Row]) -> Iterator[list[Record]]:
    """For each row, all of its versions, oldest first."""
    earlier = defaultdict(list)
    for old in reader.history([row.key for row in rows if row.version > 1]):
        earlier[old.key, old.id].append(old)
    for row in rows:
        versions = [old for old in earlier[row.key, row.id] if old.version < row.version]
        yield [Record(reader.namespace, version) for version in (*versions, row)]


def dump(reader: Reader) -> Iterator[dict[str, Any]]:
    for batch in reader.scan():
        now = clock()
        for *earlier, current in with_history(reader, [r for r in map(Row._make, batch) if is_live(r, now)]):
            yield current.to_dict() | {"history": [version.to_dict() for version in earlier]}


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
