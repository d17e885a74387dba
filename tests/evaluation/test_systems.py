"""Whole memory systems under test, here or through their contexts, and the metrics beside other scorers'."""

import csv
import math
from datetime import UTC, datetime

import numpy as np
import pytest
import pytrec_eval

from flymem import Memory
from flymem.errors import DataError, InputError
from flymem.evaluation import benchmark, export_contexts, result_rows, score_contexts, write_report
from flymem.evaluation.tables import provenance
from flymem.files import read_records, write_jsonl
from tests.evaluation.builders import hashed_words, locomo_item, longmemeval_item, question, store_item


class Scripted:
    """Answers with what `answer` makes of the ids that it holds, and logs every call."""

    def __init__(self, answer, log=None):
        self.answer, self.log, self.ids = answer, [] if log is None else log, []

    def remember_many(self, turns):
        self.log.append(turns)
        self.ids += [turn["id"] for turn in turns]

    def recall(self, question, k, now):
        self.log.append((question, k, now))
        return self.answer(self.ids)

    def close(self):
        self.log.append("closed")


def test_a_system_gets_turns_in_order_and_dated_questions_once(stores_of):
    memories = [{"text": "a", "speaker": "Ada", "session": "s", "at": "2026-01-05"}, "b"]
    dataset = stores_of(
        store_item(
            memories, [question("late", ["m1"], at="2026-03-01"), question("early", ["m0"], visible=1)]
        )
    )
    log, day = [], datetime(2026, 1, 5, tzinfo=UTC)
    benchmark(dataset, {"mine": lambda: Scripted(list, log)}, 3, embedder=pytest.fail)
    assert log == [
        [{"id": "m0", "text": "a", "speaker": "Ada", "session": "s", "at": day}],
        ("early", 3, day),
        [{"id": "m1", "text": "b", "speaker": None, "session": None, "at": None}],
        ("late", 3, datetime(2026, 3, 1, tzinfo=UTC)),
        "closed",
    ]


def test_several_results_for_one_turn_count_once_and_keep_their_places(stores_of):
    dataset = stores_of(store_item("ab", [question("q", ["m0", "m1"])]))
    results = benchmark(
        dataset, {"mine": lambda: Scripted(lambda _: ["m0", {"id": "m0", "score": 2}, "m1"])}, [2, 3]
    )
    assert [results.score("mine", "recall", k).mean for k in (2, 3)] == [0.5, 1]


@pytest.mark.parametrize("returned", [["m1"], ["the text"], [0], "m0", None, [{"memory": "a"}]])
def test_what_names_no_turn_that_was_given_is_refused_and_the_system_closed(stores_of, returned):
    log, dataset = [], stores_of(store_item("ab", [question("q", ["m0"], visible=1)]))
    with pytest.raises(InputError, match="recall"):
        benchmark(dataset, {"mine": lambda: Scripted(lambda _: returned, log)})
    assert log[-1] == "closed"


def test_memory_scores_the_same_built_in_and_from_outside_and_with_any_code(sample):
    results = benchmark(
        sample, {"in": "memory", "named": "flymem:Memory", "made": Memory, "fly": "memory-flyhash-32"}
    )
    for outside in (1, 2):
        np.testing.assert_array_equal(results.values[:, 0], results.values[:, outside])
    assert results.sizes["fly"].code_bytes / results.sizes["in"].code_bytes == pytest.approx(44 / 48)
    assert results.score("fly").mean > 0.6


def test_several_embedders_are_compared_and_named(sample):
    results = benchmark(
        sample, ["dense", "bm25", "memory"], embedder=["all-MiniLM-L6-v2", hashed_words], seeds=1
    )
    embedders = {row["method"]: row["embedder"] for row in result_rows(results)}
    assert embedders == {"bm25": None} | {
        f"{method} @ {name}": name
        for method in ("dense", "memory")
        for name in ("all-MiniLM-L6-v2", "function 2")
    }
    assert results.score("dense @ all-MiniLM-L6-v2") == benchmark(sample, "dense").score("dense")
    assert "embedder function 2 for dense @ function 2" in provenance(results)


def test_the_trec_files_give_pytrec_eval_our_figures(stores_of, tmp_path):
    random = np.random.default_rng(0)
    memories = [{"id": f"turn {n}%", "text": "a"} for n in range(14)]
    questions = [
        question("q", [m["id"] for m in random.choice(memories, 1 + n % 7)], id=f"q {n}") for n in range(60)
    ]
    methods = {"my/own: 1": lambda: Scripted(lambda ids: random.choice(ids, random.integers(12)).tolist())}
    results = benchmark(stores_of(store_item(memories, questions)), methods, [3, 10])
    write_report(results, tmp_path)
    qrels = pytrec_eval.parse_qrel((tmp_path / "qrels.txt").read_text().splitlines())
    (run,) = (pytrec_eval.parse_run(path.read_text().splitlines()) for path in tmp_path.glob("run-*.trec"))
    theirs = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.3,10", "recall.3,10", "recip_rank"}).evaluate(
        run
    )
    names = {"ndcg@3": "ndcg_cut_3", "ndcg@10": "ndcg_cut_10", "recall@3": "recall_3", "mrr@10": "recip_rank"}
    rows = list(csv.DictReader((tmp_path / "questions.csv").read_text().splitlines()))
    assert len(rows) == len(theirs) == 60
    for row in rows:
        expected = [theirs[row["qid"].replace(" ", "%20")][name] for name in names.values()]
        assert [float(row[name]) for name in names] == pytest.approx(expected, abs=1e-6)


def test_longmemevals_own_rule_beside_a_plain_model_of_it(dataset_of):
    random, items, rankings = np.random.default_rng(0), [], []
    for number in range(40):
        sessions = [
            (f"s{n}", ["a" + "*" * (n < 3 and random.random() < 0.4) for _ in range(4)]) for n in range(7)
        ]
        items.append(longmemeval_item(str(number), "a", sessions, ["s0", "s1", "s2"]))

    def shuffled(ids):
        rankings.append(random.permutation(ids).tolist())
        return rankings[-1]

    dataset = dataset_of("longmemeval", items)
    results = benchmark(dataset, {"mine": lambda: Scripted(shuffled)}, 5)
    for asked, ranking, values in zip(
        dataset.questions(), rankings, results.values[:, 0, :3, 0], strict=True
    ):
        marked = [(id_.split(":")[0], id_ in asked.evidence) for id_ in ranking]
        top = next(marked[:n] for n in range(30) if len(set(marked[:n])) == 5)
        found = [item in top for item in set(marked) if item[1]]
        gains = [1 / math.log2(max(rank, 2)) for rank in range(1, len(top) + 1)]
        gain = sum(gain for gain, (_, is_evidence) in zip(gains, top, strict=True) if is_evidence)
        expected = (
            [all(found), any(found), gain / sum(gains[: len(asked.evidence)])] if found else [np.nan] * 3
        )
        np.testing.assert_allclose(values, expected)


SHAPES = {
    "as exported": lambda found: {"memories": found},
    "ids": lambda found: {"memories": [{"id": m["dia_id"]} for m in found]},
    "labelled": lambda found: {"context": "\n".join(m["text"] for m in found)},
    "texts": lambda found: {"memories": [m["text"].partition("] ")[2] for m in found]},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_contexts_of_every_shape_score_as_their_method_does(sample, tmp_path, shape):
    export_contexts(sample, "bm25", 10, path := tmp_path / "contexts.jsonl")
    write_jsonl(
        path, [{"qid": line["qid"], **SHAPES[shape](line["memories"])} for _, line in read_records(path)]
    )
    np.testing.assert_array_equal(
        score_contexts([path], sample).values, benchmark(sample, "bm25", seeds=1).values
    )


def test_a_file_gains_nothing_by_leaving_questions_out_or_citing_everything(dataset_of, tmp_path):
    dataset = dataset_of("locomo", [locomo_item("abc", [("q", ["D1:3"], 1)] * 3)])
    lines = [
        {"qid": "c/0", "memories": [{"dia_id": ["D1:1", "D1:2", "D1:3"]}]},
        {"qid": "c/1", "memories": ["a summary", {"dia_id": "D1:3"}]},
    ]
    write_jsonl(path := tmp_path / "theirs.jsonl", lines)
    results = score_contexts([path], dataset, [1, 2, 3])
    assert [results.score("theirs", k=k).mean * 3 for k in (1, 2, 3)] == [0, 1, 2]
    assert all(
        words in str(results.notes) for words in ("that it lacks", "trace to no turn", "several turns")
    )
    assert score_contexts([path], dataset, 3, partial=True).score("theirs").mean == 1
    write_jsonl(path, [*lines, {"qid": "other/0", "memories": []}])
    with pytest.raises(DataError, match="another data set"):
        score_contexts([path], dataset)
