import asyncio
import math
import random
from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.embeddings import Embeddings
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import (
    GetOp,
    InvalidNamespaceError,
    ListNamespacesOp,
    MatchCondition,
    PutOp,
    SearchOp,
)
from langgraph.store.memory import InMemoryStore

from flymem.errors import InputError
from flymem.integrations.langgraph import FlymemStore
from tests.integrations.conftest import word_counts
from tests.ranking.helpers import chores

LABELS = ["a", "ab", "a/b", "b", "%", "北"]
FILTERS = [
    None,
    {"n": 1},
    {"n": {"$gte": 1, "$lt": 3}},
    {"flag": True},
    {"flag": 0},
    {"flag": None},
    {"flag": {"$ne": True}},
    {"text": "red"},
    {"inner": {"colour": "red"}},
    {"inner": {"$eq": {"colour": "red", "size": 1}}},
    {"tags": ["x", "y"]},
    {"a.b": 1, "n": {"$gt": 0}},
]


@pytest.fixture
def store(memory):
    return FlymemStore(memory)


def random_value(rng):
    optional = {
        "flag": rng.choice([True, False, 0, 1, None]),
        "text": rng.choice(["red", "blue"]),
        "inner": {"colour": rng.choice(["red", "blue"]), "size": rng.randrange(2)},
        "tags": rng.choice([["x"], ["x", "y"]]),
        "a.b": 1,
    }
    return {"n": rng.randrange(4)} | {key: value for key, value in optional.items() if rng.random() < 0.6}


def plain(items):
    return [(item.namespace, item.key, item.value) for item in items if item]


@pytest.mark.parametrize("seed", range(3))
def test_random_operations_agree_with_the_in_memory_store(store, seed):
    rng, oracle = random.Random(seed), InMemoryStore()
    for _ in range(120):
        namespace, key = tuple(rng.choices(LABELS, k=rng.randint(1, 2))), rng.choice("jkl")
        value, index = random_value(rng) if rng.random() < 0.75 else None, rng.choice([None, False, ["text"]])
        batch = [PutOp(namespace, key, value, index), GetOp(namespace, key)]
        assert plain(store.batch(batch)) == plain(oracle.batch(batch))
        assert plain([store.get(namespace, key)]) == plain([oracle.get(namespace, key)])

        prefix, filter = namespace[: rng.randrange(3)], rng.choice(FILTERS)
        # Stated difference: items come by namespace name, where the oracle goes by first use.
        expected = plain(oracle.search(prefix, filter=filter, limit=999))
        expected.sort(key=lambda item: "/".join(label.replace("/", ".") for label in item[0]))
        offset, limit = rng.randrange(3), rng.randrange(6)
        page = store.search(prefix, filter=filter, offset=offset, limit=limit)
        assert plain(page) == expected[offset : offset + limit]
        ranked = store.search(prefix, query="red", filter=filter, limit=999)
        assert sorted(plain(ranked), key=lambda item: item[:2]) == sorted(expected, key=lambda item: item[:2])

        # Stated difference: the oracle goes on listing namespaces that are empty.
        live = InMemoryStore()
        live.batch([PutOp(item.namespace, item.key, {}) for item in oracle.search((), limit=999)])
        path = {rng.choice(["prefix", "suffix"]): tuple(rng.choices([*LABELS, "*"], k=rng.randrange(3)))}
        options = {"max_depth": rng.choice([None, 1, 2]), "offset": offset, "limit": limit, **path}
        assert store.list_namespaces(**options) == live.list_namespaces(**options)


def test_search_is_by_meaning_and_pages_through_ranked_then_unindexed_items(location):
    with FlymemStore(location) as store:
        store.put(("users", "ada"), "food", {"allergy": "I cannot eat peanuts"})
        store.put(("users", "ada", "work"), "job", {"text": "I repair bicycles"})
        store.put(("users", "ada"), "raw", {"text": "dinner dinner"}, index=False)
        store.put(("users", "adam"), "food", {"text": "I love dinner"})
    with FlymemStore(location) as store:
        pages = [
            store.search(("users", "ada"), query="what to avoid at dinner", limit=1, offset=n)
            for n in range(4)
        ]
    assert [[item.key for item in page] for page in pages] == [["food"], ["job"], ["raw"], []]
    assert pages[0][0].score > pages[1][0].score
    assert pages[2][0].score is None


def test_a_threshold_on_the_score_tells_an_answer_from_none(location):
    texts = ["I am allergic to peanuts", "My sister lives in Lisbon", *chores(20)]
    with FlymemStore(location) as store:
        store.batch([PutOp(("a", "xy"[n % 2]), str(n), {"text": text}) for n, text in enumerate(texts)])
        for prefix in (("a",), ("a", "x")):
            for query, passing in [(texts[0], ["0"]), ("peanut allergy", ["0"]), ("quantum gravity", [])]:
                items = store.search(prefix, query=query, limit=30)
                scores = [item.score for item in items]
                assert [item.key for item in items if item.score > 0.5] == passing
                assert scores == sorted(scores, reverse=True) and 0 <= scores[-1] <= scores[0] <= 1
                pages = [store.search(prefix, query=query, limit=1, offset=n)[0] for n in range(4)]
                assert [item.score for item in pages] == scores[:4]


def test_what_replaces_a_match_passes_the_same_threshold(store, memory):
    old = memory.remember("my home town is Ghent")
    new = memory.remember("moved away, Porto now", replaces=[old.id])
    items = store.search(("default",), query="my home town")
    assert [item.key for item in items if item.score > 0.5] == [new.id, old.id]


@pytest.mark.parametrize(
    ("wanted", "keys"),
    [
        ({"user.age": 30}, "literal nested"),
        ({"user.age": {"$gt": 30}}, "both"),
        ({"user.age": {"$ne": 30}}, "both flat"),
        ({"user.age": None}, "flat"),
        ({"user.home.city": "Porto"}, "nested"),
        ({"user.home": {"city": "Porto"}}, "literal nested"),
        ({"user": {"home.city": "Porto"}}, "nested"),
        ({"user.age": {"$lt": math.inf}}, "both literal nested"),
        ({"user.age": math.nan}, ""),
    ],
)
def test_a_dotted_key_is_a_path_unless_it_is_there_literally(store, wanted, keys):
    store.put(("n",), "both", {"user.age": 40, "user": {"age": 30}})
    store.put(("n",), "flat", {"user": "Ada"})
    store.put(("n",), "literal", {"user.age": 30, "user.home": {"city": "Porto"}})
    store.put(("n",), "nested", {"user": {"age": 30, "home": {"city": "Porto"}}})
    for query in (None, "user"):
        assert sorted(item.key for item in store.search(("n",), query=query, filter=wanted)) == keys.split()


def test_a_value_gives_what_langmem_reads_and_is_otherwise_as_stored(store, memory):
    memory.scope("n").remember("I like tea", at=None)
    (item,) = store.search(("n",), query="tea " * 30_000)
    assert (item.value["kind"], item.value["content"]) == ("Memory", {"content": "I like tea"})
    with pytest.raises(KeyError, match="topic"):
        item.value["topic"]
    checkpoints = JsonPlusSerializer()
    assert checkpoints.loads_typed(checkpoints.dumps_typed(item.value)) == {"text": "I like tea"}
    store.put(("n",), item.key, {"kind": "Memory", "content": {"content": "I like jam"}})
    assert memory.scope("n").get(item.key).text == "I like jam"


def test_a_filter_is_applied_before_the_limit(store):
    store.batch([PutOp(("n",), str(n), {"text": "red apple", "done": True}) for n in range(200)])
    store.put(("n",), "open", {"text": "blue sky"})
    (found,) = store.search(("n",), query="red apple", filter={"done": {"$ne": True}}, limit=1)
    assert found.key == "open"
    assert found.score is not None


def test_index_names_the_fields_and_the_embedder(location):
    index = {"embed": lambda texts: word_counts(texts).tolist(), "dims": 64, "fields": ["items[*].name"]}
    with FlymemStore(location, index=index) as store:
        store.put(("n",), "k", {"items": [{"name": "tea"}, {"name": "jam"}], "secret": "x"})
        assert store.memory.scope("n").get("k").text == "tea\njam"


def test_reading_renews_the_time_to_live_unless_told_not_to(memory):
    store, scope = FlymemStore(memory, ttl={"default_ttl": 60}), memory.scope("n")
    store.put(("n",), "k", {"text": "tea"})
    soon = datetime.now(UTC) + timedelta(minutes=5)
    for read in (lambda **o: store.get(("n",), "k", **o), lambda **o: store.search(("n",), query="tea", **o)):
        scope.set_expiry("k", soon)
        read(refresh_ttl=False)
        assert scope.get("k").expires == soon
        read()
        assert scope.get("k").expires > soon + timedelta(minutes=50)
    store.put(("n",), "k", {"text": "tea"}, ttl=None)
    assert scope.get("k").expires is None
    store.put(("n",), "k", {"text": "tea"}, ttl=1e-9)
    assert (store.get(("n",), "k"), store.search(("n",)), store.list_namespaces()) == (None, [], [])


def test_async_calls_run_side_by_side(store):
    async def use():
        await asyncio.gather(*(store.aput(("n",), str(n), {"n": n}) for n in range(8)))
        await store.adelete(("n",), "0")
        return await store.asearch(("n",), filter={"n": {"$lt": 2}}), await store.alist_namespaces()

    found, namespaces = asyncio.run(use())
    assert (plain(found), namespaces) == ([(("n",), "1", {"n": 1})], [("n",)])


def test_memories_from_outside_langgraph_are_items_too(store, memory):
    memory.scope("users/ada").remember("I like tea", id="k", speaker="Ada", at=None, metadata={"n": 1})
    found = store.search(("users",), query="tea", filter={"speaker": "Ada", "n": 1})
    assert plain(found) == [(("users", "ada"), "k", {"text": "I like tea", "speaker": "Ada", "n": 1})]


def test_bad_input_changes_nothing(store):
    with pytest.raises(InputError, match="gtt"):
        store.search(("n",), filter={"n": {"$gtt": 1}})
    with pytest.raises(InputError):
        store.batch([PutOp(("n",), "good", {}), PutOp(("n",), "bad", {"when": object()})])
    for op in (
        PutOp(("a.b",), "k", {}),
        SearchOp(("a\0",)),
        ListNamespacesOp((MatchCondition("suffix", ("",)),)),
    ):
        with pytest.raises(InvalidNamespaceError):
            store.batch([PutOp(("n",), "good", {}), op])
    assert store.list_namespaces() == []


def test_a_model_that_prompts_queries_differently_is_asked_for_a_query(location):
    class Asymmetric(Embeddings):
        def embed_documents(self, texts):
            return word_counts(texts).tolist()

        def embed_query(self, text):
            return word_counts([text.replace("drink", "tea")])[0].tolist()

    index = {"embed": Asymmetric(), "dims": 64, "fields": ["text"]}
    with FlymemStore(location, index=index) as ours:
        for store in (InMemoryStore(index=index), ours):
            for text in ("jam", "tea", "bread"):
                store.put((text,), text, {"text": text})
            assert store.search((), query="drink")[0].key == "tea"
        assert ours.memory.scope("tea").recall("drink")[0].similarity > 0.8


def test_an_async_embed_function_is_refused_on_opening(location):
    async def embed(texts):
        return word_counts(texts).tolist()

    with pytest.raises(InputError, match="async"):
        FlymemStore(location, index={"embed": embed, "dims": 64})
