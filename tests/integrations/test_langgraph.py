import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.embeddings import Embeddings
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp
from langgraph.store.memory import InMemoryStore

from flymem.errors import InputError
from flymem.integrations.langgraph import FlymemStore
from tests.integrations.conftest import word_counts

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
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(("a.b",), "k", {})])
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
