import numpy as np
import pytest

from flymem.errors import InputError
from flymem.evaluation import benchmark, export_contexts, export_grid, load_dataset
from flymem.files import read_records
from tests.evaluation.builders import WordOverlap, locomo_item, longmemeval_item


def exported(dataset, method, k, folder, **options):
    export_contexts(dataset, method, k, folder / "out.jsonl", **options)
    return [line for _, line in read_records(folder / "out.jsonl")]


def test_every_question_gets_a_line_best_first(dataset_of, tmp_path):
    items = [locomo_item(["red", "red fox"], [("red fox", [], 5)]), locomo_item([], [("q", [], 1)], "empty")]
    first, second = exported(dataset_of("locomo", items), WordOverlap, 10**9, tmp_path)
    assert first["qid"] == "c/0"
    assert first["memories"] == [
        {"text": "[D1:2 | 1:56 pm on 8 May, 2023] Ann: red fox", "dia_id": "D1:2", "score": 2},
        {"text": "[D1:1 | 1:56 pm on 8 May, 2023] Ann: red", "dia_id": "D1:1", "score": 1},
    ]
    assert (second["qid"], second["memories"]) == ("empty/0", [])


@pytest.mark.parametrize("method", ["simhash-32", "compact-16", "bm25", "memory"])
def test_contexts_are_the_ones_behind_the_benchmark(sample, tmp_path, method):
    lines = exported(sample, method, 5, tmp_path, center=True)
    recalls = [
        np.isin(question.evidence, [memory["dia_id"] for memory in line["memories"]]).mean()
        for question, line in zip(sample.questions(), lines, strict=True)
        if not question.unanswerable
    ]
    assert np.mean(recalls) == pytest.approx(
        benchmark(sample, method, 5, seeds=1, center=True).score(method).mean
    )
    assert all(
        0 <= line["confidence"] <= 1 if method == "memory" else "confidence" not in line for line in lines
    )


def test_a_reranker_reaches_memory(sample, tmp_path):
    def likes_tango(query, texts):
        return np.array([1000.0 * ("tango" in text) for text in texts])

    plain = exported(sample, "memory", 10, tmp_path)
    reranked = exported(sample, "memory", 10, tmp_path, reranker=likes_tango)
    before, after = (sum("tango" in str(line["memories"]) for line in run) for run in (plain, reranked))
    assert after > before


def test_ids_only_holds_none_of_locomos_text(public_data, tmp_path):
    lines = exported(
        load_dataset("locomo", public_data / "locomo10.json"), "bm25", 3, tmp_path, ids_only=True
    )
    assert len({line["qid"] for line in lines}) == len(lines) == 1986
    assert {key for line in lines for memory in line["memories"] for key in memory} == {"dia_id", "score"}


def test_longmemeval_text_does_not_give_the_evidence_away(dataset_of, tmp_path):
    item = longmemeval_item("q_abs", "a", [("answer_1", ["a*"])], ["answer_1"])
    ((memory,),) = [
        line["memories"] for line in exported(dataset_of("longmemeval", [item]), "bm25", 1, tmp_path)
    ]
    assert (memory["text"], memory["session_id"]) == ("[D1:1 | 2023/05/02 (Tue) 00:27] user: a", "answer_1")


def test_a_grid_has_a_file_for_each_method_and_k(sample, tmp_path):
    paths = export_grid(sample, {"mine": WordOverlap, "bm25": "bm25"}, [2, 1], tmp_path / "grid")
    assert [path.stem for path in paths] == ["mine-k1", "mine-k2", "bm25-k1", "bm25-k2"]
    assert [line for _, line in read_records(paths[3])] == exported(sample, "bm25", 2, tmp_path)


def test_a_failure_midway_leaves_no_file(dataset_of, tmp_path):
    dataset = dataset_of("locomo", [locomo_item("a", [("a", [], 1)], name) for name in "xy"])
    just_one = [WordOverlap()]
    with pytest.raises(IndexError):
        export_grid(dataset, {"bm25": "bm25", "mine": lambda seed: just_one.pop()}, 1, tmp_path / "grid")
    assert not list((tmp_path / "grid").iterdir())


def test_the_data_is_never_overwritten(dataset_of):
    dataset = dataset_of("locomo", [locomo_item("a", [("a", [], 1)])])
    with pytest.raises(InputError, match="overwrite its own data"):
        export_contexts(dataset, "bm25", 1, dataset.path)
