"""Behind PgBouncer in transaction mode."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from flymem.errors import StoreError
from tests.memory.helpers import ids, opened

STATE = """SELECT name, setting FROM pg_settings
           UNION ALL SELECT name, statement FROM pg_prepared_statements
           UNION ALL SELECT locktype, mode FROM pg_locks WHERE locktype = 'advisory'"""


def test_two_schemas_that_share_one_connection_stay_apart(start_pooler, postgres, schema):
    pooler = start_pooler(default_pool_size=1)
    with opened(f"{pooler.url}?schema={schema}_a") as a, opened(f"{pooler.url}?schema={schema}_b") as b:
        for n in range(10):
            a.remember("note of a", id=f"a{n}")
            b.remember("note of b", id=f"b{n}")
        assert ({hit.text for hit in a.recall("note")}, b.forget("a0"), b.clear()) == ({"note of a"}, 0, 10)
    with opened(f"{postgres.url}?schema={schema}_a") as a:
        assert ids(a.list()) == [f"a{n}" for n in range(10)]


def test_the_next_client_finds_the_connection_as_it_was(start_pooler, schema):
    pooler = start_pooler(default_pool_size=1)
    with psycopg.connect(pooler.url, autocommit=True, prepare_threshold=None, application_name="x") as other:
        before = other.execute("SELECT pg_backend_pid()").fetchall(), other.execute(STATE).fetchall()
        with opened(f"{pooler.url}?schema={schema}") as memory:
            for count in (1, 3, 20) * 3:
                notes = memory.remember_many(["note"] * count)
                memory.revise(notes[0].id, "revised")
                memory.forget(memory.recall("note")[0].id)
            memory.reindex(code="compact-16")
            assert len(list(memory.dump())) == memory.stats().memories
        after = other.execute("SELECT pg_backend_pid()").fetchall(), other.execute(STATE).fetchall()
    assert after == before


def test_what_another_client_leaves_on_the_connection_changes_nothing(start_pooler, schema):
    pooler, awkward = start_pooler(default_pool_size=1), "\\'é\\"
    with opened(f"{pooler.url}?schema={schema}") as memory:
        memory.remember("first", id=awkward)
        with psycopg.connect(pooler.url, autocommit=True) as other:
            other.execute(
                """DEALLOCATE ALL; SET search_path = nowhere; SET bytea_output = escape;
                   SET standard_conforming_strings = off; SET client_encoding = LATIN1"""
            )
        memory.revise(awkward, "second\0é")
        assert memory.get(awkward).text == memory.recall("second")[0].text == "second\0é"


def test_many_threads_share_few_connections(start_pooler, schema):
    def work(n):
        scope = memory.scope(f"user{n % 5}")
        return scope.get(scope.remember_many([f"note {n}"] * (1 + n % 10))[0].id).text

    pooler = start_pooler(default_pool_size=2, max_client_conn=4)
    with opened(f"{pooler.url}?schema={schema}") as memory, ThreadPoolExecutor(12) as threads:
        assert list(threads.map(work, range(60))) == [f"note {n}" for n in range(60)]
        assert memory.stats().memories == 330


def test_a_restart_of_the_pooler_goes_unnoticed(start_pooler, schema):
    pooler = start_pooler()
    with opened(f"{pooler.url}?schema={schema}") as memory:
        for count in (1, 2):
            pooler.stop()
            pooler.start()
            memory.remember("note")
            assert len(memory.recall("note")) == count


def test_calls_fail_while_the_server_behind_it_is_down_and_work_after(
    start_pooler, postgres, schema, monkeypatch
):
    pooler = start_pooler(server_login_retry=0.2, query_wait_timeout=1)
    with opened(f"{pooler.url}?schema={schema}") as memory:
        memory.remember("before")
        postgres.stop()
        try:
            with monkeypatch.context() as patch, pytest.raises(StoreError):
                patch.setattr("flymem.store.postgres.database.RECONNECT_SECONDS", 0.1)
                memory.remember("during")
        finally:
            postgres.start()
        memory.remember("after")
        assert [record.text for record in memory.list()] == ["before", "after"]
