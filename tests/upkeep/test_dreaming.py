import random

import pytest

from flymem import dream
from flymem.errors import InputError, NotFoundError
from flymem.upkeep import undo_dream
from tests.upkeep.scripted import EAST, WEST, judge, state, wrong_note


def actions(report):
    return [(change.id, change.action) for change in report.changes]


def test_a_wrong_note_is_revised_with_history_and_observations_stay(memory):
    wrong_note(memory)
    observed = memory.list(kind="observation")
    assert actions(dream(memory, judge)) == [("note", "revised")]
    assert [version.text for version in memory.history("note")] == [EAST, WEST]
    assert memory.list(kind="observation") == observed
    assert memory.forget("log") == 2


def test_conflicting_evidence_keeps_both_readings_once(memory):
    wrong_note(memory, source=f"{EAST} he said")
    dream(memory, judge)
    assert not dream(memory, judge, recheck=True).changes
    notes = [(note.text, note.status) for note in memory.list(kind="inference")]
    assert notes == [(EAST, "disputed"), (WEST, "disputed")]


def test_notes_are_confirmed_or_unsupported_and_not_checked_twice(memory):
    memory.remember("Bread costs two coins today", id="seen")
    memory.remember("Bread costs two coins", id="right", kind="inference", sources=["seen"])
    memory.remember("Dragons exist", id="wild", kind="inference", sources=["seen"])
    assert actions(dream(memory, judge)) == [("right", "confirmed"), ("wild", "unsupported")]
    assert dream(memory, judge).calls == 0


def test_an_expired_source_does_not_make_a_note_unsupported(memory, pass_time):
    memory.remember("Dragons exist here", id="seen")
    memory.remember("Dragons exist", kind="inference", sources=["seen"])
    memory.set_expiry("seen", "2000-01-01")
    assert not dream(memory, judge).changes


@pytest.mark.parametrize("source", ["A pedlar spoke of lodgings", f"{EAST} he said"])
def test_a_dry_run_reports_what_a_dream_does_and_undo_takes_it_back(memory, source):
    wrong_note(memory, source)
    memory.remember("Walk at dawn", id="plan", kind="plan", sources=["note"])
    before, dumped = state(memory), list(memory.dump())
    planned = dream(memory, judge, dry_run=True)
    assert list(memory.dump()) == dumped
    report = dream(memory, judge)
    assert report.changes == planned.changes
    assert {change.id for change in report.changes} == {row[0] for row in state(memory) if row not in before}
    assert not undo_dream(memory, report.id).kept
    assert state(memory) == before
    assert not dream(memory, judge).changes


def test_undo_keeps_a_later_edit(memory):
    wrong_note(memory)
    report = dream(memory, judge)
    memory.revise("note", "The inn burnt down")
    assert undo_dream(memory, report).kept == ["note"]
    assert memory.get("note").text == "The inn burnt down"
    with pytest.raises(NotFoundError):
        undo_dream(memory, "unknown")


def test_the_budget_goes_first_to_what_is_used_most_and_checked_least(memory):
    for name in ("idle", "used", "checked"):
        seen = memory.remember(f"{name} too")
        memory.remember(name, id=name, kind="inference", sources=[seen.id])
    memory.record_use({"used": 3, "checked": 9}, checked=["checked"])
    report = dream(memory, judge, budget=2, recheck=True)
    assert (actions(report), report.calls, report.waiting) == ([("used", "confirmed")], 2, 2)
    with pytest.raises(InputError):
        dream(memory, judge, budget=-1)


@pytest.mark.parametrize("reply", ["", "Bananas", "yes", "no", "Yes or no", "No idea", "no [7]", "neutral"])
def test_a_model_with_one_reply_changes_nothing(memory, reply):
    wrong_note(memory)
    before = state(memory)
    assert dream(memory, lambda prompt: reply).failures
    assert state(memory) == before


@pytest.mark.parametrize("reply", [f"{WEST} [9]", "", f"{WEST}\nOr perhaps north"])
def test_a_correction_that_is_unreadable_or_cites_an_unseen_memory_changes_nothing(memory, reply):
    wrong_note(memory)
    report = dream(memory, lambda prompt: reply if "Rewrite" in prompt else judge(prompt))
    assert report.failures and memory.get("note").version == 1


def test_a_note_that_follows_only_from_all_its_evidence_together_is_left_alone(memory):
    memory.remember("I heard that the inn is", id="seen")
    memory.remember("inn is east of the mountain", id="note", kind="inference", sources=["seen"])
    memory.remember("east of the mountain")
    report = dream(memory, judge)
    assert report.calls and not report.changes and not report.failures


@pytest.mark.parametrize(("status", "outcome"), [("unsupported", "unsupported"), ("disputed", "flagged")])
def test_a_note_does_not_stay_confirmed_when_its_source_falls_into_doubt(memory, status, outcome):
    memory.remember("Bread costs two coins today", id="base", kind="plan")
    memory.remember("Bread costs two coins", id="note", kind="inference", sources=["base"])
    assert actions(dream(memory, judge)) == [("note", "confirmed")]
    memory.revise("base", "Bread costs two coins today", status=status)
    assert actions(dream(memory, judge)) == [("note", outcome)]
    assert not dream(memory, judge, recheck=True).changes


def test_a_random_model_destroys_nothing(memory):
    wrong_note(memory)
    rng, observed = random.Random(0), memory.list(kind="observation")

    def guess(prompt):
        options = ["entailment", "contradiction"] if "OPTIONS" in prompt else ["yes", "no", "neutral"]
        return "The inn is a mountain" if "Rewrite" in prompt else rng.choice(options)

    assert sum(len(dream(memory, guess, recheck=True).changes) for _ in range(25)) > 3
    assert memory.history("note")[0].text == EAST and memory.list(kind="observation") == observed


def test_an_edit_during_the_dream_wins(memory, other):
    wrong_note(memory)

    def interrupted(prompt):
        other.revise("note", "The inn burnt down")
        return judge(prompt)

    assert dream(memory, interrupted).failures
    assert memory.get("note").text == "The inn burnt down"


def test_a_summary_is_short_cites_its_sources_and_follows_them(memory):
    days = [
        memory.remember(f"Ada waters the roses in the garden with the green can on day {n}") for n in range(5)
    ]
    assert dream(memory, lambda prompt: days[0].text * 3).failures and len(memory) == 5
    [change] = dream(memory, judge).changes
    assert set(memory.get(change.id).sources) == {day.id for day in days}
    assert dream(memory, judge).calls == 0
    later = memory.remember("Ada waters the roses in the garden again")
    assert actions(dream(memory, judge)) == [(change.id, "summarised")]
    assert memory.forget(later.id) == 2


def test_the_command_dreams_and_undoes(flymem, tmp_path, monkeypatch):
    from flymem import Memory

    monkeypatch.setattr("flymem.upkeep.dreaming.load_model", lambda spec, **options: judge)
    with Memory(store := tmp_path / "agent.db") as memory:
        wrong_note(memory)
        assert "dry run" in flymem("dream", store, "--model", "judge", "--dry-run").out
        report = flymem("dream", store, "--model", "judge", "--json").json
        assert memory.get("note").text == report["changes"][0]["after"] == WEST
        assert flymem("dream", store, "--undo", report["id"], "--json").json["restored"] == ["note"]
        assert flymem("dream", store).code == 2


def test_a_note_that_gets_only_unusable_replies_does_not_starve_the_others(memory):
    for name in ("baffling", "plain"):
        memory.remember(name, id=name, kind="inference", sources=[memory.remember(f"{name} too").id])
    memory.record_use({"baffling": 9})

    def baffled(prompt):
        return "Bananas" if "baffling" in prompt else judge(prompt)

    dumped = list(memory.dump())
    assert dream(memory, baffled, budget=2, dry_run=True).failures and list(memory.dump()) == dumped
    assert dream(memory, baffled, budget=2).waiting == 1
    assert actions(dream(memory, baffled, budget=2)) == [("plain", "confirmed")]
    assert memory.get("baffling").version == 1
    assert actions(dream(memory, judge, recheck=True)) == [("baffling", "confirmed")]


def test_a_note_that_starved_nothing_is_put_to_the_next_model(memory):
    wrong_note(memory)
    assert dream(memory, lambda prompt: "Bananas").failures
    assert actions(dream(memory, judge)) == [("note", "revised")]
