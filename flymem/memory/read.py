"""Reading records without a query. None of it needs the embedder."""

from collections.abc import Iterator, Mapping
from typing import Any

from flymem.index.conditions import Condition, rows_matching
from flymem.memory.embedding import dimension_of
from flymem.memory.engine import Engine
from flymem.memory.filters import parse_filters
from flymem.memory.records import Record, Session, Stats, is_live
from flymem.memory.times import clock, moment
from flymem.store import FORMAT, Reader, Row, Spool, Store


def page(
    engine: Engine,
    namespace: str,
    filters: Mapping[str, Any],
    limit: int | None,
    offset: int,
    newest_first: bool,
) -> list[Row]:
    """Live rows that pass the filters. The database alone pages a whole namespace, or one session."""
    reader, condition, session = (
        engine.store.reader(namespace),
        parse_filters(filters),
        filters.get("session"),
    )
    if condition is None or (isinstance(session, str) and not parse_filters({**filters, "session": None})):
        return reader.page(clock(), limit, offset, newest_first, session)
    step = -1 if newest_first else 1
    rows = reader.by_keys(engine.select(namespace, condition)[::step][offset:][:limit].tolist())[::step]
    # A row can have been revised since it was selected.
    now = clock()
    return [row for row in rows_matching(rows, condition) if is_live(row, now)]


def pinned(reader: Reader, condition: Condition | None, at: int) -> list[Row]:
    """The pinned memories that pass the filters, and that nothing had replaced by the instant `at`."""
    return rows_matching(reader.pinned(clock(), at), condition)


def sessions(reader: Reader) -> list[Session]:
    found = sorted(
        reader.sessions(clock()), key=lambda row: (row[2] is not None, row[2], row[4]), reverse=True
    )
    return [Session(name, moment(first), moment(last), count) for name, first, last, count, _ in found]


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
