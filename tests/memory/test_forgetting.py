from datetime import timedelta
from pathlib import Path

import pytest

from flymem.errors import InputError
from tests.memory.helpers import ids, opened, stored_bytes

MINUTE = timedelta(minutes=1)


@pytest.fixture
def chain(memory):
    memory.remember("the inn is west", id="seen")
    memory.remember("the road goes west", id="first", kind="inference", sources=["seen"], derived=True)
    memory.remember("go west", id="second", kind="inference", sources=["first"], derived=True)
    memory.remember("my own plan", id="own", kind="plan", sources=["seen"])
    return memory


def test_forget_by_ids_and_by_filter(memory):
    memory.remember_many({"id": str(n), "text": "x", "metadata": {"odd": n % 2}} for n in range(1200))
    assert memory.forget("0") == 1
    assert memory.forget(["0", "unknown"]) == memory.forget([]) == 0
    assert memory.forget(["1", "2"], where={"odd": 1}) == 1
    assert memory.forget(where={"odd": 1}) == 599
    assert memory.forget(str(n) for n in range(1198)) == 598
    assert ids(memory.recall("x")) == ["1198"]


@pytest.mark.parametrize("filters", [{}, {"where": {}}, {"speaker": None}, {"where": {"$and": []}}])
def test_an_empty_filter_forgets_nothing(memory, filters):
    memory.remember("precious")
    with pytest.raises(InputError):
        memory.forget(**filters)
    assert len(memory) == 1


def test_forgetting_takes_the_history(memory):
    memory.remember_many([{"id": "a", "text": "old"}, {"id": "a", "text": "new"}, "other"])
    memory.forget("a")
    memory.remember("again", id="a")
    assert [version.text for version in memory.history("a")] == ["again"]


def test_clear_leaves_other_namespaces(memory, other):
    for name in ("foo", "foobar"):
        memory.scope(name).remember("first", id="a")
    assert ids(other.scope("foo").recall("first")) == ["a"]
    assert memory.scope("foo").clear() == 1
    assert memory.namespaces("foo") == ["foobar"]
    memory.scope("foo").remember("second", id="b")
    assert ids(other.scope("foo").recall("first")) == ["b"]
    assert ids(other.scope("foobar").recall("first")) == ["a"]


def test_expired_memories_are_never_returned(memory, pass_time):
    memory.remember("tea soon", id="soon", expires=MINUTE, speaker="Ada")
    memory.remember("tea refreshed", id="refreshed", expires=MINUTE, speaker="Ada")
    memory.scope("brief").remember("tea", expires=MINUTE)
    assert len(memory.recall("tea", speaker="Ada")) == 2
    assert memory.set_expiry(["refreshed", "unknown"], 10 * MINUTE) == 1
    pass_time(120)
    for found in (memory.recall("soon", k=1, now="2000-01-01"), memory.list(), memory.list(speaker="Ada")):
        assert ids(found) == ["refreshed"]
    assert (memory.get("soon"), memory.history("soon"), len(memory)) == (None, [], 1)
    assert (memory.namespaces(), memory.get("refreshed").version) == (["default"], 1)


def test_expiry_holds_before_anything_is_erased(memory, pass_time, monkeypatch):
    monkeypatch.setattr("flymem.memory.engine.Engine.tidy", lambda *_, **__: None)
    memory.remember_many([{"id": "a", "text": "tea", "expires": MINUTE}, {"id": "b", "text": "coffee"}])
    assert ids(memory.recall("tea", k=1)) == ["a"]
    pass_time(120)
    assert ids(memory.recall("tea", k=1)) == ids(memory.list(kind="observation")) == ["b"]
    assert (len(memory), len(list(memory.dump()))) == (1, 1)
    assert memory.remember("new", id="a").version == 1
    assert len(memory.history("a")) == 1


def test_revising_a_source_flags_what_rests_on_it(chain):
    chain.revise("first", status="confirmed")
    chain.revise("seen", metadata={"checked": True})
    assert chain.get("first").status == "confirmed"
    chain.revise("seen", "the inn is east")
    assert [record.status for record in chain.list()] == ["none", "flagged", "flagged", "flagged"]
    assert [version.status for version in chain.history("first")] == ["none", "confirmed", "flagged"]
    assert chain.revise("first", "the road goes east").status == "none"


def test_forgetting_a_source_erases_what_was_derived(chain):
    chain.remember("other evidence", id="more")
    chain.revise("first", sources=["more"])  # its history still rests on "seen"
    assert chain.forget("seen") == 3
    assert [(record.id, record.status) for record in chain.list()] == [("own", "flagged"), ("more", "none")]


def test_expiry_of_a_source_leaves_what_was_derived(chain, pass_time):
    chain.set_expiry("seen", MINUTE)
    pass_time(120)
    assert ids(chain.list()) == ["first", "second", "own"]
    assert chain.forget("seen") == 2


def test_sources_in_a_circle(chain):
    chain.revise("first", "changed", sources=["second"])
    assert chain.forget("second") == 2


def test_use_is_recorded_without_a_revision(chain):
    chain.record_use({"seen": 2, "unknown": 1}, checked=["first"], at="2026-01-01")
    chain.record_use({"seen": 1}, at="2026-02-01")
    seen, first = chain.get_many(["seen", "first"])
    assert (seen.uses, seen.last_used.month, seen.last_checked, seen.version) == (3, 2, None, 1)
    assert (first.uses, first.last_used, first.last_checked.month) == (0, None, 1)
    assert chain.remember("replaced", id="seen").uses == 3


def test_an_unset_filter_does_not_widen_an_erasure(memory):
    memory.remember("kept", speaker="Ada", session="one")
    with pytest.raises(InputError, match="session=None"):
        memory.forget(speaker="Ada", session=None)
    assert len(memory) == 1


def all_text(memory):
    return str(list(memory.dump()))


def test_a_derived_version_goes_with_its_source_though_it_was_replaced(memory, location):
    memory.remember("the code is 4417-kiwi", id="seen")
    memory.remember("my first guess", id="note")
    memory.remember("from the first guess", id="early", sources=["note"], derived=True)
    memory.remember("so it is kiwi", id="note", sources=["seen"], derived=True, metadata={"a": "kiwi"})
    memory.remember("kiwi, I gather", id="meanwhile", sources=["note"], derived=True)
    memory.remember("my own words", id="note")
    memory.remember("from my own words", id="late", sources=["note"], derived=True)
    assert memory.forget("seen") == 2
    assert ids(memory.list()) == ["note", "early", "late"]
    assert [version.text for version in memory.history("note")] == ["my first guess", "", "my own words"]
    assert "kiwi" not in all_text(memory)
    assert not isinstance(location, Path) or b"kiwi" not in stored_bytes(location)
    with opened() as copy:
        copy.ingest(memory.dump())
        assert all_text(copy) == all_text(memory)


@pytest.mark.parametrize("expires", ["2020-01-01", timedelta(0), -MINUTE])
def test_a_memory_that_has_already_expired_is_refused(memory, expires):
    with pytest.raises(InputError, match="has passed"):
        memory.remember("gone", expires=expires)
    with pytest.raises(InputError, match="has passed"):
        memory.remember_many(["fine", {"text": "gone", "expires": expires}])
    assert memory.ingest([{"text": "from an old dump", "expires": "2020-01-01"}]).added == len(memory) == 0
