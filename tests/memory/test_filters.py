import operator
import time
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flymem.errors import InputError, LimitError
from flymem.index.conditions import rows_matching
from flymem.memory.filters import parse_filters
from tests.memory.helpers import ids, opened

RANGES = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
ORDERED = [0, 1, 1.0, -2.5, 2**53, 2**53 + 1, float(2**53), 2**53 - 1, 10**400, "", "1", "a", "true"]
ORDERED += [-0.0, -(10**400), -(2**53) - 1, "a\0", "é" * 20, "é" * 20 + "a", "é" * 20 + "b" * 99]
VALUES = [*ORDERED, True, False, None, [1], [True], [], {"x": 1}, ["a", 1.0, [1], None]]

keys = st.sampled_from("ab")
values = st.sampled_from(VALUES)
comparisons = st.one_of(
    st.tuples(st.sampled_from(["$eq", "$ne", "$contains"]), values),
    st.tuples(st.sampled_from(["$in", "$nin"]), st.lists(values, max_size=3)),
    st.tuples(st.sampled_from(list(RANGES)), st.sampled_from(ORDERED)),
)
wheres = st.recursive(
    st.dictionaries(keys, st.lists(comparisons, min_size=1, max_size=2).map(dict), min_size=1),
    lambda inner: st.dictionaries(
        st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=3), min_size=1
    ),
    max_leaves=4,
)


def same(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def holds(value, how, operand):
    if how in RANGES:
        comparable = (str,) if isinstance(operand, str) else (int, float)
        return type(value) in comparable and RANGES[how](value, operand)
    if how == "$contains":
        return any(same(one, operand) for one in [value, *(value if isinstance(value, list) else [])])
    among = any(same(value, one) for one in (operand if how in ("$in", "$nin") else [operand]))
    return among == (how in ("$eq", "$in"))


def matches(metadata, where):
    return all(
        {"$and": all, "$or": any}[key](matches(metadata, part) for part in test)
        if key.startswith("$")
        else key in metadata and all(holds(metadata[key], *pair) for pair in test.items())
        for key, test in where.items()
    )


def test_where_agrees_with_a_plain_evaluation(memory, small_segments):
    options = [{}, *({"a": value} for value in VALUES)]
    stored = [first | second for first in options for second in [{}, *({"b": v} for v in VALUES[::5])]]
    memory.remember_many({"id": str(n), "text": "note", "metadata": m} for n, m in enumerate(stored))

    rows = [record._row for record in memory.list()]

    @settings(max_examples=200, deadline=None, derandomize=True, database=None)
    @given(wheres)
    def check(where):
        expected = [str(n) for n, metadata in enumerate(stored) if matches(metadata, where)]
        assert ids(memory.list(where=where)) == expected
        assert set(ids(memory.recall("note", k=500, where=where))) == set(expected)
        assert [row.id for row in rows_matching(rows, parse_filters({"where": where}))] == expected

    check()


def test_three_matches_among_many_all_come_back(memory):
    rare = {17, 6000, 11_999}
    memory.remember_many(
        {"id": str(n), "text": "zebra" if n in rare else "tea", "metadata": {"rare": n in rare}}
        for n in range(12_000)
    )
    assert {int(hit.id) for hit in memory.recall("tea", where={"rare": True})} == rare


def test_filters_follow_writes_from_elsewhere(memory, other):
    memory.remember("one", id="a", metadata={"n": "x"}, speaker="Ada")
    assert ids(memory.recall("one", where={"n": "x"}, speaker="Ada")) == ["a"]
    other.revise("a", metadata={"n": 2})
    other.remember("two", id="b", metadata={"n": "x"}, speaker="Ada")
    assert ids(memory.recall("one", where={"n": "x"}, speaker="Ada")) == ["b"]
    assert ids(memory.recall("one", where={"n": {"$gt": 1}})) == ["a"]
    other.forget("b")
    assert memory.list(where={"n": "x"}) == []


def test_dotted_keys_reach_nested_values_and_a_literal_key_wins(memory):
    memory.remember("x", id="nested", metadata={"a": {"b": 1}})
    memory.remember("x", id="both", metadata={"a": {"b": 1}, "a.b": 2})
    assert ids(memory.list(where={"a.b": 1})) == ["nested"]
    assert ids(memory.list(where={"a.b": 2})) == ["both"]
    assert ids(memory.list(where={"a": {"b": 1}})) == ["nested", "both"]


def test_speaker_session_and_kind(memory):
    memory.remember("x", id="a", speaker="Ada", session="1")
    memory.remember("x", id="b", speaker="Bob", session="1", kind="plan")
    memory.remember("x", id="c", metadata={"speaker": "Ada"})
    assert ids(memory.recall("x", speaker="Ada")) == ["a"]
    assert ids(memory.list(speaker=["Ada", "Bob"], session="1", kind="observation")) == ["a"]
    assert ids(memory.context("x", kind="plan").hits) == ["b"]
    assert memory.list(speaker=[]) == []


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_instants_are_compared_in_any_zone(memory, monkeypatch, zone):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        memory.remember("x", id="a", at="2026-05-08T09:00+09:00")
        memory.remember("x", id="undated", at=None)
        found = [ids(memory.recall("x", **{bound: "2026-05-08T00:00"})) for bound in ("since", "until")]
    time.tzset()
    assert found == [["a"], []]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"n": {"$gtt": 3}}, r"\$gtt"),
        ({"$not": {"n": 1}}, r"\$not"),
        ({"n": {"$gt": 1, "other": 2}}, "other"),
        ({"n": {"$in": "abc"}}, "list"),
        ({"n": {"$gt": None}}, "number or a string"),
        ({"n": object()}, "JSON"),
        ({"$or": []}, "one or more"),
        ({"$and": [{}]}, "empty"),
        ("n = 3", "mapping"),
    ],
)
def test_a_bad_filter_is_an_error_even_on_an_empty_store(where, message):
    with opened() as memory, pytest.raises(InputError, match=message):
        memory.recall("x", where=where)


def test_a_huge_filter_is_refused():
    deep = wide = {"n": 1}
    for _ in range(5000):
        deep = {"$and": [deep]}
    for _ in range(20):
        wide = {"$or": [wide] * 10}
    for where in (deep, wide):
        with opened() as memory, pytest.raises(LimitError):
            memory.list(where=where)


def test_long_values_compare_exactly_and_are_not_kept_in_ram(memory):
    stem = "x" * 20_000
    values = [*(f"{stem}{n:03}" for n in range(300)), "x" * 64, "x" * 65, "y", [stem, 1], {"a": stem}]
    memory.remember_many({"id": str(n), "text": "t", "metadata": {"v": v}} for n, v in enumerate(values))
    tracemalloc.start()
    assert ids(memory.list(where={"v": f"{stem}007"})) == ["7"]
    assert tracemalloc.get_traced_memory()[0] < 1_000_000
    tracemalloc.stop()
    assert ids(memory.list(where={"v": {"$in": [[stem, 1.0], {"a": stem}, stem]}})) == ["303", "304"]
    for bound in ("x" * 63, "x" * 64, "x" * 65, "x" * 66, stem, f"{stem}150"):
        above = [str(n) for n, value in enumerate(values) if isinstance(value, str) and value > bound]
        assert ids(memory.list(where={"v": {"$gt": bound}})) == above


def test_a_long_key_is_not_copied_for_everything_under_it(memory):
    tracemalloc.start()
    memory.remember("note", id="a", metadata={"k" * 100_000: {f"n{n}": n for n in range(5000)}})
    assert ids(memory.list(where={"k" * 100_000 + ".n7": 7})) == ["a"]
    assert tracemalloc.get_traced_memory()[1] < 100e6
    tracemalloc.stop()
