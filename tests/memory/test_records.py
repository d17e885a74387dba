import asyncio
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest

from flymem import Memory
from flymem.errors import ConflictError, InputError, LimitError, NotFoundError, StoreError
from flymem.memory import limits
from tests.memory.helpers import embed_words, ids, opened


def nested(depth):
    value = {"a": 1}
    for _ in range(depth - 1):
        value = {"a": value}
    return value


def test_every_field_survives_reopening(location):
    metadata = {"tags": ["a", None, 1.5], "deep": {"名": True}, "big": 2**70}
    with opened(location) as memory:
        note = memory.remember(
            "it's'); DROP TABLE memories; -- \0 🙂", speaker="Ada", session="s", metadata=metadata,
            at="2026-05-08T09:00:00.25+09:00", expires="2999-01-01", importance=7, kind="plan",
        )  # fmt: skip
    with opened(location) as memory:
        found = memory.get(note.id)
    assert found == note
    assert (found.speaker, found.session, found.kind, found.importance) == ("Ada", "s", "plan", 7)
    assert found.text.endswith("\0 🙂")
    assert found.metadata == metadata
    assert found.at.isoformat() == "2026-05-08T09:00:00.250000+09:00"
    assert found.expires == datetime(2999, 1, 1, tzinfo=UTC)


def test_time_left_out_is_now_and_none_is_undated(memory):
    before = datetime.now(UTC)
    assert before <= memory.remember("now").at <= datetime.now(UTC)
    undated = memory.remember("whenever", at=None)
    assert undated.at is None
    assert undated.created_at >= before
    assert memory.remember("naive", at=datetime(1950, 1, 1)).at == datetime(1950, 1, 1, tzinfo=UTC)
    earliest = datetime.min.replace(tzinfo=timezone(timedelta(hours=9)))
    assert memory.remember("earliest", at=earliest).at == earliest


def test_an_id_given_again_is_a_revision_or_nothing(memory):
    first = memory.remember("I live in Lyon", id="home", metadata={"a": 1, "b": 2})
    memory.remember("something else")
    assert memory.remember("I live in Lyon", id="home", metadata={"b": 2, "a": 1}) == first
    assert memory.remember("I live in Lyon", id="home", metadata={"a": True, "b": 2}).version == 2
    assert memory.recall("Lyon")[0].id == "home"
    second = memory.remember("I live in Oslo", id="home")
    assert (second.version, second.created_at, len(memory)) == (3, first.created_at, 2)
    assert all("Lyon" not in hit.text for hit in memory.recall("Lyon"))
    assert ids(memory.list())[0] == "home"


def test_revise_keeps_history_and_other_fields(memory):
    note = memory.remember("I work at the bakery", speaker="Ada", metadata={"n": 1})
    revised = memory.revise(note.id, "I work at the library")
    assert (revised.speaker, revised.at, revised.metadata) == ("Ada", note.at, {"n": 1})
    assert [hit.text for hit in memory.recall("where do I work? bakery")] == ["I work at the library"]
    assert memory.history(note.id) == [note, revised]
    assert memory.revise(note.id, "I work at the library") == revised
    assert memory.history("unknown") == []
    with pytest.raises(NotFoundError, match="unknown"):
        memory.revise("unknown", "text")


def test_revise_if_version(memory, other):
    note = memory.remember("one")
    other.revise(note.id, "two", if_version=1)
    with pytest.raises(ConflictError):
        memory.revise(note.id, "three", if_version=1)
    assert memory.get(note.id).text == "two"


def test_a_memory_can_be_stored_without_being_indexed(memory):
    memory.remember("a hidden note", id="h", index=False, metadata={"n": 1})
    memory.remember("a shown note", id="s", metadata={"n": 1})
    assert ids(memory.recall("hidden note")) == ids(memory.recall("hidden note", where={"n": 1})) == ["s"]
    assert ids(memory.list(where={"n": 1})) == ["h", "s"]
    memory.revise("h", index=True)
    memory.revise("s", index=False)
    assert ids(memory.recall("note")) == ["h"]


def test_batches_take_strings_mappings_and_chat_messages(memory):
    parts = [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {}}]
    records = memory.remember_many(
        [
            "plain",
            {"id": "x", "text": "first"},
            {"role": "user", "content": parts, "session": "s"},
            {"role": "assistant", "content": None, "tool_calls": []},
            {"role": "user", "name": "Ada", "content": "hello"},
            {"id": "x", "text": "second"},
        ]
    )
    assert [(r.speaker, r.text) for r in memory.list()] == [
        (None, "plain"), (None, "second"), ("user", "look"), ("Ada", "hello"),
    ]  # fmt: skip
    assert [record.version for record in records] == [1, 1, 1, 1, 2]
    assert memory.remember_many([]) == []


@pytest.mark.parametrize(
    ("item", "error", "message"),
    [
        (3, InputError, "string or a mapping"),
        ({"text": " "}, InputError, "blank"),
        ({"text": b"x"}, InputError, "text must be a string"),
        ({"text": "\ud83d"}, InputError, "surrogate"),
        ({"speaker": "Ada"}, InputError, "needs `text`"),
        ({"text": "x", "speeker": "Ada"}, InputError, "speeker"),
        ({"text": "x", "namespace": "elsewhere"}, InputError, "namespace"),
        ({"text": "x", "id": ""}, InputError, "id cannot be empty"),
        ({"text": "x", "at": "8 May"}, InputError, "ISO 8601"),
        ({"text": "x", "expires": 60}, InputError, "expires"),
        ({"text": "x", "expires": timedelta.max}, InputError, "expires"),
        ({"text": "x", "kind": "rumour"}, InputError, "observation"),
        ({"text": "x", "importance": 11}, InputError, "1 to 10"),
        ({"text": "x", "metadata": {1: "a"}}, InputError, "keys"),
        ({"text": "x", "metadata": {"a": float("nan")}}, InputError, "nan"),
        ({"text": "x", "metadata": {"a": {1, 2}}}, InputError, "set"),
        ({"text": "x", "sources": ["absent"]}, NotFoundError, "absent"),
        ({"text": "x", "metadata": nested(limits.MAX_DEPTH + 1)}, LimitError, "deep"),
        ({"text": "x", "metadata": {"a": [[[0] * 1000] * 1000] * 1000}}, LimitError, "bytes"),
        ({"text": "x" * (limits.MAX_TEXT_CHARS + 1)}, LimitError, "characters"),
    ],
)
def test_one_bad_item_stores_nothing(memory, item, error, message):
    with pytest.raises(error, match=message):
        memory.remember_many(["fine", item])
    assert len(memory) == 0


def test_other_bad_arguments(memory):
    assert memory.remember("deep", metadata=nested(limits.MAX_DEPTH)).metadata == nested(limits.MAX_DEPTH)
    for call in (
        lambda: memory.remember_many("a bare string"),
        lambda: memory.recall(" "),
        lambda: memory.recall("x", k=0),
        lambda: memory.recall("x", k=limits.MAX_K + 1),
        lambda: memory.recall("x", topic="health"),
        lambda: memory.recall_many("a bare string"),
        lambda: memory.list(offset=-1),
        lambda: memory.scope(""),
    ):
        with pytest.raises(InputError):
            call()


@pytest.mark.parametrize("location", [None, "", " ", "redis://user:hunter2@localhost", 3])
def test_only_leaving_the_location_out_means_ram(location):
    with pytest.raises(InputError) as raised:
        Memory(location)
    assert "hunter2" not in str(raised.value)


def test_stores_in_ram_are_apart():
    with opened() as one, opened() as two:
        one.remember("only here", id="a")
        assert (ids(one.recall("here")), two.recall("here")) == (["a"], [])
        assert one.forget("a") == 1


def test_list_pages_in_the_order_remembered(memory):
    memory.remember_many({"id": f"{9 - n}", "text": "x", "at": f"200{9 - n}-01-01"} for n in range(10))
    assert (
        ids(memory.list(limit=3, offset=2)) == ids(memory.list(3, 2, since="1999-01-01")) == ["7", "6", "5"]
    )
    assert memory.list(limit=0) == []
    assert ids(memory.get_many(["3", "no", "8"])) == ["3", "8"]
    assert "3" in memory


def test_scopes_close_apart(memory):
    assert memory
    with memory.scope("ada") as ada:
        ada.remember("hello")
    with pytest.raises(StoreError, match="closed"):
        ada.list()
    bob = memory.scope("bob")
    assert (len(memory), memory.namespaces()) == (0, ["ada"])
    memory.close()
    with pytest.raises(StoreError, match="closed"):
        bob.remember("too late")


def test_asyncio(memory):
    async def talk():
        await asyncio.gather(*(memory.aremember(f"note {n}", id=str(n)) for n in range(8)))
        return await memory.arecall("note 3", k=1), await memory.acontext("note 3", k=1, max_tokens=100)

    hits, context = asyncio.run(talk())
    assert ids(hits) == ids(context.hits) == ["3"]


def test_dump_and_ingest_round_trip(memory, new_location):
    ada = memory.scope("ada")
    ada.remember("seen", id="a", at="2026-01-01T10:00+05:30", metadata={"n": [1]}, expires=timedelta(days=1))
    ada.remember("concluded", id="b", kind="inference", sources=["a"], derived=True, importance=3)
    ada.revise("a", "seen again")
    ada.record_use({"a": 2}, checked=["b"])
    memory.remember("", index=False, at=None)
    dumped = json.loads(json.dumps(list(memory.dump())))
    with opened(new_location()) as copy:
        assert copy.ingest(iter(dumped)) == (3, 0, 0)
        assert list(copy.dump()) == dumped
        assert copy.scope("ada").forget("a") == 2


def test_ingest_leaves_existing_ids_alone_and_does_not_embed_them(location):
    embedded, done = [], []
    items = [{"id": str(n), "text": f"note {n}", "namespace": f"n{n % 3}"} for n in range(2500)]
    with opened(location, embedder=lambda texts: embedded.extend(texts) or embed_words(texts)) as memory:
        assert memory.ingest(iter(items), progress=done.append) == (2500, 0, 0)
        memory.scope("n0").revise("0", "revised")
        embedded.clear()
        assert memory.ingest(items) == (0, 0, 2500)
        assert (embedded, sum(done)) == ([], 2500)
        assert memory.ingest(items, existing="revise") == (0, 1, 2499)
        assert embedded == ["note 0"]
        stats = memory.stats()
    assert (stats.memories, stats.namespaces["n1"], stats.dimension) == (2500, 833, 64)


def test_ingest_holds_no_lock_while_it_reads_and_is_all_or_nothing(memory, other):
    def items():
        yield from (f"note {n}" for n in range(1500))
        other.remember("written meanwhile")
        raise OSError("the file broke off")

    with pytest.raises(OSError, match="broke off"):
        memory.ingest(items())
    assert [record.text for record in memory.list()] == ["written meanwhile"]


def test_a_chat_messages_own_keys_are_passed_over(memory):
    message = {"role": "user", "content": "hi", "created_at": 1715176560, "version": "v2", "history": "none"}
    assert memory.remember_many([message | {"namespace": "theirs"}])[0].version == 1
    assert (memory.ingest([message]).added, len(memory)) == (1, 2)


def test_a_moment_that_cannot_be_stored_is_refused_at_once(memory):
    memory.remember("tea")
    with pytest.raises(InputError, match="years 1 to 9999"):
        memory.recall("tea", stream=True, now="0001-01-01T00:00+01:00")
    memory.close()
