import pytest

from flymem import reflect
from flymem.upkeep import rate_importance
from tests.upkeep.scripted import replying


def test_reflection_waits_for_importance_and_can_rest_on_reflections(memory):
    seen = memory.remember("Klaus reads papers all night", importance=9)
    assert reflect(memory, replying(), threshold=10) == []
    memory.remember("Rain fell", importance=1)
    [first] = reflect(memory, replying("1. What does Klaus read?", "Klaus loves research [1]."), threshold=10)
    assert (first.text, first.kind, first.sources) == ("Klaus loves research.", "inference", (seen.id,))
    assert reflect(memory, replying(), threshold=1) == []
    memory.remember("Snow fell", importance=1)
    model = replying("Who loves research?", "He will be a professor (because of 1)")
    assert reflect(memory, model, threshold=1)[0].sources == (first.id,)
    assert memory.forget(seen.id) == 3


@pytest.mark.parametrize("reply", ["Klaus reads a lot [4]", "Klaus reads [a1b2]", "I cannot help with that"])
def test_an_unusable_insight_stores_nothing(memory, reply):
    memory.remember("Klaus reads papers all night")
    assert reflect(memory, replying("What does Klaus do?", reply), threshold=1) == []
    assert len(memory) == 1


@pytest.mark.parametrize(
    ("reply", "rating"),
    [("7", 7), ("From 1 to 10: 8/10.", 8), ("11", None), ("3 or 9", None), ("high", None)],
)
def test_importance_is_one_number_in_range(reply, rating):
    assert rate_importance("I got married", replying(reply)) == rating
