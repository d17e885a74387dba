"""What an operator may do to a server that holds a store."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from benchmarks.postgres_server import throwaway_server
from flymem.errors import InputError, StoreError
from flymem.store import Reader
from tests.memory.helpers import ids, opened


@pytest.fixture
def with_defaults(role_url, admin, schema):
    """A function that opens the store as a role with these default settings."""

    def open_with(**defaults):
        admin.execute(f"CREATE SCHEMA {schema} AUTHORIZATION {schema}")
        for name, value in defaults.items():
            admin.execute(f"ALTER ROLE {schema} SET {name} = '{value}'")
        return opened(role_url)

    return open_with


def test_forgetting_and_expiry_work_under_a_publication(url, admin, publication, small_segments):
    with opened(url) as memory:
        memory.remember("source " * 100, id="source")
        memory.revise("source", "revised")
        memory.remember("derived", sources=["source"], derived=True)
        assert memory.forget("source") == 2
        memory.remember("brief", expires=timedelta(seconds=0.3))
        time.sleep(0.3)
    assert admin.execute("SELECT count(*) FROM memories").fetchall() == [(0,)]


def test_a_standby_is_read_and_is_written_once_promoted(postgres):
    with throwaway_server(fsync="off", default_transaction_isolation="serializable") as server:
        with opened(server.url) as memory:
            memory.remember("note", id="note")
        server.become_standby()
        with opened(server.url) as memory:
            assert ids(memory.recall("note")) == [item["id"] for item in memory.dump()] == ["note"]
            with pytest.raises(StoreError, match="standby"):
                memory.remember("refused")
            server.promote()
            memory.remember("second")
            assert len(memory) == 2


@pytest.mark.parametrize("limit", ["statement_timeout", "lock_timeout", "transaction_timeout"])
def test_a_roles_time_limit_does_not_cut_a_wait_short(with_defaults, admin, limit):
    if limit == "transaction_timeout" and admin.info.server_version < 170000:
        pytest.skip("PostgreSQL 17 added transaction_timeout")
    with with_defaults(**{limit: "200ms"}) as memory, ThreadPoolExecutor(2) as threads:
        memory.remember("first", id="first")
        with admin.transaction():
            admin.execute("LOCK memories")
            calls = threads.submit(memory.remember, "second"), threads.submit(memory.get, "first")
            time.sleep(1)
        assert [call.result().text for call in calls] == ["second", "first"]


def test_a_roles_limits_on_idling_spare_a_slow_write(with_defaults):
    with with_defaults(idle_in_transaction_session_timeout="100ms") as memory:
        memory.remember("note")
        with memory._shared.write("default") as transaction:
            time.sleep(0.3)
            transaction.writer("default").clear()
        assert len(memory) == 0


def test_a_roles_other_defaults_change_nothing(with_defaults):
    odd = {
        "default_transaction_isolation": "serializable",
        "synchronous_commit": "off",
        "search_path": "nowhere",
        "bytea_output": "escape",
        "standard_conforming_strings": "off",
        "backslash_quote": "off",
        "array_nulls": "off",
        "client_encoding": "LATIN1",
        "DateStyle": "German",
    }
    names = [f"{n}\\'\"é中" for n in range(20)]
    with with_defaults(**odd) as memory, ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: memory.remember(f"note\0{name}", id=name), names))
        assert [record.text for record in memory.get_many(names)] == [f"note\0{name}" for name in names]
        assert len(memory.recall("note")) == 10
        with memory._shared.store.database.transaction(exclusive=False, wait=True) as connection:
            assert connection.execute("SHOW synchronous_commit") == [("on",)]


def test_a_wait_for_a_lock_has_an_end(memory, admin, monkeypatch):
    memory.remember("note")
    monkeypatch.setattr("flymem.store.postgres.connection.LOCK_SECONDS", 0.05)
    with admin.transaction():
        admin.execute("LOCK memories")
        for call in (memory.recall, memory.remember):
            with pytest.raises(StoreError, match="locked by another"):
                call("note")


def test_a_dropped_store_is_said_to_be_so_and_is_not_made_again(memory, admin, schema):
    memory.remember("note")
    memory.recall("note")
    admin.execute(f"DROP SCHEMA {schema} CASCADE")
    for call in (memory.recall, memory.remember, memory.forget):
        with pytest.raises(StoreError, match="has been dropped"):
            call("note")
    assert not admin.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (schema,)).fetchall()


def test_running_workers_follow_a_restore(memory, url, postgres, schema, tmp_path):
    def run(program, *arguments):
        subprocess.run([postgres.programs / program, "--dbname", postgres.url, *arguments], check=True)

    memory.remember("first note", id="first")
    run("pg_dump", "--format=custom", f"--schema={schema}", f"--file={tmp_path / 'dump'}")
    memory.remember("note of Ada", id="ada", metadata={"u": "ada"})
    assert ids(memory.recall("note", where={"u": "ada"})) == ["ada"]
    run("pg_restore", "--clean", "--if-exists", "--single-transaction", tmp_path / "dump")
    with opened(url) as other:
        other.remember("note of Bob", id="bob", metadata={"u": "bob"})
    assert ids(memory.recall("note", where={"u": "ada"})) == []
    assert (memory.forget(where={"u": "bob"}), ids(memory.list())) == (1, ["first"])


def test_a_snapshot_sees_one_moment_and_holds_up_no_writer(memory):
    memory.remember("old", id="old")
    database = memory._shared.store.database
    with database.snapshot() as query:
        memory.remember("new")
        memory.forget("old")
        memory.reindex(code="compact-16")
        assert [row.text for batch in Reader(query, "default").all_rows() for row in batch] == ["old"]
    with pytest.raises(StoreError, match="read-only"), database.snapshot() as query:
        query("DELETE FROM memories", ())
    assert [record.text for record in memory.list()] == ["new"]


def test_a_backup_is_left_to_pg_dump(memory, postgres, schema, tmp_path):
    with pytest.raises(InputError, match=f"pg_dump --schema={schema}.*flymem dump") as raised:
        memory._shared.store.database.backup(tmp_path / "copy")
    assert (postgres.password in str(raised.value), list(tmp_path.iterdir())) == (False, [])
