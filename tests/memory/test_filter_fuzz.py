import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzzing import DATES, damaged, json_values, quick
from tests.memory.helpers import ids, opened

METADATA = [{}, {"a": 1}, {"a": "x", "b": None}, {"a": [1, "x"]}, {"a": {"b": 2.5}}, {"a": True, "b": 2**62}]
KEYS = ["a", "b", "a.b", "", "$and", "$or", "$eq", "$ne", "$gt", "$lte", "$in", "$nin", "$not", "\ud83d", 1]
GOOD = {"$or": [{"a": {"$gt": 0, "$lte": 5}}, {"a.b": {"$in": [2.5]}}, {"b": {"$ne": 1}}, {"a": "x"}]}


@pytest.fixture(scope="module")
def stocked():
    with opened() as memory:
        memory.remember_many({"text": "tea", "metadata": metadata} for metadata in METADATA)
        yield memory


def assert_list_and_recall_agree(may_refuse, memory, **filters):
    with may_refuse():
        assert sorted(ids(memory.list(**filters))) == sorted(ids(memory.recall("tea", **filters)))


@pytest.mark.parametrize("wheres", [json_values(KEYS), damaged(GOOD)], ids=["any", "damaged"])
@quick
@given(data=st.data())
def test_any_where(may_refuse, stocked, wheres, data):
    assert_list_and_recall_agree(may_refuse, stocked, where=data.draw(wheres))


@quick
@given(name=st.sampled_from(["speaker", "session", "kind", "since", "until"]), value=json_values() | DATES)
def test_any_other_filter(may_refuse, stocked, name, value):
    assert_list_and_recall_agree(may_refuse, stocked, **{name: value})
