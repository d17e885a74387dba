"""Facts that change, facts that always matter, and ways to see what is there."""

from datetime import UTC, datetime, timedelta

import pytest

from flymem.errors import InputError, NotFoundError
from flymem.memory import estimate_tokens
from flymem.memory.context import HEADER, PINNED_HEADER
from tests.memory.helpers import ids, opened
from tests.ranking.helpers import chores


@pytest.fixture
def moved(memory):
    """No update shares a word with the question, and there are too many others for it to be a candidate."""
    memory.remember("I live in Ghent", id="ghent", at="2020-01-01", metadata={"n": 1})
    memory.remember_many({"text": f"live {text}", "at": "2021-01-01"} for text in chores(300))
    memory.remember("Porto is home now", id="porto", at="2023-06-01", replaces=["ghent"])
    memory.remember("Oslo it is", id="oslo", at="2025-03-01", replaces="porto")
    return memory


def test_the_current_fact_comes_first_and_the_old_one_is_marked(moved):
    assert ids(moved.recall("do I live in Ghent?", k=1)) == ["oslo"]
    hits = moved.recall("do I live in Ghent?")
    assert [(hit.id, hit.replaced_by) for hit in hits[:2]] == [("oslo", None), ("ghent", "porto")]
    assert len(hits) == 10 and [hit.score for hit in hits] == sorted(
        (hit.score for hit in hits), reverse=True
    )
    assert sum(hits[0].explain().values()) == pytest.approx(hits[0].score, abs=1e-4)
    assert (
        '[2020-01-01 00:00, replaced 2023-06-01] "I live in Ghent"' in moved.context("I live in Ghent").text
    )
    assert (moved.get("ghent").version, moved.get("ghent").text) == (1, "I live in Ghent")


@pytest.mark.parametrize(
    ("query", "options", "first"),
    [
        ("Did I use to live in Ghent before?", {}, "ghent"),
        ("Did I live in Ghent in 2024?", {}, "porto"),
        ("Did I live in Ghent before March 2025?", {}, "porto"),
        ("Will I live in Ghent in March?", {"now": "2025-04-01"}, "oslo"),
        ("Have I lived in Ghent since 2020?", {}, "oslo"),
        ("do I live in Ghent?", {"now": "2022-01-01"}, "ghent"),
        ("do I live in Ghent?", {"now": "2024-01-01"}, "porto"),
        ("do I live in Ghent?", {"until": "2024-01-01"}, "porto"),
        ("do I live in Ghent?", {"where": {"n": 1}}, "ghent"),
        ("do I live in Ghent?", {"stream": True}, "oslo"),
        ("do I live in Ghent?", {"namespaces": ["default", "other"]}, "oslo"),
        ("do I live in Ghent?", {"min_similarity": 0.6}, "oslo"),
    ],
)
def test_which_one_comes_first(moved, query, options, first):
    found = ids(moved.recall(query, **options))
    assert next(id for id in found if id in ("ghent", "porto", "oslo")) == first and "ghent" in found


def test_a_question_about_the_past_gets_what_its_match_replaced(moved):
    moved.revise("porto", "Zzyzx")
    found = ids(moved.recall("Was it Oslo in 2025?"))
    assert found[:2] == ["oslo", "porto"]


def test_a_replacement_in_the_future_holds_from_its_time(memory):
    memory.remember("The rent is 900", id="old", pinned=True)
    memory.remember("From 2100 we pay 950", id="new", at="2100-01-01", replaces="old")
    assert ids(memory.recall("the rent", k=1)) == ids(memory.recall("we pay 950", k=1)) == ["old"]
    assert 'holds until 2100-01-01] "The rent is 900"' in memory.context("the rent").text
    assert ids(memory.context("the rent", now="2100-01-02").pinned) == ["new"]


def test_a_long_chain_crowds_out_nothing(memory):
    memory.remember("my desk is by the window", id="window")
    memory.remember_many(
        {"id": str(n), "text": f"my desk is number {n}", "replaces": [str(n - 1)] * (n > 0)}
        for n in range(25)
    )
    memory.remember_many(
        {"id": str(n), "text": f"now x{n}", "replaces": [str(n - 1)]} for n in range(25, 1200)
    )
    found = ids(memory.recall("my desk is number 3"))
    assert found[:2] == ["1199", "3"] and "window" in found[:4]


def test_forgetting_or_expiry_of_the_newer_restores_the_older(moved, pass_time):
    moved.forget("porto")
    assert moved.get("ghent").replaced_by == "oslo"
    moved.set_expiry("oslo", timedelta(minutes=1))
    pass_time(120)
    assert (moved.get("ghent").replaced_by, ids(moved.recall("I live in Ghent", k=1))) == (None, ["ghent"])


def test_naming_an_older_one_replaces_the_last_of_its_chain(moved):
    moved.remember("Off to Riga", id="riga", replaces="ghent")
    assert [record.replaced_by for record in moved.get_many(["ghent", "oslo"])] == ["porto", "riga"]


def test_a_late_report_is_put_in_its_place_only_by_hand(moved):
    with pytest.raises(InputError, match="between them"):
        moved.remember("A year in Lyon", id="lyon", at="2022-01-01", replaces="ghent")
    moved.remember("A year in Lyon", id="lyon", at="2022-01-01")
    moved.revise("porto", replaces="lyon")
    moved.revise("lyon", replaces="ghent")
    assert [record.replaced_by for record in moved.get_many(["ghent", "lyon"])] == ["lyon", "porto"]
    moved.revise("lyon", at="2021-05-01")
    assert moved.get("ghent").replaced_at == datetime(2021, 5, 1, tzinfo=UTC)


def test_a_later_dump_brings_its_replacements_but_not_to_strangers(moved):
    with opened() as copy, opened() as stranger:
        copy.ingest(moved.dump())
        moved.remember("Off to Riga", id="riga", replaces="oslo")
        assert copy.ingest(moved.dump()).added == 1 and copy.get("oslo").replaced_by == "riga"
        stranger.remember("The cat is called Tom", id="porto")
        stranger.ingest(moved.dump())
        assert [r.replaced_by for r in stranger.get_many(["ghent", "porto", "oslo"])] == [None, None, "riga"]


def test_bad_replacements_are_refused_and_change_nothing(moved):
    before = list(moved.dump())
    for id, old in (("ghent", "oslo"), ("oslo", "oslo"), ("new", "new")):
        with pytest.raises(InputError, match="cycle"):
            moved.remember("changed", id=id, replaces=[old])
    with pytest.raises(NotFoundError, match="'nope'"):
        moved.remember_many(["fine", {"text": "new", "replaces": ["oslo", "nope"]}])
    with pytest.raises(NotFoundError):
        moved.scope("other").remember("new", replaces="oslo")
    assert list(moved.dump()) == before


def test_a_mistaken_replacement_can_be_taken_back(moved):
    assert moved.remember("Oslo it is", id="oslo").version == 1 and moved.get("porto").replaced_by == "oslo"
    moved.revise("oslo", replaces=[])
    assert moved.get("porto").replaced_by is None


def test_what_rested_on_the_old_one_is_flagged(memory):
    memory.remember("I live in Ghent", id="old")
    memory.remember("She speaks Dutch", id="guess", kind="inference", sources=["old"])
    new = memory.remember("She has left Ghent", sources=["old"], replaces="old")
    assert (memory.get("guess").status, memory.get(new.id).status) == ("flagged", "none")


def test_a_dump_keeps_replacements_pins_and_revisions(moved):
    moved.revise("oslo", "Bergen it is", pinned=True)
    dumped = list(moved.dump())
    with opened() as copy:
        copy.ingest(dumped)
        assert list(copy.dump()) == dumped
    with opened() as part:
        part.ingest(item for item in dumped if item["id"] in ("ghent", "oslo"))
        assert part.get("ghent").replaced_by is None
        with pytest.raises(InputError, match="cycle"):
            part.ingest([{"id": a, "text": "x", "replaced_by": b} for a, b in ("ab", "ba")])


def test_only_a_new_text_counts_as_revised(memory):
    memory.remember("Nora lives in Ghent", id="a", at="2024-01-10")
    assert memory.revise("a", importance=3).revised_at is None
    revised = memory.revise("a", "Nora lives in Tallinn").revised_at
    assert memory.revise("a", importance=4).revised_at == revised > datetime.now(UTC) - timedelta(minutes=1)
    assert f"[2024-01-10 00:00, revised {revised.date()}]" in memory.context("Nora").text


def test_pins_lead_once_obey_filters_and_are_inherited(memory):
    memory.remember_many(chores(30))
    memory.remember("No peanuts", id="allergy", pinned=True, speaker="Ada")
    for query in ("the sofa in the attic", "No peanuts", None):
        context = memory.context(query)
        assert (
            context.text.splitlines()[:3:2] == [PINNED_HEADER, HEADER] and context.text.count("peanuts") == 1
        )
        assert ids(context.pinned) == ["allergy"]
    assert "peanuts" not in memory.context("peanuts", speaker="Bob").text
    assert memory.remember("No peanuts", id="allergy", speaker="Ada").pinned
    assert memory.remember("No nuts at all", id="nuts", replaces="allergy").pinned
    assert ids(memory.list(pinned=True)) == ids(memory.context("sofa").pinned) == ["nuts"]
    assert not memory.remember("Cured", id="cured", replaces="nuts", pinned=False).pinned
    assert memory.list(pinned=True) == []
    memory.forget(["cured", "nuts"])
    assert ids(memory.list(pinned=True)) == ["allergy"]


@pytest.mark.parametrize("budget", [20, 90, 150, 400])
def test_pins_take_at_most_half_of_the_budget(memory, budget):
    memory.remember_many({"text": text, "pinned": n < 40} for n, text in enumerate(chores(80)))
    text = memory.context("the sofa", max_tokens=budget).text
    assert (
        estimate_tokens(text.partition(HEADER)[0].strip()) <= budget / 2 and estimate_tokens(text) <= budget
    )
    assert (PINNED_HEADER in text, HEADER in text) == (budget > 90, budget > 20)


def test_a_long_pin_is_shown_once(memory):
    memory.remember(" ".join(chores(300)), pinned=True)
    assert len(memory.context("the sofa").text.splitlines()) == 2


def test_a_context_without_a_query_needs_no_embedder(memory, location):
    memory.remember_many({"id": str(n), "text": f"note {n}", "pinned": n == 7} for n in range(9))
    with opened(location, embedder=None) as plain:
        context = plain.context(k=2)
    assert (ids(context.pinned), ids(context.latest), context.hits) == (["7"], ["8", "6"], [])


def test_the_newest_and_the_sessions(memory):
    days = {"b": ["2026-01-05", "2026-01-01"], "a": ["2026-01-03"], "undated": [None], None: ["2026-02-01"]}
    items = [{"text": "x", "session": name, "at": at} for name in days for at in days[name]]
    stored = ids(memory.remember_many(items))
    assert ids(memory.list(newest_first=True)) == stored[::-1]
    assert ids(memory.list(1, 1, newest_first=True, session="b")) == stored[:1]
    assert ids(memory.list(2, newest_first=True, session=["a", "b"])) == [stored[2], stored[1]]
    assert [(s.name, s.first and s.first.day, s.last and s.last.day, s.count) for s in memory.sessions()] == [
        ("b", 1, 5, 2),
        ("a", 3, 3, 1),
        ("undated", None, None, 1),
    ]


def test_min_similarity_only_leaves_hits_out(memory):
    memory.remember_many(chores(50))
    everything, near = memory.recall("sofa attic", 50), memory.recall("sofa attic", 50, min_similarity=0.3)
    assert 0 < len(near) < 50 and ids(near) == [hit.id for hit in everything if hit.similarity >= 0.3]
    assert memory.context("zebra", min_similarity=0.9).text == ""
    with pytest.raises(InputError, match="-1 to 1"):
        memory.recall("sofa", min_similarity=30)


def test_why_gives_the_rank_or_the_cause(moved):
    query, hits = "the sofa in the attic", moved.recall("the sofa in the attic", k=20)
    moved.remember("sofa", id="hidden", index=False)
    for rank in (1, 15):
        why = moved.why(query, hits[rank - 1].id)
        assert (why.rank, why.signals, why.excluded_by) == (rank, hits[rank - 1].explain(), None)
    assert moved.why("I live in Ghent", "oslo").signals["replacement"] > 0
    far = moved.why(query, "oslo")
    assert far.rank is None and "meaning" in far.signals and "candidate" in str(far)
    assert moved.why(query, "hidden").excluded_by == "index"
    assert moved.why(query, "ghent", until="2030-01-01", since="2022-01-01").excluded_by == "since"
    assert moved.why(query, "ghent", min_similarity=0.9).excluded_by == "min_similarity"
    assert "where={'m': 2}" in moved.why(query, "ghent", where={"n": 1, "m": 2}).reason
    with pytest.raises(NotFoundError):
        moved.why(query, "nope")


def test_since_equal_to_until_says_how_to_ask_for_a_day(memory):
    with pytest.raises(InputError, match="give the next day"):
        memory.recall("lease", since="2026-03-31", until="2026-03-31")
