"""Segments in the store: how they grow, what they keep of forgotten memories, and what bad ones cause."""

import gc
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import pytest

from flymem.index import segment
from flymem.index.facts import encoded
from flymem.index.segment import Builder
from flymem.index.terms import speaker_terms, term_of
from flymem.ranking import Ranking
from flymem.ranking.matches import match
from flymem.store import Reader
from tests.memory.helpers import ids, opened, start_python, stored_bytes, stored_segments, stored_terms

QUERIES = ["w1 w2 w3", "what did P1 say of w5 last time?", "w40 in January 2026"]


def item(n, salt=0):
    rng = random.Random(n + 10**6 * salt)
    text = " ".join(f"w{rng.randrange(60)}" for _ in range(rng.choice([3, 8, 8, 200])))
    labels = {"speaker": f"P{n % 3}", "session": f"s{n % 2}-{n // 30}", "at": f"2026-01-{1 + n % 28:02}"}
    return {"id": str(n), "text": text, "metadata": {"n": n, "salt": salt}, **labels}


def answers(memory):
    filters = [{}, {"where": {"n": {"$gte": 50}, "salt": 0}, "since": "2026-01-05"}]
    hits = (memory.recall(query, now="2026-02-01", **some) for query in QUERIES for some in filters)
    return [[(hit.id, hit.score) for hit in found] for found in hits]


def from_scratch(memory, monkeypatch):
    """What a store with the same memories and no segment answers."""
    with monkeypatch.context() as patch, opened() as fresh:
        patch.setattr(segment, "CHUNK_WEIGHT", 10**9)
        patch.setattr(segment, "SEGMENT_BYTES", 10**9)
        fresh.ingest(memory.dump())
        return answers(fresh)


@pytest.fixture
def rows_indexed(monkeypatch):
    """The number of rows in each table that is made from text."""
    counts, tables_of = [], Builder.tables_of
    monkeypatch.setattr(
        Builder, "tables_of", lambda self, rows: counts.append(len(rows)) or tables_of(self, rows)
    )
    return counts


def run_sql(memory, sql, *parameters):
    with memory._shared.store.database.transaction(exclusive=False, wait=True) as connection:
        connection.execute(sql, parameters)


def test_a_small_namespace_has_no_segment_however_much_has_passed_through(memory):
    for _ in range(8):
        memory.forget(ids(memory.remember_many(["a note " * 100] * 60))[1:])
    assert (len(memory.recall("note")), stored_segments(memory)) == (8, [])


def test_a_new_process_reads_only_the_tail(memory, other, rows_indexed):
    memory.remember_many(map(item, range(6000)))
    for n in range(6000, 6010):
        memory.remember(**item(n))
    rows_indexed.clear()
    assert "6009" in ids(other.recall(item(6009)["text"]))
    assert ids(other.recall("w1", where={"n": 17})) == ["17"]
    assert rows_indexed == [10, 10]


def test_segments_in_ram_are_not_read_again(memory, other, monkeypatch):
    memory.remember_many(map(item, range(6000)))
    other.recall("w1")
    read, fetch, first = [], Reader.segment, stored_segments(memory)[0].span
    memory.remember_many(map(item, range(6000, 9000)))
    monkeypatch.setattr(Reader, "segment", lambda *given: read.append(given[1:]) or fetch(*given))
    assert ids(other.recall("w1", where={"n": 8999})) == ["8999"]
    assert [layers for span, layers in read if span.stamp == first.stamp] == [["filters"]]


@pytest.mark.parametrize("seed", range(3))
def test_results_are_those_of_the_live_memories(memory, location, small_segments, monkeypatch, seed):
    rng, written = random.Random(seed), 0
    for step in range(1, 61):
        some = rng.sample(range(written), min(written, rng.choice([1, 1, 4, 30])))
        if (roll := rng.random()) < 0.45:
            memory.remember_many(map(item, range(written, written := written + rng.choice([1, 2, 40]))))
        elif roll < 0.75:
            memory.remember_many(item(n, step) | {"index": rng.random() < 0.9} for n in some)
        else:
            memory.forget(map(str, some))
        memory.recall("w1", **rng.choice([{}, {"speaker": "P1"}]))
        if step % 15 == 0:
            with opened(location) as later:
                assert answers(memory) == answers(later) == from_scratch(memory, monkeypatch)
    segments = stored_segments(memory)
    assert len(segments) > 3 and segments[0].first_key == 0
    assert all(a.end_key == b.first_key for a, b in pairwise(segments))


def test_segments_stay_bounded_and_merge_as_they_empty(memory, small_segments, monkeypatch):
    monkeypatch.setattr(segment, "SEGMENT_BYTES", 24_000)
    memory.remember_many({"id": str(n), "text": f"note {n}"} for n in range(1500))
    before = len(stored_segments(memory))
    memory.remember_many({"id": str(n), "text": f"note {n} " * 300} for n in range(100, 140))
    assert len(stored_segments(memory)) > before > 4
    assert max(one.nbytes for one in stored_segments(memory)) < 2 * segment.SEGMENT_BYTES
    memory.forget(str(n) for n in range(1500) if n % 150)
    assert (len(stored_segments(memory)), len(memory.recall("note", k=99))) == (1, 10)


def test_one_write_takes_on_a_bounded_share_of_a_backlog(memory, rows_indexed):
    memory.remember_many(["a short note"] * 30_000)
    with memory._shared.store.write() as transaction:
        transaction.writer("default").drop_segments(0)
    rows_indexed.clear()
    memory.remember("one more")
    assert 0 < sum(rows_indexed) < 8000


@pytest.mark.parametrize("how", ["forget", "filter", "revised", "expiry", "clear", "derived version"])
def test_no_segment_keeps_anything_of_what_is_erased(memory, location, pass_time, how):
    secret = {
        "id": "x",
        "text": "zebrafish",
        "speaker": "Quillon",
        "session": "wyvern",
        "metadata": {"k": "kumquat"},
    }
    memory.remember("source", id="source")
    memory.remember_many(map(item, range(2000)))
    code = memory.remember(
        **secret, sources=["source"], derived=True, expires=timedelta(minutes=1)
    )._row.codes
    memory.remember_many(map(item, range(2000, 5000)))
    terms = {term_of("zebrafish"), term_of("\1wyvern"), *speaker_terms(["Quillon"]).tolist()}
    marks = [b"Quillon", *(encoded(word)[0] for word in ("Quillon", "wyvern", "kumquat"))]

    def traces():
        layers = [layer for one in stored_segments(memory) for layer in one.layers.values()]
        content = b"".join(layer.buffer.tobytes() + layer.table().codes.tobytes() for layer in layers)
        on_disk = stored_bytes(location) if isinstance(location, Path) else b""
        return len(terms & stored_terms(memory)) + sum(mark in content + on_disk for mark in [*marks, code])

    assert traces() == 8
    if how in ("revised", "derived version"):
        memory.remember("harmless", id="x")
    if how == "expiry":
        pass_time(120)
        len(memory)
    elif how == "filter":
        memory.forget(speaker="Quillon")
    elif how == "clear":
        memory.clear()
    else:
        memory.forget("source" if how == "derived version" else "x")
    assert traces() == 0


def test_no_page_of_an_older_segment_stays_in_the_file(tmp_path):
    """Sealing rewrites the last segment again and again, and each time frees the pages of the one before."""
    with opened(path := tmp_path / "agent.db") as memory:
        memory.remember("note", id="x", speaker="Quillon")
        for start in range(0, 3000, 500):
            memory.remember_many(map(item, range(start, start + 500)))
        last = {one.dumped("search")[-8:] for one in stored_segments(memory)[:1]}
        memory.forget("x")
        assert not any(mark in stored_bytes(path) for mark in (b"Quillon", encoded("Quillon")[0], *last))


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE segments SET search = filters WHERE first_key > 0",
        "UPDATE segments SET search = substr(search, 9)",
        "UPDATE segments SET filters = substr(search, 1, 3)",
        "UPDATE segments SET end_key = end_key + 1 WHERE first_key = 0",
        "DELETE FROM segments WHERE first_key = 0",
        "recipe",
    ],
)
@pytest.mark.parametrize("first", ["recall", "forget", "remember"])
def test_a_stale_or_damaged_segment_is_rebuilt(memory, other, small_segments, monkeypatch, damage, first):
    memory.remember_many(map(item, range(150)))
    if damage == "recipe":
        monkeypatch.setattr(segment, "RECIPE", b"the next tokenizer".ljust(56))
    else:
        run_sql(memory, damage)
    if first == "forget":
        memory.forget(["1", "149"])
    elif first == "remember":
        memory.remember_many(map(item, range(150, 170)))
    assert answers(other) == from_scratch(memory, monkeypatch)
    assert sum(one.layers["search"].header.rows for one in stored_segments(memory)) > 140


def test_a_segment_outlasts_the_change_log(memory, other, small_segments, monkeypatch):
    monkeypatch.setattr("flymem.store.writer.KEPT_COMMITS", 2)
    monkeypatch.setattr("flymem.store.writer.TRIM_EVERY", 1)
    memory.remember_many(map(item, range(150)))
    memory.revise("3", "an okapi")
    for n in range(6):
        memory.remember(f"later {n}")
    assert other.recall("okapi")[0].id == "3"
    assert answers(other) == from_scratch(memory, monkeypatch)


def test_a_reindex_makes_the_segments_again(memory, other, small_segments):
    memory.remember_many(map(item, range(150)))
    other.recall("w1")
    memory.reindex(code="flyhash-32")
    assert {one.layers["search"].header.code_bytes for one in stored_segments(memory)} == {44}
    assert answers(other) == answers(memory)


def test_killed_processes_that_seal_side_by_side_leave_sound_segments(memory, location, monkeypatch):
    script = """
from flymem.index import segment
from tests.memory.test_segments import item
segment.CHUNK_WEIGHT, segment.SEGMENT_BYTES = 250, 12_000
memory = opened(sys.argv[1])
for n in range(int(sys.argv[2]), 10**6, 3):
    memory.remember(**item(n))
    memory.remember(**item(n // 2, n)) if n % 4 else memory.forget(str(n // 3))
    print(flush=True)
"""
    memory.remember("first")
    writers = [start_python(script, location, start) for start in range(3)]
    for writer in writers:
        with writer:
            assert all(writer.stdout.readline() for _ in range(40))
            time.sleep(0.02)
            writer.kill()
    assert all(stored_segments(memory)) and len(stored_segments(memory)) > 2
    assert answers(memory) == from_scratch(memory, monkeypatch)


def test_a_search_waits_neither_for_another_nor_for_a_load(memory, monkeypatch):
    for name in ("default", "slow"):
        memory.scope(name).remember("green tea", id="tea", speaker="Ada")
    memory.recall("tea")
    stuck, go_on, tables_of = threading.Semaphore(0), threading.Event(), Builder.tables_of

    def slowly(self, rows):
        stuck.release()
        assert go_on.wait(20)
        return tables_of(self, rows)

    monkeypatch.setattr(Builder, "tables_of", slowly)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(memory.scope("slow").recall, "tea")
        assert stuck.acquire(timeout=20) and ids(memory.recall("tea")) == ["tea"]
        go_on.set()
        assert ids(loading.result()) == ["tea"]
    both = threading.Barrier(2, timeout=20)
    monkeypatch.setattr("flymem.ranking.ranker.match", lambda *given: both.wait() * 0 or match(*given))
    with ThreadPoolExecutor(2) as pool:
        assert list(map(ids, pool.map(memory.recall, ["tea", "green"]))) == [["tea"]] * 2


def test_a_hit_keeps_no_pool_alive(memory):
    memory.remember_many(map(item, range(300)))
    gc.collect()
    before = sum(type(thing) is Ranking for thing in gc.get_objects())
    hits = memory.recall("w1") + memory.context("w2").hits
    assert sum(type(thing) is Ranking for thing in gc.get_objects()) == before
    assert [sum(hit.explain().values()) for hit in hits] == pytest.approx(
        [hit.score for hit in hits], abs=1e-4
    )
