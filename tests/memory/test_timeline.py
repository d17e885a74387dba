"""Pages by time, counts and sessions agree with plain sorting, across segments and after changes."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from flymem import Memory
from flymem.errors import NotFoundError
from flymem.memory import Record, Session
from tests.integrations.conftest import word_counts

START = datetime(1969, 12, 28, tzinfo=UTC)
SESSIONS = [None, "a", "b", "é", "x" * 60 + "1", "x" * 60 + "2", "undated"]


def sessions_of(records):
    found = []
    for name in {record.session for record in records} - {None}:
        own = [record for record in records if record.session == name]
        times = [record.at for record in own if record.at]
        session = Session(name, min(times, default=None), max(times, default=None), len(own))
        found.append(((bool(times), session.last or START, records.index(own[-1])), session))
    return [session for _, session in sorted(found, reverse=True)]


@pytest.mark.parametrize("seed", range(2))
def test_pages_agree_with_sorting_everything(new_location, small_segments, seed):
    draw = random.Random(seed)

    def fields():
        session = draw.choice(SESSIONS)
        undated = session == "undated" or draw.random() < 0.2
        return {"session": session, "at": None if undated else START + timedelta(days=draw.randrange(9))}

    with Memory(new_location(), embedder=word_counts) as memory:
        assert (memory.list(by_time=True), memory.sessions(), memory.count()) == ([], [], 0)
        memory.remember("in no session")
        assert memory.sessions() == []
        for _ in range(4):
            memory.remember_many({"text": f"note {n}", "index": n % 5 > 0, **fields()} for n in range(40))
            gone, revised = draw.sample(memory.list(), 2)
            memory.forget(gone.id)
            memory.revise(revised.id, pinned=True, **fields())
            sessions = sessions_of(memory.list())
            assert (memory.sessions(), memory.sessions(2, 3)) == (sessions, sessions[3:5])
            for filters in ({}, {"session": "a"}, {"until": "1970-01-02"}, {"pinned": True}):
                expected = sorted(memory.list(**filters), key=Record.chronology)
                assert "pinned" in filters or memory.count(**filters) == len(expected)
                for limit, offset in [(None, 0), (0, 0), (7, draw.randrange(40)), (3, 999)]:
                    for step in (1, -1):
                        page = memory.list(limit, offset, by_time=True, newest_first=step < 0, **filters)
                        assert page == expected[::step][offset:][:limit]


def test_links_name_sources_dependants_and_what_was_replaced(new_location):
    with Memory(new_location(), embedder=word_counts) as memory:
        seen, old = memory.remember_many(["the sign says east", "the inn is west"])
        new = memory.remember("the inn is east", sources=[seen.id], replaces=[old.id])
        assert [[r.id for r in group] for group in memory.links(new.id)] == [[seen.id], [], [old.id]]
        assert memory.links(seen.id).cited_by == [new]
        memory.revise(new.id, sources=[])
        assert memory.links(seen.id).cited_by == []
        with pytest.raises(NotFoundError):
            memory.links("absent")
