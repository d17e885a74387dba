"""What programs and operators do to a store's files while it is open."""

import errno
import os
import shutil
import sqlite3
import stat
from contextlib import closing

import apsw
import pytest

from flymem import Memory
from flymem.errors import InputError, StoreError
from tests.memory.helpers import ids, opened, other_embedder, start_python
from tests.store.test_file import run_sql

MEDDLING = {
    "select": "c = sqlite3.connect(path); c.execute('SELECT * FROM memories').fetchall(); c.close()",
    "backup": "c = sqlite3.connect(path); c.backup(sqlite3.connect(':memory:')); c.close()",
    "copy": "shutil.copytree(Path(path).parent, f'{Path(path).parent}-copy')",
    "second Memory": "opened(path).close()",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store" / "agent.db"


def texts(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with opened(path) as memory:
        return [record.text for record in memory.list()]


def is_write_locked(path):
    script = "import sqlite3; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    return start_python(script, path).wait() != 0


@pytest.mark.parametrize("meddling", MEDDLING)
def test_reading_ones_own_store_loses_no_write(path, meddling):
    script = f"""
import os, shutil, sqlite3
path = sys.argv[1]
memory = opened(path)
memory.remember("first")
{MEDDLING[meddling]}
start_python("with opened(sys.argv[1]) as m: m.remember('another writer')", path).wait()
for n in range(20):
    memory.remember(f"note {{n}}")
os.kill(os.getpid(), 9)
"""
    assert start_python(script, path).wait() == -9
    assert len(texts(path)) == 22


def test_a_program_that_ends_without_closing_leaves_one_whole_file(path):
    assert (
        start_python(
            "memory = opened(sys.argv[1]); memory.remember('kept'); memory.recall('kept')", path
        ).wait()
        == 0
    )
    assert [file.name for file in path.parent.iterdir()] == ["agent.db"]
    assert texts(path) == ["kept"]


def test_a_file_system_without_such_locks_still_works(path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("flymem.store.locks._control", refuse)
    with opened(path) as memory:
        memory.remember("kept")
    assert texts(path) == ["kept"]


def test_a_write_keeps_its_lock_while_the_folder_is_copied(path, tmp_path):
    with opened(path) as memory, memory._shared.write("default"):
        shutil.copytree(path.parent, tmp_path / "copy")
        assert is_write_locked(path)
        with closing(sqlite3.connect(path, timeout=0)) as own, pytest.raises(sqlite3.Error, match="locked"):
            own.execute("BEGIN IMMEDIATE")
    assert not is_write_locked(path)


def test_a_connection_that_the_program_keeps_sees_every_write(path):
    opened(path).close()
    with closing(sqlite3.connect(path)) as own:
        own.execute("SELECT * FROM memories").fetchall()
        with opened(path) as memory:
            memory.remember("first")
        assert own.execute("SELECT text FROM memories").fetchall() == [("first",)]


def test_the_programs_own_apsw_database_is_not_disturbed(path, tmp_path):
    script = """
import apsw
own = apsw.Connection(sys.argv[2])
own.execute("PRAGMA journal_mode = WAL; CREATE TABLE t (x); BEGIN IMMEDIATE").fetchall()
opened(sys.argv[1]).remember("the first use of flymem")
own.execute("COMMIT; BEGIN IMMEDIATE; COMMIT")
"""
    assert start_python(script, path, tmp_path / "own.db").wait() == 0


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_a_write_after_a_file_was_deleted_is_refused(path, suffix):
    with opened(path) as memory:
        memory.remember("before")
        os.remove(f"{path}{suffix}")  # noqa: PTH107
        if suffix:
            with pytest.raises(StoreError, match="Close that program"):
                opened(path)
        with pytest.raises(StoreError, match="deleted"):
            memory.remember("after")
    assert texts(path) == (["before"] if suffix else [])


@pytest.mark.parametrize("closed_first", [False, True])
def test_a_file_moved_over_an_open_store_is_not_mixed_with_its_log(path, tmp_path, closed_first):
    with opened(tmp_path / "old.db") as old:
        old.remember("from the backup")
    with opened(path) as memory:
        memory.remember_many(f"note {n}" for n in range(300))
        (tmp_path / "old.db").replace(path)
        if not closed_first:
            with opened(path) as restored:
                restored.remember("since")
                for call in (memory.remember, memory.recall):
                    with pytest.raises(StoreError, match="replaced"):
                        call("note")
    assert texts(path) == ["from the backup", "since"][: 2 - closed_first]


def test_a_store_that_is_moved_away_takes_its_writes_along(path):
    with opened(path) as memory:
        memory.remember("kept")
        moved = path.rename(path.with_name("moved.db"))
        with pytest.raises(StoreError, match="moved"):
            memory.remember("refused")
    assert texts(moved) == ["kept"]


def restore(path, backup):
    with closing(apsw.Connection(str(path))) as store, closing(apsw.Connection(str(backup))) as source:  # noqa: SIM117
        with store.backup("main", source, "main") as pages:
            pages.step()


def test_a_restored_store_is_not_taken_for_the_one_in_ram(path, tmp_path):
    with opened(path) as memory:
        memory.remember("tea first", metadata={"u": "cy"})
        run_sql(path, f"VACUUM INTO '{tmp_path / 'backup.db'}'")
        memory.remember("tea for Ada", metadata={"u": "ada"})
        assert len(memory.recall("tea", where={"u": "ada"})) == 1
        restore(path, tmp_path / "backup.db")
        with opened(path) as other:
            other.remember("tea for Bob", metadata={"u": "bob"})
        assert memory.recall("tea", where={"u": "ada"}) == []
        assert memory.forget(where={"u": "bob"}) == 1


def test_a_restore_that_takes_a_reindex_back_lets_no_stale_code_in(path, tmp_path):
    with opened(path) as memory:
        memory.remember("first")
        memory.backup(tmp_path / "backup.db")
        memory.reindex(code="compact-16")
        restore(path, tmp_path / "backup.db")
        with opened(path) as other:
            other.reindex(code="compact-24")
        memory.remember("second")
        assert memory.stats().code_bytes == 48


def test_a_copy_that_is_not_in_wal_mode_becomes_a_store_like_any(path, tmp_path):
    with opened(path) as memory:
        memory.remember("first")
    run_sql(path, f"VACUUM INTO '{tmp_path / 'copy.db'}'")
    with opened(tmp_path / "copy.db") as copy:
        copy.remember("second")
        assert (tmp_path / "copy.db-wal").exists()
    assert texts(tmp_path / "copy.db") == ["first", "second"]


def test_a_store_and_its_backup_are_the_owners_alone(path):
    before = os.umask(0)
    try:
        with opened(path) as memory:
            memory.remember("private")
            memory.backup(path.with_name("backup.db"))
            modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    finally:
        os.umask(before)
    assert modes == dict.fromkeys(["agent.db", "agent.db-wal", "agent.db-shm", "backup.db"], 0o600)
    assert sorted(os.listdir(path.parent)) == ["agent.db", "backup.db"]  # noqa: PTH208


@pytest.mark.parametrize("in_ram", [False, True])
def test_a_backup_opens_with_its_codes_and_holds_nothing_forgotten(path, tmp_path, in_ram):
    with opened(*[] if in_ram else [path]) as memory:
        memory.scope("ada").remember_many([{"id": "a", "text": "tea"}, {"id": "b", "text": "4417-kiwi"}])
        memory.scope("ada").forget("b")
        for _ in range(2):
            memory.backup(tmp_path / "backup.db")
        dumped = list(memory.dump())
    assert b"kiwi" not in (tmp_path / "backup.db").read_bytes()
    with opened(tmp_path / "backup.db") as copy:
        assert (list(copy.dump()), ids(copy.scope("ada").recall("tea"))) == (dumped, ["a"])


def test_a_backup_beside_a_writer_holds_whole_batches(path, tmp_path):
    with opened(path) as memory:
        writer = start_python(
            "m = opened(sys.argv[1])\nwhile True: print(m.remember_many(['x'] * 50)[0])", path
        )
        try:
            for _ in range(5):
                writer.stdout.readline()
                memory.backup(tmp_path / "backup.db")
                assert len(texts(tmp_path / "backup.db")) % 50 == 0
        finally:
            writer.kill()


def test_a_backup_overwrites_no_store_that_is_in_use(path, tmp_path):
    with opened(path) as memory, Memory(tmp_path / "other.db", embedder=other_embedder):
        memory.remember("kept")
        for target in (path, f"{path}-wal", f"{path}-shm", tmp_path / "other.db", tmp_path):
            with pytest.raises(InputError):
                memory.backup(target)
    assert texts(path) == ["kept"]
