"""From format 1 to the present one, while things go wrong. `tests/postgres` has the same for a server."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from flymem import Memory
from flymem.errors import MismatchError, StoreError
from flymem.store import FORMAT
from tests.memory.helpers import ids, opened, start_python, stored_segments
from tests.store.test_file import run_sql
from tests.store.test_formats import STORES

# How every write of format 1 begins.
OLD_WRITE = (
    "INSERT INTO namespaces VALUES ('users/ada', 1, 0) ON CONFLICT (namespace) DO UPDATE SET version = 2"
)
MANY = """
    WITH RECURSIVE n(i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n WHERE i < 60099)
    INSERT INTO memories SELECT namespace, i, 'n' || i, 'note w' || i, speaker, session, instant, utc_offset,
        metadata, kind, importance, sources, status, derived, expires, created, updated, 1, 0, NULL, NULL,
        codes FROM n, memories WHERE id = 'allergy' AND namespace = 'users/ada';
    UPDATE namespaces SET next_key = 60100 WHERE namespace = 'users/ada';
"""


@pytest.fixture
def path(tmp_path):
    return shutil.copy(STORES[1], tmp_path / "agent.db")


def format_of(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT format FROM profile").fetchone()[0]


def test_the_time_of_a_revision_is_read_off_the_history(path):
    with Memory(path, namespace="users/ada") as memory:
        assert memory.get("job").revised_at == memory.history("job")[1].updated_at
        assert (memory.get("allergy").revised_at, memory.stats().format) == (None, FORMAT)


def test_a_writer_of_format_1_stops(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as old:
        old.executescript(f"BEGIN; {OLD_WRITE}; ROLLBACK")
        Memory(path).close()
        with pytest.raises(sqlite3.OperationalError):
            old.execute(OLD_WRITE)


def test_a_writer_of_this_format_stops_after_the_next_migration(tmp_path):
    with opened(path := tmp_path / "agent.db") as memory:
        memory.remember("before")
        run_sql(path, "UPDATE profile SET format = format + 1")
        with pytest.raises(MismatchError, match="Upgrade flymem"):
            memory.remember("after")


def test_a_restored_backup_of_format_1_is_named(path, tmp_path):
    with Memory(path, namespace="users/ada") as memory:
        with (
            closing(sqlite3.connect(shutil.copy(STORES[1], tmp_path))) as old,
            closing(sqlite3.connect(path)) as new,
        ):
            old.backup(new)
        with pytest.raises(StoreError, match="older format is restored: open the store again"):
            memory.get("job")


def test_a_file_that_cannot_be_written_is_read_from_a_copy(path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)  # File modes would not stop root.
    with Memory(path, namespace="users/ada") as memory:
        assert ids(memory.recall("peanuts", k=1)) == ["allergy"]
        with pytest.raises(StoreError, match="readonly"):
            memory.remember("refused")
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("method", "calls", "left"), [("sqlite.migrate", 1, 1), ("Writer.put_segments", 2, FORMAT)]
)
def test_a_kill_during_the_migration_loses_nothing(path, method, calls, left):
    run_sql(path, MANY)
    script = f"""
import itertools, os
from flymem.store import Writer, sqlite
step, calls = {method}, itertools.count(1)
{method} = lambda *given: (step(*given), next(calls) == {calls} and os.kill(os.getpid(), 9))
Memory(sys.argv[1], namespace="users/ada").recall("tea")
"""
    with start_python(script, path) as process:
        assert process.wait() == -9
    assert format_of(path) == left
    with Memory(path, namespace="users/ada") as memory:
        assert "n60099" in ids(memory.recall("w60099"))
        rows = sum(segment.layers["search"].header.rows for segment in stored_segments(memory))
        assert len(memory) >= rows > 59_000


def test_the_command_line_shows_the_migration(path):
    run_sql(path, MANY)
    script = "from flymem.cli.app import main; sys.stderr = sys.stdout; main()"
    with start_python(script, "recall", path, "w777", "-n", "users/ada") as process:
        shown = process.stdout.read()
    assert f"upgrading the store to format {FORMAT}" in shown and "indexing: " in shown and "n777" in shown
