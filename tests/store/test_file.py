"""What only a file can show: its bytes, its locks and its failures."""

import random
import re
import sqlite3
from contextlib import closing
from datetime import timedelta

import apsw
import numpy as np
import pytest

from benchmarks import kills
from flymem import Memory
from flymem.errors import ErasureError, MismatchError, NotFoundError, StoreError
from flymem.store.changelog import VERSION_STEP, encode_runs, keys_between
from tests.memory.helpers import opened, start_python, stored_bytes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_forgotten_words_are_in_no_file(path):
    with opened(path) as memory, opened(path) as other:
        memory.remember_many(f"filler {n}" for n in range(300))
        ada = memory.scope("users/kiwi")
        ada.remember("my locker code is 4417-kiwi " * 500, id="kiwi-id", speaker="kiwi", metadata={"kiwi": 1})
        ada.remember("so the code is 4417-kiwi", sources=["kiwi-id"], derived=True)
        ada.revise("kiwi-id", "my locker code is now 9-kiwi")
        other.scope("users/kiwi").recall("locker")
        assert b"kiwi" in stored_bytes(path)
        assert ada.forget("kiwi-id") == 2
        assert not re.search(b"kiwi|locker", stored_bytes(path))


@pytest.mark.parametrize("seed", range(3))
def test_no_copy_is_left_where_sqlite_moved_a_row(path, seed):
    rng = random.Random(seed)

    def item(n):
        return {"id": f"secret{n}z" + "x" * (n % 90), "text": f"secret{n}z " * rng.choice([1, 3, 9, 27, 81])}

    live = set(range(1500))
    with opened(path) as memory:
        for _ in range(6):
            memory.remember_many(item(n) | {"index": False} for n in rng.sample(sorted(live), len(live)))
            gone = rng.sample(sorted(live), 200)
            memory.forget(item(n)["id"] for n in gone)
            live.difference_update(gone)
            assert {int(n) for n in re.findall(rb"secret(\d+)z", stored_bytes(path))} == live


def test_a_blocked_erasure_raises_and_finishes_at_the_next_chance(path, monkeypatch):
    monkeypatch.setattr("flymem.store.sqlite.ERASE_SECONDS", 0.05)
    with opened(path) as memory, closing(apsw.Connection(str(path))) as reader:
        memory.remember("4417-kiwi", id="a")
        reader.execute("BEGIN; SELECT * FROM memories").fetchall()
        with pytest.raises(ErasureError):
            memory.forget("a")
        for _ in range(3):
            assert memory.get("a") is None
        assert b"kiwi" in stored_bytes(path)
        reader.execute("COMMIT")
        len(memory)
        assert b"kiwi" not in stored_bytes(path)


def test_expired_text_is_erased(path):
    with opened(path) as memory:
        memory.remember("stays")
        memory.scope("unvisited").remember("4417-kiwi", id="a")
        memory.scope("unvisited").set_expiry("a", timedelta(0))
    assert b"kiwi" not in stored_bytes(path)


@pytest.mark.parametrize("content", ["foreign", "newer", "text"])
def test_what_is_not_ours_is_refused_and_untouched(path, content):
    if content == "foreign":
        run_sql(path, "CREATE TABLE memories (x); INSERT INTO memories VALUES (1)")
    elif content == "newer":
        opened(path).close()
        run_sql(path, "UPDATE profile SET format = format + 1")
    else:
        path.write_text("Dear diary, " * 50)
    before = stored_bytes(path)
    with pytest.raises(
        MismatchError, match={"foreign": "another", "newer": "Upgrade", "text": "not a"}[content]
    ):
        opened(path)
    assert stored_bytes(path) == before


def test_a_mismatched_store_is_untouched(path):
    with opened(path) as memory:
        memory.remember("hello")
    before = stored_bytes(path)
    with pytest.raises(MismatchError):
        opened(path, code="simhash-64")
    assert stored_bytes(path) == before


def test_opening_without_creating(tmp_path):
    with pytest.raises(NotFoundError):
        Memory(tmp_path / "folder" / "agent.db", create=False)
    with pytest.raises(StoreError, match="folder"):
        Memory(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_file_is_an_error_of_ours(path):
    with opened(path) as memory:
        memory.remember_many(f"note {n}" for n in range(500))
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(StoreError, match="malformed"), opened(path) as memory:
        memory.list()


def test_a_full_disk_leaves_the_store_as_it_was(path):
    script = """
import resource
from flymem.errors import StoreError
with opened(sys.argv[1]) as memory:
    memory.remember("before")
    memory.recall("warm")
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, -1))
    try:
        memory.remember_many(f"note {n}" for n in range(5000))
    except StoreError:
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        memory.remember("after")
        print(*sorted(hit.text for hit in memory.recall("note")))
"""
    assert start_python(script, path).communicate()[0] == "after before\n"


def test_forgetting_on_a_full_disk_names_the_way_out(path):
    script = """
import resource
from flymem.errors import StoreError
with opened(sys.argv[1]) as memory:
    memory.remember("secret", id="a")
with opened(sys.argv[1]) as memory:
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))
    try:
        memory.forget("a")
    except StoreError as error:
        print(error)
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    print(memory.forget("a"))
"""
    assert re.search(r"free some.*another disk.\n1\n", start_python(script, path).communicate()[0])


def test_a_bulk_write_takes_its_room_once(path):
    with opened(path) as memory:
        memory.ingest({"text": "x" * 100_000, "index": False} for _ in range(100))
        assert 10e6 < memory.stats().disk_bytes < 11e6


def test_a_held_write_lock_stops_writers_with_an_error_and_readers_not_at_all(path, monkeypatch):
    monkeypatch.setattr("flymem.store.sqlite_connection.BUSY_SECONDS", 0.05)
    with opened(path) as memory, closing(apsw.Connection(str(path))) as holder:
        memory.remember_many(["kept", {"id": "a", "text": "expired"}])
        memory.set_expiry("a", timedelta(0))
        holder.execute("BEGIN IMMEDIATE")
        with opened(path) as reader:
            assert [hit.text for hit in reader.recall("expired")] == ["kept"]
        with pytest.raises(StoreError, match="locked"):
            memory.remember("blocked")


def test_commits_are_synced_to_disk(path):
    with opened(path) as memory:
        query = memory._shared.store.database.query
        assert [query(f"PRAGMA {name}") for name in ("synchronous", "journal_mode")] == [[(2,)], [("wal",)]]


def test_a_killed_writer_loses_nothing(tmp_path):
    outcome = kills.run(tmp_path, kills=12, seed=0)
    assert outcome.acknowledged > 0
    assert (outcome.lost, outcome.torn, outcome.resurrected, outcome.integrity) == (0, 0, 0, "ok")


@pytest.mark.parametrize("keys", [[], [7], [0, 1, 2], [1, 1, 3, 4, 9]])
def test_runs_of_keys(keys):
    log = [(0, b""), (VERSION_STEP, encode_runs(np.array(keys, np.int64)))]
    assert keys_between(0, VERSION_STEP, log, most=5) == sorted(set(keys))
    assert keys_between(0, VERSION_STEP, log, most=0) == (None if keys else [])


def test_a_one_byte_file_is_not_overwritten(path):
    path.write_bytes(b"x")
    with pytest.raises(MismatchError):
        Memory(path)
    assert path.read_bytes() == b"x"


def test_another_programs_pending_log_is_left_alone(path):
    theirs = apsw.Connection(str(path))
    theirs.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    theirs.execute("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)").fetchall()
    theirs.close()
    files = path, path.with_name("agent.db-wal")
    before = [file.read_bytes() for file in files]
    with pytest.raises(MismatchError):
        Memory(path)
    assert [file.read_bytes() for file in files] == before
