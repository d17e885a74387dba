"""How many connections a `Memory` has, and for how long."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.postgres_server import throwaway_server
from flymem.errors import InputError, StoreError
from tests.memory.helpers import opened


@pytest.fixture(scope="module")
def small_server(postgres):
    with throwaway_server(fsync="off", max_connections=40) as server:
        yield server


@pytest.fixture
def connections(admin, schema):
    """A function that counts the connections made with `application_name={schema}`."""
    sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
    return lambda: admin.execute(sql, (schema,)).fetchone()[0]


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def all_at_once(count, work):
    start = threading.Barrier(count)
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(lambda n: (start.wait(), work(n)), range(count)))


@pytest.mark.parametrize("option", ["", "&pool_size=60"])
def test_sixty_threads_write_to_a_server_with_forty_connections(small_server, schema, option):
    with opened(f"{small_server.url}?schema={schema}{option}") as memory:
        memory.remember("first")
        with ThreadPoolExecutor(1) as background:
            # They pile up behind a lock, so that each needs a connection at the same time.
            with memory._shared.write("default"):
                writing = background.submit(all_at_once, 60, lambda n: memory.remember(f"note {n}"))
                time.sleep(2)
            writing.result()
        assert len(memory) == 61


def test_a_full_server_is_waited_for_until_idle_connections_let_go(small_server, schema, monkeypatch):
    monkeypatch.setattr("flymem.store.pool.IDLE_SECONDS", 0.5, raising=False)
    memories = []

    def open_and_write(n):
        memories.append(memory := opened(f"{small_server.url}?schema={schema}"))
        memory.remember(f"note {n}")

    try:
        all_at_once(50, open_and_write)
        assert len(memories[0]) == 50
    finally:
        for memory in memories:
            memory.close()


def test_a_server_that_stays_full_is_named_as_the_cause(postgres, admin, schema, monkeypatch):
    monkeypatch.setattr("flymem.store.postgres.database.WAIT_SECONDS", 0.2)
    admin.execute(f"CREATE ROLE {schema} LOGIN PASSWORD 'word' CONNECTION LIMIT 0")
    with pytest.raises(StoreError, match="too many connections"):
        opened(f"postgresql://{schema}:word@127.0.0.1:{postgres.port}/postgres")


def test_the_bound_holds_and_idle_connections_close_unasked(url, schema, connections, monkeypatch):
    monkeypatch.setattr("flymem.store.pool.IDLE_SECONDS", 0.3)
    seen = []
    with opened(f"{url}&pool_size=3&application_name={schema}") as memory:
        all_at_once(20, lambda n: (memory.remember(f"note {n}"), seen.append(connections())))
        assert max(seen) == 3
        assert eventually(lambda: connections() == 0)
        assert len(memory) == 20


def test_threads_are_served_in_the_order_that_they_came(url):
    with opened(f"{url}&pool_size=1") as memory, ThreadPoolExecutor(5) as threads:
        database, served = memory._shared.store.database, []

        def take_a_turn(n):
            with database.snapshot():
                served.append(n)

        with database.snapshot():
            for n in range(5):
                threads.submit(take_a_turn, n)
                assert eventually(lambda n=n: len(database._pool._queue) > n)
        take_a_turn(5)
    assert served == [0, 1, 2, 3, 4, 5]


def test_a_long_wait_for_a_connection_ends_in_an_error(url, monkeypatch):
    monkeypatch.setattr("flymem.store.pool.WAIT_SECONDS", 0.1)
    with opened(f"{url}&pool_size=1") as memory, ThreadPoolExecutor(1) as other:
        with memory._shared.write("default"), pytest.raises(StoreError, match="pool_size allows 1"):
            other.submit(len, memory).result()
        assert other.submit(len, memory).result() == 0


def test_a_thread_in_a_transaction_gets_a_second_connection(url):
    with opened(f"{url}&pool_size=1") as memory:
        memory.remember("note")
        with memory._shared.write("default"):
            assert len(memory.recall("note")) == 1


def test_a_forked_child_has_a_pool_of_its_own(url, schema, connections, monkeypatch):
    monkeypatch.setattr("flymem.store.pool.IDLE_SECONDS", 0.1)
    context = multiprocessing.get_context("fork")
    forked, written, done = threading.Event(), context.Event(), context.Event()

    def keep_reading():
        while not forked.is_set():
            len(memory)

    def in_child():
        all_at_once(4, lambda n: memory.remember(f"note {n}"))
        written.set()
        done.wait()

    with opened(f"{url}&pool_size=1&application_name={schema}") as memory, ThreadPoolExecutor(3) as threads:
        memory.remember("first")
        reading = [threads.submit(keep_reading) for _ in range(3)]
        assert eventually(lambda: memory._shared.store.database._pool._queue)
        child = context.Process(target=in_child, daemon=True)
        child.start()
        forked.set()
        [future.result() for future in reading]
        assert written.wait(60)
        assert eventually(lambda: connections() == 0)
        done.set()
        child.join()
        assert (child.exitcode, len(memory)) == (0, 5)


@pytest.mark.parametrize("size", ["0", "-1", "", "many", "1.5", "10000"])
def test_a_pool_size_that_is_no_count_is_refused(url, size):
    with pytest.raises(InputError, match="pool_size must be"):
        opened(f"{url}&pool_size={size}")
