import select
import socket
import threading
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple

import pytest

from benchmarks import postgres_soak
from flymem.errors import StoreError
from tests.memory.helpers import ids, opened


class Cable:
    """Relays connections to the server, and can be cut just before or after a COMMIT passes."""

    def __init__(self, port):
        self.cut, self.meanwhile = None, lambda: None
        self._server_port = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.round_trips = self.listener.getsockname()[1], 0
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._server_port))
                threading.Thread(target=self._relay, args=(client, server), daemon=True).start()

    def _relay(self, client, server):
        with client, server, suppress(OSError):
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                if source is {"before": client, "after": server}.get(self.cut) and b"COMMIT\0" in data:
                    self.cut = None
                    self.meanwhile()
                    return
                self.round_trips += source is client
                (server if source is client else client).sendall(data)


@pytest.fixture(params=["direct", "cut before the pooler", "cut behind the pooler"])
def cable(request, postgres, start_pooler):
    """A cable somewhere on the way to the server. That way starts at its `entrance`."""
    if request.param == "cut before the pooler":
        cable = Cable(start_pooler(server_login_retry=0.1).port)
    else:
        cable = Cable(postgres.port)
    cable.entrance = cable.port
    if request.param == "cut behind the pooler":
        url = postgres.url.replace(f":{postgres.port}/", f":{cable.port}/")
        behind = Namespace(url=url, port=cable.port, password=postgres.password)
        cable.entrance = start_pooler(behind, server_login_retry=0.1).port
    yield cable
    cable.listener.shutdown(socket.SHUT_RDWR)
    cable.listener.close()


@pytest.fixture
def distant(cable, postgres, url):
    with opened(url.replace(f":{postgres.port}/", f":{cable.entrance}/")) as memory:
        memory.remember("first")
        yield memory


def test_a_recall_is_one_round_trip_when_nothing_has_changed(distant, cable, monkeypatch):
    distant.recall("first")
    monkeypatch.setattr(distant._shared, "tidy", lambda **_: None)  # It runs by the clock.
    before = cable.round_trips
    assert (len(distant.recall("first")), cable.round_trips - before) == (1, 1)


def test_a_commit_whose_answer_is_lost_is_done_once(distant, cable):
    cable.cut = "after"
    note = distant.remember("second")
    assert (cable.cut, len(distant), distant.recall("second")[0].id) == (None, 2, note.id)


def test_a_commit_that_never_arrives_raises(distant, cable):
    cable.cut = "before"
    with pytest.raises(StoreError, match="Nothing was written"):
        distant.remember("second")
    assert len(distant) == 1


def test_a_commit_cut_off_by_a_crash_is_not_vouched_for(distant, cable, postgres):
    cable.cut, cable.meanwhile = "after", lambda: (postgres.stop(crash=True), postgres.start())
    with pytest.raises(StoreError, match="may have been done"):
        distant.remember("second")
    assert len(distant) == 2


def test_calls_fail_in_an_outage_and_work_after_it(memory, postgres, monkeypatch):
    monkeypatch.setattr("flymem.store.postgres.database.RECONNECT_SECONDS", 0.1)
    memory.remember("before", id="before")
    memory.recall("before")
    postgres.stop()
    try:
        for call in (memory.recall, memory.remember):
            with pytest.raises(StoreError, match="refused") as raised:
                call("during")
            assert postgres.password not in str(raised.value)
    finally:
        postgres.start()
    memory.remember("after", id="after")
    assert ids(memory.recall("after")) == ["after", "before"]


@pytest.mark.parametrize("count", [1, 20])
def test_a_write_that_the_server_refuses_changes_nothing(memory, admin, count):
    memory.remember("first", id="first")
    admin.execute("ALTER TABLE memories ADD CHECK (id <> 'bad')")
    with pytest.raises(StoreError, match="Nothing was written"):
        memory.remember_many([*["fine"] * count, {"id": "bad", "text": "bad"}])
    assert ids(memory.list()) == ["first"]


def test_namespaces_do_not_wait_for_each_other_and_late_commits_are_seen(memory, url):
    slow, fast = memory.scope("slow"), memory.scope("fast")
    slow.remember("old", id="a")
    with opened(url) as other:
        other.scope("slow").recall("old")
        with memory._shared.write("slow") as transaction:
            writer = transaction.writer("slow")
            writer.insert([writer.by_ids(["a"])["a"]._replace(key=writer.new_key(), id="b")])
            fast.remember("begun later, committed sooner")
            assert len(other.recall("old", namespaces=["slow", "fast"])) == 2
        assert sorted(ids(other.scope("slow").recall("old"))) == ["a", "b"]


def test_writes_across_namespaces_neither_deadlock_nor_outrun_a_reindex(memory, url):
    def write(order):
        with opened(url) as own:
            for n in range(15):
                own.ingest({"namespace": name, "text": f"note {n}"} for name in order)

    memory.scope("a").remember("note")
    with ThreadPoolExecutor(3) as pool:
        writing = [pool.submit(write, order) for order in ("abc", "cba", "bca")]
        for code in ("compact-16", "compact-32", "compact-24"):
            memory.reindex(code=code)
        [future.result() for future in writing]
    stats = memory.stats()
    assert (stats.memories, stats.code_bytes) == (136, 136 * 24)


def test_a_small_soak(postgres, start_pooler, schema):
    pooler = start_pooler(**postgres_soak.POOLER_SETTINGS)
    size = Namespace(workers=3, namespaces=20, writes=300, kills=3)
    outcome = postgres_soak.run(postgres, pooler, schema, size)
    assert outcome.acknowledged_writes >= 300
    assert astuple(outcome)[3:] == (60, 0, 0, 0, 0, 0, 0, 0)
