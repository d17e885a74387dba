import csv
import math
from functools import partial

import numpy as np
import pytest

from flymem.errors import DataError, InputError
from flymem.evaluation import benchmark, load_dataset, write_report
from flymem.evaluation.tables import tables
from tests.evaluation.builders import WordOverlap, locomo_item, longmemeval_item

MINE = {"mine": WordOverlap}


def test_figures_worked_by_hand(dataset_of):
    questions = [
        ("red fox", ["D1:1", "D1:2"], 1),
        ("blue", ["D1:3"], 2),
        ("red fox", ["D1:2"], 5),
        ("red", [], 4),
        ("red", ["D9:9"], 4),
    ]
    results = benchmark(
        dataset_of("locomo", [locomo_item(["red fox", "red", "blue"], questions)]), MINE, [1, 99]
    )
    assert results.score("mine", "recall", 1).mean == 0.75
    assert results.score("mine", "all-evidence", 1).mean == 0.5
    assert results.score("mine", "recall", 1, "multi-hop").mean == 0.5
    assert results.score("mine", "recall", 1, "with adversarial").mean == 0.5
    assert results.score("mine") == (1, 1, 1)
    assert results.count() == 2
    assert "3 of 5" in results.notes[0]
    assert "no evidence listed: 1; evidence not in the conversation: 1" in results.notes[0]


@pytest.mark.parametrize("methods", [MINE, "bm25", "dense", "simhash-16", "flyhash-16"])
def test_ties_favour_neither_early_nor_late_turns(dataset_of, methods):
    item = locomo_item(["same"] * 4, [("same", ["D1:1"], 1), ("same", ["D1:4"], 2)])
    alike = {"embedder": lambda texts: np.ones((len(texts), 64)), "center": True}
    results = benchmark(dataset_of("locomo", [item]), methods, 1, seeds=100, **alike)
    for category in ("multi-hop", "temporal"):
        assert results.score(results.methods[0], category=category).mean == pytest.approx(0.25, abs=0.12)


def test_longmemeval_figures_worked_by_hand(dataset_of):
    sessions = [("s1", ["a b c d e", "a b c d*"]), ("s2", ["a b c"]), ("s3", ["a b*"]), ("s4", ["a", "A:b*"])]
    items = [
        longmemeval_item("one", "a b c d e", sessions, ["s1", "s3"]),
        longmemeval_item("two", "a", sessions[3:], ["s4"], "single-session-assistant"),
        longmemeval_item("three_abs", "a", sessions, ["s1"]),
    ]
    results = benchmark(dataset_of("longmemeval", items), MINE, [2, 3])

    def multi(metric, k):
        return results.score("mine", metric, k, "multi-session").mean

    assert [multi("lenient_session_recall_all", 2), multi("lenient_session_recall_all", 3)] == [0, 1]
    # For the authors, the unmarked turn of s1 is a session of its own.
    assert [multi("session_recall_all", 3), multi("session_recall_any", 2)] == [0, 1]
    assert [multi("turn_recall_all", 3), multi("turn_recall_any", 2)] == [0, 1]
    assert multi("lenient_session_ndcg", 3) == pytest.approx((1 + 1 / math.log2(3)) / 2)
    assert multi("turn_ndcg", 3) == 0.5
    assert [results.count(f"{rule}session_recall_all") for rule in ("lenient_", "")] == [2, 1]
    assert "abstention questions: 1" in results.notes[0]


def test_intervals_are_paired_and_find_the_category_that_loses(dataset_of):
    class Forgetful(WordOverlap):
        def search(self, texts, vectors, k):
            return super().search([text.replace("when w", "when ") for text in texts], k=k)

    texts = [f"w{n}" for n in range(200)]
    # Half of the labels are out of reach, so each score is uncertain while their difference is not.
    questions = [
        (f"{word} w{n}", [f"D1:{n + 1 + n % 2}"], category)
        for word, category in (("when", 2), ("what", 4))
        for n in range(100)
    ]
    dataset = dataset_of("locomo", [locomo_item(texts, questions)])
    results = benchmark(dataset, MINE | {"forgetful": Forgetful}, 1, seeds=1)
    assert results.score("mine", category="single-hop") == pytest.approx((0.5, 0.4, 0.6), abs=0.015)
    assert results.difference("forgetful", "mine", category="single-hop") == (0, 0, 0)
    assert results.excess("forgetful", "mine", category="temporal").high < -0.35
    (differences,) = [table for table in tables(results) if "minus" in table.title]
    assert differences.rows[0][differences.header.index("temporal")].endswith("<")


@pytest.mark.parametrize("swapped", [False, True])
def test_a_loss_of_the_same_share_everywhere_is_no_excess(dataset_of, swapped):
    class Blanked(WordOverlap):
        def __init__(self, seed, salt):
            super().__init__()
            self.random = np.random.default_rng(salt)

        def search(self, texts, vectors, k):
            return super().search([text * (self.random.random() > 0.6) for text in texts], k=k)

    # Nine in ten temporal questions can be found, and two in ten of the others.
    questions = [
        (f"w{n % 100}", [f"D1:{n % 100 + 1 + (n % 10 >= found)}"], kind)
        for kind, found in ((2, 9), (4, 2), (1, 2))
        for n in range(300)
    ]
    dataset = dataset_of("locomo", [locomo_item([f"w{n}" for n in range(101)], questions)])
    blanked = {str(salt): partial(Blanked, salt=salt) for salt in range(20)}
    results = benchmark(dataset, MINE | blanked, 1, seeds=1)
    pairs = [("mine", label)[:: 1 if swapped else -1] for label in blanked]
    excesses = [
        [results.excess(*pair, category=kind) for kind in results.groups["overall"]] for pair in pairs
    ]
    assert sum(any(one.high < 0 or one.low > 0 for one in own) for own in excesses) <= 3


def test_a_small_category_that_escapes_a_rare_loss_has_no_excess(dataset_of):
    class Rare(WordOverlap):
        def search(self, texts, vectors, k):
            return super().search([text.replace("w7", "") for text in texts], k=k)

    questions = [(f"w{n % 50}", [f"D1:{n % 50 + 1}"], 4) for n in range(1000)] + [("w1", ["D1:2"], 2)] * 30
    results = benchmark(
        dataset_of("locomo", [locomo_item([f"w{n}" for n in range(50)], questions)]),
        MINE | {"rare": Rare},
        1,
        seeds=1,
    )
    assert results.excess("rare", "mine", category="temporal").low < 0


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ids, scores: (ids[:1], scores), "shape"),
        (lambda ids, scores: (ids + 1000, scores), "never added"),
        (lambda ids, scores: (ids * 0, scores), "twice"),
        (lambda ids, scores: (ids, scores * np.nan), "NaN"),
    ],
)
def test_a_faulty_retriever_is_refused(sample, spoil, message):
    class Faulty(WordOverlap):
        def search(self, **arguments):
            return spoil(*super().search(**arguments))

    with pytest.raises(InputError, match=message):
        benchmark(sample, {"faulty": Faulty})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"seeds": 0}, "seeds must be"),
        ({"methods": ["flyhsh-32"]}, "flyhsh-32"),
        ({"methods": ["memory-x"]}, "memory-x"),
        ({"methods": WordOverlap}, "with a label"),
        ({"methods": {"mine": WordOverlap()}}, "function from a seed"),
        ({"methods": "dense", "reranker": "some-model"}, "memory-N only"),
    ],
)
def test_bad_arguments_are_refused_before_any_embedding(sample, arguments, message):
    with pytest.raises(InputError, match=message):
        benchmark(sample, embedder=pytest.fail, **arguments)


def test_a_file_with_nothing_to_score(dataset_of):
    with pytest.raises(DataError, match="nothing to score"):
        benchmark(dataset_of("locomo", [locomo_item([], [("q", ["D1:1"], 1)])]), MINE)


def test_the_report_keeps_text_as_text(dataset_of, tmp_path):
    item = longmemeval_item("q", "a", [("s", ["a*"])], ["s"], kind="=1+1")
    results = benchmark(dataset_of("longmemeval", [item]), {r"$\oops$": WordOverlap, "bm25": "bm25"})
    table, plot = write_report(results, tmp_path / "out")
    assert {row["category"] for row in csv.DictReader(table.read_text().splitlines())} == {"overall", "'=1+1"}
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_memory_methods_beat_dense_and_count_their_bytes(sample):
    results = benchmark(sample, ["dense", "memory", "memory-16"], 10)
    assert results.score("memory").mean > results.score("dense").mean
    assert 16 <= results.sizes["memory-16"].code_bytes < results.sizes["memory"].code_bytes
    texts = np.mean([len(turn.content) for conversation in sample for turn in conversation.turns])
    assert results.sizes["memory"].bytes_per_memory > texts + 2 * results.sizes["memory"].code_bytes


PAPER = {
    "flyhash-16": (0.148, 0.203),
    "flyhash-128": (0.301, 0.389),
    "simhash-16": (0.053, 0.090),
    "simhash-128": (0.206, 0.281),
}


def test_locomo_agrees_with_the_paper(public_data):
    locomo = load_dataset("locomo", public_data / "locomo10.json")
    results = benchmark(locomo, ["dense", "bm25", *PAPER])
    assert results.count() == 1536
    assert results.score("dense").mean == pytest.approx(0.440, abs=0.002)
    assert results.score("bm25").mean >= 0.60
    for method, published in PAPER.items():
        assert [results.score(method, k=k).mean for k in (5, 10)] == pytest.approx(published, abs=0.015)
    centred = benchmark(locomo, "dense", center=True)
    assert centred.score("dense").mean == pytest.approx(0.468, abs=0.002)
    assert centred.sizes["dense"].fixed_bytes == results.sizes["dense"].fixed_bytes + 384 * 4
