"""`benchmarks.quality`: its sets, and that it measures them as it says."""

import sys

import pytest

from benchmarks.quality import (
    Ranked,
    ask_baseline,
    ask_memory,
    confidence_figures,
    load_set,
    questions_with_memory,
    score,
    sets,
)
from benchmarks.quality.__main__ import main
from benchmarks.training.data import training_stores
from flymem.evaluation import benchmark, load_dataset
from flymem.files import write_jsonl
from flymem.ranking import shipped_weights
from tests.evaluation.builders import hashed_words, longmemeval_item, question, store_item


@pytest.fixture
def lived_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sets, "LIVED_FOLDER", tmp_path)
    return tmp_path


def test_no_store_that_is_scored_is_fitted_on(public_data):
    fitted = {
        turn.text for stores in training_stores(public_data).values() for s in stores for turn in s.turns
    }
    for name in ("lived", "locomo"):
        long = [
            turn.text for store in load_set(name, public_data) for turn in store.turns if len(turn.text) > 60
        ]
        assert long and fitted.isdisjoint(long)
    for name in ("lifebench", "realmem"):
        held, seen = (
            {store.id for store in load_set(name, public_data, fitted=side)} for side in (False, True)
        )
        assert len(held) == 2 and seen and held.isdisjoint(seen)
    assert "locomo" not in shipped_weights().fitted_on


def test_each_question_comes_with_just_the_memories_that_it_sees(stores_of):
    (store,) = stores_of(store_item("abc", [question("q", [], visible=size) for size in (3, 0, 1)]))
    held = {
        asked.question.visible: [record.id for record in asked.memory.list()]
        for asked in questions_with_memory(store, hashed_words)
    }
    assert held == {0: [], 1: ["m0"], 3: ["m0", "m1", "m2"]}


def test_rankings_from_any_function_are_scored(stores_of):
    ranked = {"right": Ranked(["m0", "m1"], 0.9), "half": Ranked(["m2", "m0"], 0.8), "tied": Ranked([], 0.9)}
    questions = [
        question("right", ["m0", "m1"], kind="list"),
        question("half", ["m0", "m1"], kind="list", stale=["m2"]),
        question("tied", [], kind="none"),
        question("right", [], kind="unlabelled"),
    ]
    stores = list(stores_of(store_item("abc", questions)))
    rankings = ask_memory(stores, 10, lambda asked, k: ranked[asked.question.text], hashed_words)
    expected = {"recall@10": (0.75, 2), "first": (0.5, 2), "stale-first": (1, 1)}
    assert score("lived", stores, rankings) == {
        (measure, kind): figure for measure, figure in expected.items() for kind in ("overall", "list")
    }
    assert confidence_figures("lived", stores, rankings) == (0.75, (1 / 3, 3))


def test_longmemeval_ranks_five_sessions_from_more_than_five_turns(tmp_path):
    sessions = [("long", ["a"] * 9), *((f"s{n}", ["a"]) for n in range(5))]
    answers = {"fifth": ["long", "s3"], "sixth": ["s4"], "none_abs": ["long"]}
    items = [longmemeval_item(qid, "a", sessions, wanted) for qid, wanted in answers.items()]
    write_jsonl(tmp_path / "longmemeval_s_cleaned.json", items)
    stores = load_set("longmemeval", tmp_path)
    in_order = {store.id: Ranked([turn.id for turn in store.turns]) for store in stores}
    assert score("longmemeval", stores, in_order)["lenient_session_recall_all@5", "overall"] == (0.5, 2)


def test_it_agrees_with_flymem_bench():
    dataset = load_dataset(sets.LIVED_FOLDER / "held-out.jsonl.gz")
    stores, results = list(dataset), benchmark(dataset, "windowed-bm25", 10, seeds=1)
    figures = score("lived", stores, ask_baseline(stores, 10, "windowed-bm25"))
    for kind in results.groups:
        assert figures["recall@10", kind].mean == pytest.approx(
            results.score("windowed-bm25", category=kind).mean
        )


@pytest.mark.parametrize(("name", "count"), [("locomo", 1536), ("lifebench", 997), ("realmem", 1415)])
def test_the_questions_that_count(public_data, name, count):
    stores = {s.id: s for side in (False, True) for s in load_set(name, public_data, fitted=side)}
    assert sum(len(store.questions) for store in stores.values()) == count


def test_windowed_bm25_is_a_strong_baseline_on_locomo(public_data):
    stores = load_set("locomo", public_data)
    figures = score("locomo", stores, ask_baseline(stores, 10, "windowed-bm25"))
    assert figures["recall@10", "overall"].mean == pytest.approx(0.746, abs=0.015)


def test_the_command_prints_a_table_or_says_what_is_missing(lived_folder, monkeypatch, capsys):
    item = store_item(["I own a cat"], [question("my cat", ["m0"], kind="stable")])
    write_jsonl(lived_folder / "held-out.jsonl.gz", [item])
    monkeypatch.setattr(sys, "argv", ["quality", "--only", "lived"])
    main()
    assert "| recall@10 | stable | 1 |" + " 1.000 |" * 5 in capsys.readouterr().out
    monkeypatch.setattr(sys, "argv", ["quality", "--data", str(lived_folder)])
    with pytest.raises(SystemExit):
        main()
    printed = capsys.readouterr()
    assert (printed.out, "has no locomo10.json" in printed.err) == ("", True)
