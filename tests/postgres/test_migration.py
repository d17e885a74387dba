"""A schema of format 1, which holds the rows of the stored sample."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from flymem import Memory
from flymem.errors import StoreError
from flymem.store.postgres.schema import steps
from tests.memory.helpers import ids, start_python
from tests.store.test_formats import STORES, as_in, dump_of
from tests.store.test_migration import OLD_WRITE


@pytest.fixture
def old(url, admin, schema, tmp_path):
    admin.execute(f"CREATE SCHEMA {schema}; {steps(schema)[0]}; DELETE FROM profile")
    with closing(sqlite3.connect(shutil.copy(STORES[1], tmp_path))) as file:
        for table in ("profile", "namespaces", "changes", "memories", "history", "citations"):
            rows = file.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in rows.description]
            for row in rows:
                values = [
                    value.encode() if name == "text" else value
                    for name, value in zip(names, row, strict=True)
                ]
                admin.execute(
                    f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join(['%s'] * len(row))})",
                    values,
                )
    return url


def test_it_opens_whole_for_several_at_once(old, publication):
    def dumped(_):
        with Memory(old) as memory:
            return list(memory.dump())

    expected = dump_of(STORES[1])
    with ThreadPoolExecutor(3) as pool:
        assert [as_in(expected, found) for found in pool.map(dumped, range(3))] == [expected] * 3
    with Memory(old, namespace="users/ada") as ada:
        assert ada.get("job").revised_at and ids(ada.recall("peanuts", k=1)) == ["allergy"]
        assert ada.forget("job") == 2


def test_a_writer_of_format_1_stops(old, admin):
    admin.execute(f"BEGIN; {OLD_WRITE}; ROLLBACK")
    Memory(old).close()
    with pytest.raises(psycopg.errors.NotNullViolation):
        admin.execute(OLD_WRITE)


def test_a_kill_leaves_it_as_it_was(old, admin):
    script = """
import os
from flymem.store.postgres import database
step = database.migrate
database.migrate = lambda *given: (step(*given), os.kill(os.getpid(), 9))
Memory(sys.argv[1])
"""
    with start_python(script, old) as process:
        assert process.wait() == -9
    assert admin.execute("SELECT format FROM profile").fetchall() == [(1,)]
    with Memory(old, namespace="users/ada") as ada:
        assert "allergy" in ada


def test_another_role_is_told_what_to_do_and_keeps_its_rights(old, role_url, admin, schema, small_segments):
    admin.execute(f"GRANT USAGE ON SCHEMA {schema} TO {schema}")
    admin.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {schema}")
    with pytest.raises(StoreError, match="as the role that owns it"):
        Memory(role_url)
    Memory(old).close()
    with Memory(role_url, namespace="users/ada") as ada:
        assert ids(ada.recall("peanuts", k=1)) == ["allergy"] and ada.forget("allergy") == 1
    assert admin.execute("SELECT count(*) > 0 FROM segments").fetchall() == [(True,)]


def test_it_does_not_hold_up_everyone_behind_a_long_dump(old, admin, monkeypatch):
    monkeypatch.setattr("flymem.store.postgres.database.UPGRADE_WAIT_SECONDS", 0.05)
    with admin.transaction(), pytest.raises(StoreError, match="locked"):
        admin.execute("LOCK memories IN ACCESS SHARE MODE")
        Memory(old)
    Memory(old).close()
