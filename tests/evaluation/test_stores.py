"""flymem's own format, from the file to the figures."""

import gzip
import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import zscore

from flymem.errors import DataError, InputError
from flymem.evaluation import benchmark, export_contexts, load_dataset, result_rows
from flymem.evaluation.tables import tables
from flymem.evaluation.tracing import Traced, evidence_status
from flymem.files import read_records
from flymem.retrievers import BM25Retriever
from tests.evaluation.builders import (
    WordOverlap,
    hashed_words,
    locomo_item,
    longmemeval_item,
    question,
    store_item,
)

MINE = {"mine": WordOverlap}


def exported(dataset, method, k=10, embedder=hashed_words):
    path = dataset.path.with_name("out.jsonl")
    export_contexts(dataset, method, k, path, embedder=embedder)
    return [line["memories"] for _, line in read_records(path)]


def ids(memories):
    return [memory["dia_id"] for memory in memories]


def test_texts_ids_and_evidence_are_enough_gzipped_or_not(tmp_path):
    line = json.dumps({"memories": [{"id": 7, "text": "hi"}], "questions": [{"text": "hi", "evidence": [7]}]})
    (tmp_path / "mine.jsonl.gz").write_bytes(gzip.compress(f"{line}\n\n{line}\n".encode()))
    dataset = load_dataset(str(tmp_path / "mine.jsonl.gz"))
    assert (dataset.name, dataset.categories) == ("mine", ("other",))
    assert [(q.qid, q.evidence) for q in dataset.questions()] == [("0/0", ("7",)), ("1/0", ("7",))]
    assert [memory["text"] for (memory,) in exported(dataset, "memory")] == ["[7] hi"] * 2


def test_fields_are_read_as_people_write_them(stores_of):
    written = question("a", "m1", Stale=" m0", any="TRUE", visible=2.0, id=4, kind="changed ")
    (read,) = stores_of(store_item("abc", [written], store="ada")).questions()
    assert (read.qid, read.category, read.evidence, read.stale) == ("ada/4", "changed", ("m1",), ("m0",))
    assert (read.any_evidence, read.visible) == (True, 2)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.pop("memories"), "'memories' is missing"),
        (lambda s: s["memories"].append("text"), r"memories\[2\], an object is expected"),
        (lambda s: s["memories"][1].pop("id"), r"memories\[1\], 'id' is missing"),
        (lambda s: s["memories"][1].update(id="m0"), r"memories\[1\], memories\[0\] has the id 'm0'"),
        (lambda s: s["memories"][1].update(text=" "), "text is blank"),
        (lambda s: s["memories"][1].update(speaker="x" * 9999), "speaker has 9,999 characters"),
        (lambda s: s["memories"][1].update(at="01/02/2024"), "year, month and day"),
        (lambda s: s["memories"][1].update(at=1701010112345), "not a date"),
        (lambda s: s.update(now="2026-02-30T09:00:00Z"), "not a date"),
        (lambda s: s["questions"][0].pop("evidence"), r"questions\[0\], 'evidence' is missing"),
        (lambda s: s["questions"][0].update(text="x" * 100_001), "100,001 characters"),
        (lambda s: s["questions"][0].update(evidence=["m9"]), "'evidence' names 'm9', which is not in"),
        (lambda s: s["questions"][0].update(stale=["m9"]), "'stale' names 'm9'"),
        (lambda s: s["questions"][0].update(stale=["m1"]), "both 'evidence' and 'stale'"),
        (lambda s: s["questions"][0].update(evidence_sessions=["s"]), "'evidence_sessions' names 's'"),
        (lambda s: s["questions"][0].update(visible=1), "after the 1 visible"),
        (lambda s: s["questions"][0].update(visible=3), "'visible' must be a whole number from 0 to"),
        (lambda s: s["questions"][0].update(any="maybe"), "'any' must be true or false"),
        (lambda s: s["questions"][0].update(kind="overall"), "choose another name"),
        (lambda s: s["questions"].append(question("a", [], id="0")), "an earlier question"),
        (lambda s: s.update(store="first"), "repeats the id"),
    ],
)
def test_a_fault_is_named_with_its_line_and_cause(stores_of, spoil, message):
    item = store_item("ab", [question("b", ["m1"])])
    spoil(item)
    with pytest.raises(DataError, match=f"line 2, .*{message}"):
        stores_of(store_item("a", [], store="first"), item)


def test_a_file_of_another_format_or_a_second_file_is_explained(stores_of):
    with pytest.raises(DataError, match=r"locomo; give that name, and the file with --data"):
        stores_of(locomo_item("a", []))
    with pytest.raises(InputError, match="the data itself"):
        load_dataset(stores_of(store_item("a", [])).path, "other.jsonl")


def test_figures_worked_by_hand(stores_of):
    texts = [
        {"text": "a b c", "session": "x"},
        {"text": "a b", "session": "x"},
        {"text": "a", "session": "y"},
    ]
    questions = [
        question("a b c", ["m1", "m2"], kind="changed", any=True, stale=["m0"]),
        question("a b c", ["m0", "m1"], kind="changed", any=True, stale=["m2"]),
        question("a b c", ["m0", "m2"], kind="list", evidence_sessions=["x", "y"]),
        question("a b c", [], kind="none"),
    ]
    dataset = stores_of(store_item(texts, questions))
    results = benchmark(dataset, MINE, [2, 3])

    def by_kind(metric, k):
        return [results.score("mine", metric, k, kind).mean for kind in ("changed", "list")]

    assert by_kind("recall", 2) == [1, 0.5]
    assert by_kind("all-evidence", 2) == [1, 0]
    assert by_kind("first", 1) == [0.5, 1]
    assert (results.score("mine", "stale-first").mean, results.count("stale-first")) == (0.5, 2)
    assert [results.score("mine", "session-recall", k).mean for k in (2, 3)] == [0.5, 1]
    assert (list(results.groups), results.count()) == (["overall", "changed", "list"], 3)
    assert {row["k"] for row in result_rows(results) if row["metric"] == "first"} == {1}
    assert len(exported(dataset, WordOverlap)) == 4
    retrieved = [Traced("a", ("m2",))]
    statuses = [evidence_status(q, retrieved) for q in dataset.questions()]
    assert statuses == ["retrieved", "missed", "missed", "unknown"]


def test_metrics_without_labels_are_not_printed(stores_of):
    results = benchmark(stores_of(store_item("ab", [question("a", ["m0"])])), MINE, 2)
    *by_kind, overall = tables(results)
    assert [table.title for table in by_kind] == ["recall@2 by category", "first@1 by category"]
    assert overall.header[3:-1] == ["recall@2", "all-evidence@2", "ndcg@2", "mrr@2", "first@1"]


def test_now_is_the_questions_time_else_the_stores_else_the_latest_visible(stores_of):
    days = [{"text": "I went for a run", "at": f"2026-03-{day:02}T12:00:00Z"} for day in (1, 5, 9, 10, 20)]
    asked = question("What did I do yesterday?", [])
    dataset = stores_of(
        store_item(days, [asked, asked | {"at": "2026-03-06T12:00:00Z"}], now="2026-03-02T12:00:00Z"),
        store_item(days, [asked | {"visible": 4}]),
    )
    assert dataset.questions()[0].asked_at == datetime(2026, 3, 2, 12, tzinfo=UTC)
    assert [ids(hits) for hits in exported(dataset, "memory", 1)] == [["m0"], ["m1"], ["m2"]]


@pytest.mark.parametrize("method", ["memory", "dense", "bm25", "fusion", "windowed-bm25"])
def test_later_memories_are_not_even_context(stores_of, method):
    texts = ["red fox", "red hen and fox", "blue fox den", "old red barn door", "red fox fox", "a fox again"]
    memories = [{"text": text, "session": "s"} for text in texts]
    sizes = [6, 2, 0, 4, 2]

    def scores(hits):
        return {hit["dia_id"]: hit["score"] for hit in hits}

    grown = stores_of(store_item(memories, [question("red fox", [], visible=size) for size in sizes]))
    together = exported(grown, method)
    apart = stores_of(*(store_item(memories[:size], [question("red fox", [])]) for size in sizes))
    assert list(map(len, together)) == sizes
    for ours, alone in zip(together, exported(apart, method), strict=True):
        assert scores(ours) == pytest.approx(scores(alone), abs=1e-4)


@pytest.mark.parametrize("method", ["memory", "fusion"])
def test_a_growing_store_embeds_each_memory_once(stores_of, method):
    embedded = Counter()

    def counting(texts):
        embedded.update(texts)
        return hashed_words(texts)

    texts = [f"note {n}" for n in range(9)]
    item = store_item(texts, [question("which?", ["m0"], visible=size) for size in (9, 3, 6)])
    benchmark(stores_of(item), method, embedder=counting)
    assert [embedded[text] for text in texts] == [1] * 9


def test_a_retriever_cannot_name_a_memory_from_the_future(stores_of):
    class Guessing(WordOverlap):
        def search(self, texts, vectors, k):
            return 1 - self.ids[None], np.ones((1, 1))

    with pytest.raises(InputError, match="never added"):
        benchmark(stores_of(store_item("ab", [question("a", ["m0"], visible=1)])), {"guess": Guessing})


def test_fusion_adds_the_z_scores_of_cosine_and_bm25(stores_of, minilm):
    texts, query = ["I keep a puppy", "my dog barks at dogs", "hot dog stand", "tax return"], "my pet dog"
    bm25 = BM25Retriever()
    bm25.add(range(4), texts=texts)
    expected = zscore(minilm(texts) @ minilm.queries([query])[0]) + zscore(bm25.score(query, range(4)))
    (hits,) = exported(stores_of(store_item(texts, [question(query, [])])), "fusion", embedder=minilm)
    assert ids(hits) == [f"m{n}" for n in np.argsort(-expected)]
    assert [hit["score"] for hit in hits] == pytest.approx(sorted(expected, reverse=True), abs=1e-4)


def test_a_window_is_two_turns_either_side_in_the_session_and_the_date(stores_of):
    sessions = ["s", "s", "s", "other", "s", "s", None, "s", "s", None]
    memories = [{"text": f"w{n}", "session": session} for n, session in enumerate(sessions)]
    memories[0]["at"] = "2026-03-05"
    item = store_item(memories, [question(text, []) for text in ("w4", "w6", "in March")])
    middle, alone, dated = map(ids, exported(stores_of(item), "windowed-bm25", embedder=pytest.fail))
    assert (middle[0], sorted(middle[1:])) == ("m4", ["m1", "m2", "m5", "m7"])
    assert (alone, dated) == (["m6"], ["m0"])


def test_the_note_on_fitting_follows_the_data_and_not_its_name(stores_of, dataset_of):
    def notes(dataset, method="memory"):
        return str(benchmark(dataset, method, embedder=hashed_words).notes)

    _, fitted = next(read_records(Path(__file__).parents[2] / "benchmarks/training/lived.jsonl"))
    own = store_item("ab", [question(fitted["questions"][0]["text"], ["m0"])])
    assert "fitted on 1 of these stores" in notes(stores_of(fitted, own))
    assert "fitted on" not in notes(stores_of(fitted), "bm25") + notes(replace(stores_of(own), name="lived"))
    assert "fitted on" not in notes(
        dataset_of("longmemeval", [longmemeval_item("q", "a", [("s", ["a*"])], ["s"])])
    )
