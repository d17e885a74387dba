import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from flymem.store import Reader, changelog
from tests.memory.helpers import embed_words, ids, opened, start_python

FORK = multiprocessing.get_context("fork")


def test_four_processes_create_and_write_one_store(location):
    script = """
with opened(sys.argv[1]) as memory:
    for n in range(25):
        print(memory.remember(f"note {n}").id)
"""
    writers = [start_python(script, location) for _ in range(4)]
    acknowledged = [id for writer in writers for id in writer.communicate()[0].split()]
    assert len(acknowledged) == 100
    with opened(location) as memory:
        assert sorted(ids(memory.recall("note", k=200))) == sorted(acknowledged)


def test_a_forked_child_writes_and_the_parent_sees_it(memory):
    memory.remember("from the parent")
    memory.recall("warm")
    child = FORK.Process(target=lambda: memory.remember("from the child", id=memory.recall("parent")[0].text))
    child.start()
    child.join()
    assert memory.recall("child")[0].id == "from the parent"


def test_a_child_loses_nothing_when_the_parent_closes(memory, location):
    def write():
        memory.remember("before")
        turn.wait()
        turn.wait()
        memory.remember("after")

    memory.remember("first")
    turn = FORK.Barrier(2, timeout=60)
    child = FORK.Process(target=write)
    child.start()
    turn.wait()
    memory.close()
    turn.wait()
    child.join()
    with opened(location) as reopened:
        assert [record.text for record in reopened.list()] == ["first", "before", "after"]


@pytest.mark.parametrize("in_ram", [False, True])
def test_threads_share_one_memory(location, in_ram):
    def work(thread):
        for n in range(15):
            id, where = f"{thread}/{n}", {"thread": thread}
            memory.remember(f"word{thread}x{n}", id=id, metadata=where)
            memory.revise("shared", f"{id} was here")
            hits = memory.recall(f"word{thread}x{n}", where=where)
            assert (hits[0].id, {hit.metadata["thread"] for hit in hits}) == (id, {thread})
            if n % 5 == 0:
                assert memory.forget(id) == 1

    with opened(*[] if in_ram else [location]) as memory, ThreadPoolExecutor(6) as pool:
        memory.remember("start", id="shared")
        list(pool.map(work, range(6)))
        assert (len(memory), len(memory.history("shared"))) == (6 * 12 + 1, 6 * 15 + 1)


def test_a_reader_that_the_log_has_left_behind_loads_again(memory, other, monkeypatch):
    monkeypatch.setattr("flymem.store.writer.KEPT_COMMITS", 4)
    monkeypatch.setattr("flymem.store.writer.TRIM_EVERY", 2)
    memory.remember("note", id="gone")
    memory.remember("note", id="kept")
    other.recall("note")
    memory.forget("gone")
    written = [memory.remember(f"note {n}").id for n in range(12)]
    assert set(ids(other.recall("note", k=50))) == {"kept", *written}
    assert len(memory._shared.store.database.query("SELECT 1 FROM changes")) < 7 < changelog.KEPT_COMMITS


def test_a_write_between_search_and_fetch_leaks_nothing(memory, location):
    def embed_and_interfere(texts):
        if texts == ["tea"]:
            memory.revise("a", metadata={"public": False})
            memory.forget("b")
        return embed_words(texts)

    texts = {"a": "tea one", "b": "tea two", "c": "coffee"}
    memory.remember_many({"id": id, "text": text, "metadata": {"public": True}} for id, text in texts.items())
    with opened(location, embedder=embed_and_interfere) as reader:
        reader.recall("warm", where={"public": True})
        assert ids(reader.recall("tea", k=2, where={"public": True})) == ["c"]


def test_guessing_that_nothing_changed_is_corrected(memory, other, monkeypatch):
    database, queries = other._shared.store.database, []
    monkeypatch.setattr(database, "remote", True)
    assert other.recall("tea") == []
    memory.remember("coffee")
    assert len(other.recall("tea")) == 1
    memory.remember("tea", id="new")
    assert other.recall("tea")[0].id == "new"
    run = database.query
    monkeypatch.setattr(database, "query", lambda *query: queries.append(query) or run(*query))
    monkeypatch.setattr(other._shared, "tidy", lambda: None)  # It runs by the clock.
    assert (other.recall("tea")[0].id, len(queries)) == ("new", 1)


def test_a_memory_revised_during_every_search_is_still_found_if_it_passes_the_filter(
    memory, other, monkeypatch
):
    memory.remember_many({"id": id, "text": "hot topic", "metadata": {"n": 0}} for id in ("stays", "leaves"))
    fetch, revisions = Reader.fetch, count(1)

    def fetch_after_a_revision(reader, keys):
        n = next(revisions)
        other.revise("stays", importance=1 + n % 10)
        other.revise("leaves", metadata={"n": n % 2})
        return fetch(reader, keys)

    monkeypatch.setattr(Reader, "fetch", fetch_after_a_revision)
    hits = memory.recall("hot topic", where={"n": 0})
    assert "stays" in ids(hits)
    assert all(hit.metadata == {"n": 0} for hit in hits)
