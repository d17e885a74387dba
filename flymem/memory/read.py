"""Reading records without a query. None of it needs the embedder."""

from collections.abc import Iterator, Mapping
from typing import Any

from flymem.index import timeline
from flymem.index.conditions import Condition, rows_matching
from flymem.index.segment import FILTERS
from flymem.index.snapshot import count_in
from flymem.memory import rules
from flymem.memory.embedding import dimension_of
from flymem.memory.engine import Engine
from flymem.memory.filters import parse_filters
from flymem.memory.records import Links, Record, Session, Stats, is_live
from flymem.memory.times import clock, moment
from flymem.store import FORMAT, Reader, Row, Spool, Store, sources_of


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
    return _still_passing(rows, condition)


def page_by_time(
    engine: Engine,
    namespace: str,
    condition: Condition | None,
    limit: int | None,
    offset: int,
    newest_first: bool,
) -> list[Row]:
    """Live rows that pass the filters, in the order of `Record.chronology` or its reverse."""
    keys = timeline.keys_by_time(*engine.matching(namespace, condition), limit, offset, newest_first)
    rows = {row.key: row for row in engine.store.reader(namespace).by_keys(keys)}
    return _still_passing([rows[key] for key in keys if key in rows], condition)


def _still_passing(rows: list[Row], condition: Condition | None) -> list[Row]:
    """A row can have been revised since it was selected."""
    now = clock()
    return [row for row in rows_matching(rows, condition) if is_live(row, now)]


def pinned(reader: Reader, condition: Condition | None, at: int) -> list[Row]:
    """The pinned memories that pass the filters, and that nothing had replaced by the instant `at`."""
    return rows_matching(reader.pinned(clock(), at), condition)


def count(engine: Engine, namespace: str, condition: Condition | None) -> int:
    return count_in(engine.matching(namespace, condition)[1])


def sessions(engine: Engine, namespace: str, limit: int | None, offset: int) -> list[Session]:
    filters = engine.indexes.view(namespace, (FILTERS,)).filters
    found = timeline.sessions(filters, limit, offset)
    names = engine.store.reader(namespace).sessions_of([key for *_, key in found])
    return [
        Session(name, moment(first), moment(last), count)
        for first, last, count, key in found
        if (name := names.get(key))
    ]


def links(reader: Reader, row: Row) -> Links:
    now = clock()
    sources = rules.live_rows(reader, sources_of(row))
    groups = (
        [sources[id] for id in sources_of(row) if id in sources],
        [other for other in reader.citing([row.id]) if row.id in sources_of(other)],
        reader.replaced_by([row.id]),
    )
    return Links(*([Record(reader.namespace, r) for r in rows if is_live(r, now)] for rows in groups))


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
