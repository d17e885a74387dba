import random

import pytest

from flymem import dream
from flymem.errors import InputError, ModelError, NotFoundError
from flymem.upkeep import undo_dream
from tests.upkeep.scripted import (
    EAST,
    WEST,
    calls_for_known_cases,
    checker,
    judge,
    replying,
    state,
    wrong_note,
)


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


def test_notes_are_confirmed_or_left_alone_and_not_checked_twice(memory):
    memory.remember("Bread costs two coins today", id="seen")
    memory.remember("Bread costs two coins", id="right", kind="inference", sources=["seen"])
    memory.remember("Dragons exist", id="wild", kind="inference", sources=["seen"])
    assert actions(dream(memory, judge)) == [("right", "confirmed")]
    assert dream(memory, judge).calls == 0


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
    budget = calls_for_known_cases(judge) + 2
    report = dream(memory, judge, budget, recheck=True)
    assert (actions(report), report.calls, report.waiting) == ([("used", "confirmed")], budget, 2)
    assert "budget of 2" in dream(memory, judge, budget=2).distrust
    with pytest.raises(InputError):
        dream(memory, judge, budget=-1)


@pytest.mark.parametrize("reply", ["", "Bananas", "yes", "no", "Yes or no", "No idea", "no [7]", "neutral"])
def test_a_model_with_one_reply_changes_nothing(memory, reply):
    wrong_note(memory)
    before = state(memory)
    assert dream(memory, lambda prompt: reply).distrust
    assert state(memory) == before


@pytest.mark.parametrize("reply", [f"{WEST} [9]", "", f"{WEST}\nOr perhaps north"])
def test_a_correction_that_is_unreadable_or_cites_an_unseen_memory_changes_nothing(memory, reply):
    wrong_note(memory)
    report = dream(memory, lambda prompt: reply if "Rewrite" in prompt else judge(prompt))
    assert report.failures and memory.get("note").version == 1


@pytest.mark.parametrize("status", ["unsupported", "disputed"])
def test_a_note_does_not_stay_confirmed_when_its_source_falls_into_doubt(memory, status):
    memory.remember("Bread costs two coins today", id="base", kind="plan")
    memory.remember("Bread costs two coins", id="note", kind="inference", sources=["base"])
    assert actions(dream(memory, judge)) == [("note", "confirmed")]
    memory.revise("base", "Bread costs two coins today", status=status)
    assert actions(dream(memory, judge)) == [("note", "flagged")]
    assert not dream(memory, judge, recheck=True).changes


def test_a_random_model_changes_nothing(memory):
    wrong_note(memory)
    rng, observed = random.Random(0), memory.list(kind="observation")

    def guess(prompt):
        options = ["entailment", "contradiction"] if "OPTIONS" in prompt else ["yes", "no", "neutral"]
        return "The inn is a mountain" if "Rewrite" in prompt else rng.choice(options)

    assert sum(len(dream(memory, guess, recheck=True).changes) for _ in range(25)) > 0
    assert memory.get("note").version == 1 and memory.list(kind="observation") == observed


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
    assert dream(memory, lambda prompt: days[0].text * 3, checker=checker).failures and len(memory) == 5
    [change] = dream(memory, judge).changes
    assert set(memory.get(change.id).sources) == {day.id for day in days}
    assert dream(memory, judge).calls == 0
    later = memory.remember("Ada waters the roses in the garden again")
    assert actions(dream(memory, judge)) == [(change.id, "summarised")]
    assert memory.forget(later.id) == 2


def test_the_command_dreams_and_undoes(flymem, tmp_path, monkeypatch):
    from flymem import Memory

    monkeypatch.setattr("flymem.upkeep.run.load_model", lambda spec, **options: judge)
    with Memory(store := tmp_path / "agent.db") as memory:
        wrong_note(memory)
        assert "dry run" in flymem("dream", store, "--model", "judge", "--dry-run").out
        report = flymem("dream", store, "--model", "judge", "--json").json
        assert memory.get("note").text == report["changes"][0]["after"] == WEST
        assert flymem("dream", store, "--undo", report["id"], "--json").json["restored"] == ["note"]
        assert flymem("dream", store).code == 2


def test_the_command_takes_a_checker_alone(flymem, tmp_path, monkeypatch):
    from flymem import Memory

    with Memory(store := tmp_path / "agent.db") as memory:
        wrong_note(memory)
        assert "entailment model" in flymem("dream", store, "--checker", "openai:gpt").err
        monkeypatch.setattr("flymem.upkeep.run.load_checker", lambda spec: lambda premise, claim: (0, 1))
        assert "Nothing was changed, because" in flymem("dream", store, "--checker", "naysayer").err
        monkeypatch.setattr("flymem.upkeep.run.load_checker", lambda spec: checker)
        assert "unsupported" in flymem("dream", store, "--checker", "scripted").out


@pytest.mark.parametrize("reply", ["Bananas", ""])
def test_a_note_that_gets_an_unusable_reply_is_not_tried_again(memory, reply):
    memory.remember("baffling", id="note", kind="inference", sources=[memory.remember("baffling too").id])

    def baffled(prompt):
        return reply if "baffling" in prompt else judge(prompt)

    dumped = list(memory.dump())
    assert dream(memory, baffled, dry_run=True).failures and list(memory.dump()) == dumped
    assert dream(memory, baffled).failures and memory.get("note").version == 1
    assert dream(memory, baffled).calls == 0
    assert actions(dream(memory, judge, recheck=True)) == [("note", "confirmed")]


def test_a_note_is_put_to_the_next_model_after_an_outage_or_an_unfit_one(memory):
    def away(prompt):
        raise ModelError("no connection")

    wrong_note(memory)
    outage = dream(memory, away)
    assert outage.failures[0].reason == "no connection" and not outage.distrust
    assert dream(memory, lambda prompt: "Bananas").distrust
    assert actions(dream(memory, judge)) == [("note", "revised")]


def test_a_model_that_fails_a_known_case_reports_and_changes_nothing(memory):
    wrong_note(memory)
    dumped = list(memory.dump())
    report = dream(memory, checker=lambda *pair: (1, 0) if "violin" in pair[0] else checker(*pair))
    assert actions(report) == [("note", "unsupported")] and report.dry_run and "violin" in report.distrust
    assert list(memory.dump()) == dumped


@pytest.mark.parametrize(("source", "status"), [("A pedlar spoke", "unsupported"), (EAST, "disputed")])
def test_a_checker_alone_marks_a_note_and_writes_no_text(memory, source, status):
    wrong_note(memory, source)
    assert actions(dream(memory, checker=checker)) == [("note", status)]
    assert [note.text for note in memory.list(kind="inference")] == [EAST]
    with pytest.raises(InputError, match="checker"):
        dream(memory)


def test_beside_a_checker_the_language_model_only_rewords(memory):
    wrong_note(memory)
    assert actions(dream(memory, replying(WEST), checker=checker)) == [("note", "revised")]


def test_a_contradiction_that_fails_the_second_opinion_changes_nothing(memory):
    wrong_note(memory, source=EAST)

    def hasty(premise, claim):
        return (0, 0) if "no longer" in claim and "inn" in claim else checker(premise, claim)

    report = dream(memory, checker=hasty)
    assert report.checked == 1 and not report.changes


def test_a_contradiction_is_overruled_by_later_support(memory):
    wrong_note(memory, source=EAST)
    memory.remember(f"{EAST} after all")
    assert actions(dream(memory, judge)) == [("note", "confirmed")]


def test_a_note_without_sources_is_not_overturned_by_what_came_before_it(memory):
    memory.remember(WEST, at="2020-01-01")
    memory.remember(EAST, id="note", kind="inference")
    assert not dream(memory, judge).changes
    memory.remember(f"{WEST} again")
    assert actions(dream(memory, judge)) == [("note", "revised")]


def test_a_replaced_note_is_history_and_a_pinned_one_is_only_reported(memory):
    wrong_note(memory)
    plan = memory.remember("Ask the way", kind="plan", replaces=["note"])
    assert dream(memory, judge).calls == 0
    memory.forget(plan.id)
    memory.revise("note", pinned=True)
    before, report = state(memory), dream(memory, judge)
    assert "pinned" in report.failures[0].reason and state(memory) == before


@pytest.mark.parametrize(
    ("news", "status", "text"),
    [(WEST, "confirmed", WEST), (f"{EAST} yet", "confirmed", EAST), ("Hm", "flagged", EAST)],
)
def test_a_note_whose_source_was_replaced_is_checked_against_the_replacement(memory, news, status, text):
    memory.remember(EAST, id="source")
    memory.remember(EAST, id="note", kind="inference", sources=["source"])
    memory.remember("Nobody knows", id="between", replaces=["source"])
    memory.remember(news, replaces=["between"], index=False)
    dream(memory, judge)
    assert (memory.get("note").status, memory.get("note").text) == (status, text)
