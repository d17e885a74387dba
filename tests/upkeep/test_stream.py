from datetime import timedelta

import pytest

from flymem.errors import InputError
from flymem.memory import Stream
from tests.memory.helpers import ids, opened

NOW = "2026-01-11"


def test_each_weight_ranks_by_its_own_part(memory):
    memory.remember("green tea", id="relevant", importance=1, at="2026-01-01")
    memory.remember("tea with the queen", id="important", importance=10, at="2026-01-01")
    memory.remember("tea with a neighbour", id="recent", importance=1, at="2026-01-10")
    for weights, best in {(1, 0, 0): "relevant", (0, 1, 0): "important", (0, 0, 1): "recent"}.items():
        stream = Stream(*weights, half_life=timedelta(days=1), record=False)
        [hit] = memory.recall("green tea", 1, stream=stream, now=NOW)
        assert hit.id == best and hit.score == sum(hit.explain().values()) == (0.5 if weights[2] else 1)
    assert ids(memory.recall("green tea", 1)) == ["relevant"]


def test_use_counts_at_once_and_is_written_later(location, other, pass_time):
    with opened(location) as memory:
        memory.remember("green tea", id="tea", at="2020-01-01")
        memory.recall("tea")
        assert memory.recall("tea", stream=True, now=NOW)[0].explain()["recency"] < 0.01
        assert memory.context("tea", stream=True, now=NOW).hits[0].explain()["recency"] == 1
        assert other.get("tea").uses == 0
        pass_time(61)
        memory.recall("tea", stream=True)
        assert other.get("tea").uses == 3
        memory.recall("tea", stream=True)
    assert other.get("tea").uses == 4


@pytest.mark.parametrize("bad", [{"recency": -1}, {"relevance": float("nan")}, {"half_life": 3}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(InputError):
        Stream(**bad)
