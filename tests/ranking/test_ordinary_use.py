"""Changes, lists, periods, repeats and slips, through `Memory` with its defaults. None is in the fit."""

import time
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.limits import chinese
from flymem import Memory, load_embedder
from flymem.embedders import DEFAULT_MODEL, INT8_MODEL, TUNED_INT8_MODEL
from tests.memory.helpers import ids, opened
from tests.ranking.helpers import chores

NOW = datetime(2026, 6, 17, 12, tzinfo=UTC)
CHANGES = [
    (
        "Where do I live?",
        "Where did I live before?",
        "I live in Ghent, near the station.",
        "We moved to Porto last week, still unpacking.",
    ),
    (
        "What car do I drive?",
        "What car did I use to drive?",
        "I drive a blue Skoda Fabia.",
        "Sold the Skoda and bought a Kia Niro instead.",
    ),
    (
        "When is the audit?",
        "When was the audit originally?",
        "The audit is on 12 May.",
        "The audit has been pushed back to 2 July.",
    ),
]


@pytest.fixture
def memory():
    with Memory() as memory:
        memory.remember_many(
            {"text": text, "at": NOW - timedelta(200 - 2 * n)} for n, text in enumerate(chores(80))
        )
        yield memory


def texts(hits):
    return [hit.text for hit in hits]


@pytest.mark.parametrize("update_remembered_first", [False, True])
def test_the_present_gets_the_update_and_the_past_the_old_fact(memory, update_remembered_first):
    items = [
        {"text": text, "at": NOW - timedelta(age)}
        for *_, old, new in CHANGES
        for text, age in ((old, 150), (new, 50))
    ]
    memory.remember_many(items[:: -1 if update_remembered_first else 1])
    for present, past, old, new in CHANGES:
        assert set(texts(memory.recall(present, 2, now=NOW))) == {new, old}
        assert memory.recall(past, now=NOW)[0].text == old
    # The move shares no word with the old home, so it is less sure of first place than these.
    for present, *_, new in CHANGES[1:]:
        hit = memory.recall(present, now=NOW)[0]
        assert hit.text == new
    assert hit.explain()["update"] > 0
    assert sum(hit.explain().values()) == pytest.approx(hit.score, abs=1e-3)


def test_confidence_falls_when_the_update_is_left_out(memory):
    question, _, old, new = CHANGES[2]
    memory.remember(old, at=NOW - timedelta(150))
    memory.remember(new + " The auditor is abroad," * 12, at=NOW - timedelta(50))
    whole, cut = (memory.context(question, 2, max_tokens=limit, now=NOW) for limit in (None, 45))
    assert len(whole.hits) == 2
    assert whole.confidence > 0.7 > 0.4 > cut.confidence


def test_a_list_is_gathered_from_many_sessions(memory):
    pets = [
        "The terrier chewed my slipper.",
        "Our two goldfish got a bigger tank.",
        "My parrot has learnt to swear.",
    ]
    for n, pet in enumerate(pets):
        memory.remember_many(
            {"text": text, "session": str(n)} for text in [*chores(100)[80 + 5 * n :][:5], pet]
        )
    assert set(pets) <= set(texts(memory.recall("What pets do I have?")))


@pytest.mark.parametrize(
    ("question", "days_ago"),
    [
        ("What did we talk about last time?", 1),
        ("What came up last week?", 6),
        ("What did we discuss in March?", 95),
        ("Was war letzte Woche los?", 6),
    ],
)
def test_a_period_with_no_topic_gives_its_main_points(question, days_ago):
    points = {
        1: "I applied for a job at the observatory.",
        6: "My mother is having a hip operation in July.",
        95: "We put an offer on a cottage in Wales.",
    }
    with Memory() as memory:
        for age in (160, 130, 95, 60, 30, 6, 1):
            said = [
                "hello there",
                "we should talk about that last time thing",
                *chores(200)[age : age + 4],
                "ok thanks",
            ]
            said.insert(4, points.get(age, "nothing much"))
            memory.remember_many({"text": t, "session": str(age), "at": NOW - timedelta(age)} for t in said)
        hits = memory.recall(question, 5, now=NOW)
    assert {hit.session for hit in hits} == {str(days_ago)}
    assert points[days_ago] in texts(hits[:3])


@pytest.mark.parametrize("zone", ["<+14>-14", "<-12>12"])
def test_today_and_yesterday_are_the_machines(zone, monkeypatch):
    try:
        with monkeypatch.context() as local, Memory() as memory:
            local.setenv("TZ", zone)
            time.tzset()
            now = datetime.now().astimezone()
            assert memory.remember("I ate dumplings.").at.utcoffset() == now.utcoffset()
            memory.remember_many(
                {"text": f"I ate {dish}.", "at": now - timedelta(n)}
                for n, dish in ((1, "falafel"), (2, "ramen"))
            )
            assert "dumplings" in memory.recall("What did I eat today?")[0].text
            assert "falafel" in memory.recall("What did I eat yesterday?")[0].text
    finally:
        time.tzset()


@pytest.mark.parametrize("copies", [12, 100, 2000])
@pytest.mark.parametrize("filters", [{}, {"kind": "observation"}])
def test_copies_go_to_the_back_and_can_still_be_found(copies, filters):
    spellings = ["Nora is vegetarian.", "nora is vegetarian", "Remember, Nora is vegetarian!"]
    others = [f"Nora avoids {food}." for food in ("sesame", "gluten", "milk")]
    with opened() as memory:
        memory.remember_many([*others, *(spellings[n % 3] for n in range(copies))])
        hits = memory.recall("is Nora vegetarian", 12, **filters)
        assert (hits[0].text in spellings, set(texts(hits[1:4])), len(hits)) == (True, set(others), 12)
        assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
        assert sum(hits[-1].explain().values()) == pytest.approx(hits[-1].score, abs=1e-3)
        assert all(other in memory.context("is Nora vegetarian", 4).text for other in others)
        assert len(memory.recall("vegetarian", copies + 3)) == copies + 3


def test_the_same_words_from_another_speaker_are_no_repeat():
    with opened() as memory:
        memory.remember_many([{"text": "I like tea", "speaker": name} for name in "AB"] + chores(5))
        assert {hit.speaker for hit in memory.recall("like tea", 2)} == {"A", "B"}


def test_one_version_is_told_from_the_next(memory):
    versions = [f"{a}.{b}.{c}" for a in (1, 2) for b in (0, 1, 2) for c in (0, 1, 2)]
    memory.remember_many({"id": v, "text": f"Build {v} went out on time."} for v in versions)
    assert [memory.recall(f"what was in {v}?")[0].id for v in versions] == versions


def test_a_name_typed_without_its_strokes_is_told_from_the_next():
    names = {
        "Sorli": "Sørli",
        "Bjorno": "Bjørnø",
        "Michalek": "Michałek",
        "Duric": "Đurić",
        "Yildiz": "Yıldız",
    }
    others = ["Larsen", "Berg", "Novak", "Kaya", "Nowak", "Hansen", "Petrov", "Olsen"]
    with Memory() as memory:
        embed = load_embedder(TUNED_INT8_MODEL)
        assert (embed(list(names)) == embed(list(names.values()))).all()
        memory.remember_many(chores(30))
        memory.remember_many(
            {"id": name, "text": f"Dr {name} sees patients on Fridays."}
            for name in [*others, *names.values()]
        )
        assert [memory.recall(f"When does Dr {typed} see patients?")[0].id for typed in names] == list(
            names.values()
        )


@pytest.mark.parametrize("embedder", [TUNED_INT8_MODEL, None])
@pytest.mark.parametrize("typed", ["Vasquez", "vazqez", "vazquezz", "vazqeuz", "ортапед"])
def test_a_slip_of_one_letter_finds_the_word(embedder, typed):
    with Memory() if embedder else opened() as memory:
        memory.remember_many([*chores(30), {"id": "it", "text": "Call Vazquez, ортопед"}])
        assert ids(memory.recall(typed, 1)) == ["it"]


def test_a_real_word_is_not_taken_for_a_slip(memory):
    memory.remember("The house is for sale.")
    assert "keywords" not in memory.recall("horse")[0].explain()


@pytest.mark.parametrize(
    "embedder", [TUNED_INT8_MODEL, DEFAULT_MODEL, INT8_MODEL, "paraphrase-multilingual-MiniLM-L12-v2"]
)
def test_each_calibrated_model_is_surer_of_what_was_stored(embedder):
    with Memory(embedder=embedder) as memory:
        memory.remember_many([*chores(30), "My passport expires in November."])
        assert memory.context("When does my passport expire?").confidence > 0.7
        assert memory.context("What is my blood type?").confidence < 0.35


def test_a_long_query_in_a_script_without_spaces_takes_little_room():
    with opened() as memory:
        memory.remember_many(chinese(30, n) for n in range(1500))
        memory.recall(chinese(30))
        tracemalloc.start()
        hits = memory.recall(chinese(100_000, -1), 500)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (len(hits), peak < 100e6) == (500, True)


def test_the_plain_models_name_opens_a_tuned_store_and_a_plain_store_stays_plain(tmp_path):
    for name, made_with, opened_with in (
        (TUNED_INT8_MODEL, None, DEFAULT_MODEL),
        (DEFAULT_MODEL, DEFAULT_MODEL, None),
    ):
        with Memory(tmp_path / name, embedder=made_with) as memory:
            memory.remember("I am allergic to peanuts", id="a")
        with Memory(tmp_path / name, embedder=opened_with) as memory:
            memory.remember("The key is under the mat")
            assert (ids(memory.recall("food to avoid", 1)), memory.stats().embedder) == (["a"], name)


@pytest.mark.parametrize("embedder", [TUNED_INT8_MODEL, DEFAULT_MODEL])
@pytest.mark.parametrize("sentences", [6, 60])
def test_a_terse_fact_beats_a_wordy_stranger(embedder, sentences):
    facts = {"What pet do I have?": "My cat is called Miso", "What can't I eat?": "I'm allergic to peanuts"}
    with Memory(embedder=embedder) as memory:
        memory.remember_many([*facts.values(), "Ada gets up early", " ".join(chores(sentences))])
        assert {question: memory.recall(question)[0].text for question in facts} == facts
