"""Items that LangGraph put, and that were then revised as memories."""

import pytest

from flymem.integrations.langgraph import FlymemStore

# The value put, its index, the revised text, and the value that results.
REVISIONS = [
    ({"text": "pizza"}, None, "sushi", {"text": "sushi"}),
    ({"food": "pizza"}, None, "sushi", {"food": "sushi"}),
    ({"food": "pizza"}, None, "food: sushi", {"food": "sushi"}),
    ({"text": "hot\n\npizza ", "topic": "food"}, None, "sushi", {"text": "sushi", "topic": "food"}),
    ({"text": "pizza", "topic": "food"}, None, "sushi\ntopic: food", {"text": "sushi", "topic": "food"}),
    ({"text": "pizza", "day": 1}, None, "sushi\nday: 2", {"text": "sushi\nday: 2"}),
    ({"n": 1, "content": {"content": "pizza"}}, None, "sushi", {"n": 1, "content": {"content": "sushi"}}),
    ({"gist": "pizza", "by": "Ada"}, ["gist"], "sushi", {"gist": "sushi", "by": "Ada"}),
    ({"a": "pizza", "b": "tea", "by": "Ada"}, ["a", "b"], "sushi", {"text": "sushi", "by": "Ada"}),
    ({"food": "pizza", "drink": "tea"}, None, "drink: tea\nsushi", {"drink": "tea", "text": "sushi"}),
    ({"a": ["pizza", "tea", "jam"]}, ["a[*]"], "tea\nsushi", {"a": ["tea"], "text": "sushi"}),
    ({"a": {"b": "pizza"}, "n": 1}, ["a"], "sushi", {"n": 1, "text": "sushi"}),
    ({"memory": "pizza", "by": "Ada"}, False, "sushi", {"memory": "sushi", "by": "Ada"}),
    ({"by": "Ada", "n": 1}, False, "sushi", {"by": "Ada", "n": 1, "text": "sushi"}),
]


@pytest.fixture
def store(memory):
    return FlymemStore(memory)


@pytest.fixture(params=["now", "as flymem 0.1 did"])
def put(request, store, memory):
    def put_now(value, index=None):
        store.put(("n",), "k", value, index=index)

    def put_without_a_digest(value, index=None):
        store.put(("scratch",), "k", value, index=index)
        text, metadata = memory.scope("scratch").get("k").text, value | {"__langgraph__": {"ttl": None}}
        memory.scope("n").remember(text, id="k", index=bool(text), metadata=metadata)

    return put_now if request.param == "now" else put_without_a_digest


def seen(store):
    value = store.get(("n",), "k").value
    for query in (None, "sushi"):
        assert [item.value for item in store.search(("n",), query=query)] == [value]
    return value


@pytest.mark.parametrize(("value", "index", "text", "revised"), REVISIONS)
def test_a_revised_text_shows_in_the_value(store, memory, put, value, index, text, revised):
    put({"text": "an earlier value"})
    put(value, index)
    memory.scope("n").revise("k", importance=3)
    assert seen(store) == value
    memory.scope("n").revise("k", "a first try")
    memory.scope("n").revise("k", text)
    assert seen(store) == revised
    put(value, index)
    assert seen(store) == value


def test_putting_a_value_again_with_other_fields_is_no_revision(store, put):
    value = {"a": "pizza", "b": [1.5, None, {"c": True}]}
    for index in (None, ["a"], ["b"], False, ["{a,b}", "b[*]"]):
        put(value, index)
        assert seen(store) == value


def test_revised_metadata_is_the_new_value(store, memory, put):
    scope = memory.scope("n")
    put({"text": "pizza", "topic": "food"})
    scope.revise("k", metadata=scope.get("k").metadata | {"topic": "dinner"})
    assert seen(store) == {"text": "pizza", "topic": "dinner"}
    scope.revise("k", metadata={"text": "soup"})
    assert seen(store) == {"text": "soup"}
    scope.revise("k", "sushi", metadata={"memory": "sushi", "n": 1})
    assert seen(store) == {"memory": "sushi", "n": 1}
    scope.remember("rice", id="k")
    assert seen(store) == {"text": "rice"}


@pytest.mark.parametrize("field", ["text", "memory", "food"])
def test_a_filter_sees_the_revised_value(store, memory, field):
    store.put(("n",), "k", {field: "pizza"})
    memory.scope("n").revise("k", "sushi")
    assert [len(store.search(("n",), filter={field: food})) for food in ("pizza", "sushi")] == [0, 1]


def test_a_dotted_filter_sees_the_revised_value(store, memory):
    store.put(("n",), "k", {"likes": {"food": "pizza"}})
    memory.scope("n").revise("k", "sushi")
    assert [len(store.search(("n",), filter={"likes.food": food})) for food in ("pizza", "sushi")] == [0, 1]


def test_a_store_over_a_scope_reaches_every_namespace(memory):
    store = FlymemStore(memory.scope("elsewhere"))
    for name in "ab":
        store.put((name,), "k", {"text": name})
    assert memory.namespaces() == ["a", "b"]
