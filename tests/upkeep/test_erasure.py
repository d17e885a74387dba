"""What a model copied from a memory goes when that memory does."""

from datetime import timedelta

import pytest

from flymem import dream, reflect
from flymem.upkeep import undo_dream
from tests.memory.conftest import pass_time  # noqa: F401
from tests.memory.test_forgetting import all_text
from tests.upkeep.scripted import EAST, judge, replying, wrong_note

MINUTE = timedelta(minutes=1)


@pytest.mark.parametrize("ending", ["forgotten", "expired"])
def test_a_correction_that_was_undone_goes_with_its_evidence(memory, ending, pass_time):  # noqa: F811
    wrong_note(memory)
    undo_dream(memory, dream(memory, judge))
    assert "west" in str([version.text for version in memory.history("note")])
    memory.forget("log") if ending == "forgotten" else memory.set_expiry("log", MINUTE)
    pass_time(120)
    assert "west" not in all_text(memory)
    assert memory.get("note").text == EAST


def test_a_reading_of_what_expires_goes_with_it_and_the_note_stays(memory, pass_time):  # noqa: F811
    wrong_note(memory)
    memory.set_expiry("log", MINUTE)
    dream(memory, judge)
    assert [r.expires for r in memory.list(kind="inference") if "west" in r.text] == [
        memory.get("log").expires
    ]
    pass_time(120)
    assert "west" not in all_text(memory)
    assert memory.get("note").text == EAST


@pytest.mark.parametrize("expiry_set", ["before", "after"])
def test_summaries_and_insights_go_with_a_source_that_expires(memory, expiry_set, pass_time):  # noqa: F811
    for n in range(5):
        memory.remember(f"Ada waters the roses in the garden before breakfast on day {n}", id=str(n))
    if expiry_set == "before":
        memory.set_expiry("0", MINUTE)
    dream(memory, judge)
    reflect(memory, replying("What does Ada do?", "Ada cares for the roses [1, 2, 3, 4, 5, 6]"), threshold=1)
    assert len(memory.list(kind="inference")) == 2
    memory.set_expiry("0", MINUTE)
    pass_time(120)
    assert [record.id for record in memory.list()] == ["1", "2", "3", "4"]
