import random

import pytest

from flymem.store import Row
from flymem.store.postgres.schema import ROW_TYPES
from tests.memory.helpers import ids, opened

AWKWARD = [
    "a",
    "B",
    "é",
    "NULL",
    "a b",
    '{"x",}',
    "back\\slash",
    "it's",
    "?",
    "$1",
    "%s",
    "%(0)s",
    "\\'; --",
    "FROM memories",
    "\x01",
    "\U0010ffff",
]
CLOCK_FIELDS = ("created_at", "updated_at", "revised_at", "history")


@pytest.fixture
def both(memory, tmp_path):
    with opened(tmp_path / "agent.db") as file:
        yield memory, file


def dumped(memory):
    return [{name: v for name, v in item.items() if name not in CLOCK_FIELDS} for item in memory.dump()]


def test_the_tables_have_the_same_columns():
    assert set(ROW_TYPES) == {"namespace", *Row._fields}


def test_the_same_history_gives_the_same_hits(both):
    def live(memory):
        rng, seen = random.Random(0), []
        for _ in range(120):
            scope, id = memory.scope(rng.choice("ab")), str(rng.randrange(40))
            text = " ".join(f"w{rng.randrange(30)}" for _ in range(5))
            if rng.random() < 0.2:
                scope.forget(id)
            else:
                scope.remember(text, id=id, session=rng.choice("st"), at="2026-01-01")
            seen.append([(hit.id, hit.score) for hit in scope.recall(text, now="2026-02-01")])
        return seen, dumped(memory)

    assert live(both[0]) == live(both[1])


def test_awkward_names_and_text_come_back_the_same(both):
    def fill(memory):
        items = [
            {"id": name, "text": f"a\0{name}\\x00", "metadata": {"k\0": name}, "at": None} for name in AWKWARD
        ]
        for name in AWKWARD:
            memory.scope(name).remember_many(items)  # by COPY
            memory.scope(name).revise(name, f"b\0{name}", speaker=name)
            memory.scope(name).remember("c\0", id="one", sources=AWKWARD, at=None)
            assert ids(memory.scope(name).get_many(AWKWARD)) == AWKWARD
        return dumped(memory), [memory.namespaces(prefix) for prefix in ("", "\0", "a\0", *AWKWARD)]

    assert fill(both[0]) == fill(both[1])


def test_the_databases_collation_changes_nothing(postgres, admin):
    admin.execute("CREATE DATABASE english LOCALE_PROVIDER icu ICU_LOCALE 'en' TEMPLATE template0")
    with opened(postgres.url.removesuffix("postgres") + "english") as memory:
        for name in ("users/a", "Users/b", "users-c", "users/Z"):
            memory.scope(name).remember("note")
        assert memory.namespaces("users/") == ["users/Z", "users/a"]


def test_the_longest_names_fit_in_every_index(memory):
    rng = random.Random(0)
    namespace, first, second = (
        "".join(map(chr, rng.sample(range(0x10000, 0x100000), 512))) for _ in range(3)
    )
    scope = memory.scope(namespace)
    scope.remember("source", id=first)
    scope.remember("derived", id=second, sources=[first], derived=True)
    scope.revise(first, "revised")
    assert (memory.namespaces(namespace), scope.forget(first)) == ([namespace], 2)


def test_a_store_moves_from_a_file_by_dump(both):
    memory, file = both
    file.scope("ada").remember_many({"id": str(n), "text": f"note {n}"} for n in range(600))
    file.scope("ada").revise("7", "seven")
    memory.ingest(file.dump())
    assert list(memory.dump()) == list(file.dump())
    assert memory.reindex(code="compact-16") == 600


def test_no_sample_of_text_enters_the_catalogue(memory, admin, schema):
    memory.scope("secret").remember_many([{"text": "secret", "speaker": "secret"}] * 20)
    admin.execute("ANALYZE memories, namespaces, changes")
    stats = admin.execute("SELECT s::text FROM pg_stats s WHERE schemaname = %s", (schema,)).fetchall()
    assert stats
    assert "secret" not in str(stats)
    assert b"secret".hex() not in str(stats)


@pytest.mark.parametrize("analysed", [False, True])
def test_no_lookup_reads_a_whole_namespace(memory, admin, analysed):
    """The statistics may date from when the table was empty, or full of tiny namespaces."""
    if analysed:
        memory.ingest({"text": "note", "namespace": str(n)} for n in range(200))
        admin.execute("ANALYZE memories")
    read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int8 FROM pg_class WHERE relname ~ ?"
    relations = "^(memories|named|expiring|history|cit|by_session|pins|replaced)"

    def rows_read():
        with memory._shared.store.write() as transaction:
            writer, execute = transaction.writer("default"), transaction._connection.execute
            [(before,)] = execute(read, (relations,))
            writer.by_ids(["1", "2"]), writer.fetch([1, 2]), writer.citing(["1"]), writer.history([1])
            writer.expired(0), writer.state(0), writer.replaced_by(["1"]), writer.pinned(0, 0)
            writer.page(0, 2, 0, True, None), writer.page(0, 2, 0, True, "first")
            writer.record_use([("1", 1, 0, 0)]), writer.update(writer.by_keys([1]))
            writer.delete([10**6])
            return execute(read, (relations,))[0][0] - before

    rows_read()
    memory.remember_many(
        {"id": str(n), "text": "note", "sources": ["0"] * (n > 0), "session": "first" if n < 99 else "second"}
        for n in range(300)
    )
    assert 0 < rows_read() < 30


def test_a_query_outside_a_transaction_is_planned_as_one_inside(memory):
    sql = "SELECT name, setting FROM pg_settings WHERE name ~ '^(enable_|jit$)' AND source <> 'default'"
    database = memory._shared.store.database
    with database.transaction(exclusive=False, wait=True) as connection:
        inside = connection.execute(sql)
    assert ("enable_seqscan", "off") in inside
    assert database.query(sql) == inside
