import csv
import json
import sys
from importlib.metadata import version

import pytest

from flymem.cli.app import main
from flymem.evaluation.methods import default_methods
from tests.evaluation.builders import question, store_item


@pytest.fixture
def flymem(monkeypatch, capsys, tmp_path):
    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["flymem", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_bench_prints_and_writes_the_default_grid(flymem, tmp_path, sample):
    status, printed, progress = flymem("bench sample --seeds 2 --out report")
    assert status == 0
    assert "conversations" in progress
    rows = list(csv.DictReader((tmp_path / "report/results.csv").read_text().splitlines()))
    assert {row["method"] for row in rows} == set(default_methods(sample))
    assert all(row["method"] in printed and 0 <= float(row["value"]) <= 1 for row in rows)
    assert all(word in printed for word in ("fixed bytes", "all-evidence@5", "temporal", "Scored 44 of 44"))
    assert (tmp_path / "report/recall-vs-bytes.png").exists()


def test_bench_takes_partitions_and_flyhashs_number_of_units(flymem, tmp_path):
    assert flymem("bench sample -m partitioned-52 -m compact-52 -m flyhash-32-of-4000 --out report")[0] == 0
    rows = list(csv.DictReader((tmp_path / "report/results.csv").read_text().splitlines()))
    values = {
        method: [row["value"] for row in rows if row["method"] == method]
        for method in {r["method"] for r in rows}
    }
    assert values["partitioned-52"] == values["compact-52"] != values["flyhash-32-of-4000"]
    assert "partitioned-N takes an N from 4" in flymem("bench sample -m partitioned-2")[2]


def test_a_file_of_stores_needs_no_options(flymem, tmp_path, stores_of):
    questions = [question("Where?", ["m1"], kind="changed", stale=["m0"]), question("Who?", [], kind="none")]
    stores_of(store_item(["I live in Bonn", "I moved to Graz"], questions))
    status, printed, _ = flymem("bench mine.jsonl --out report")
    assert status == 0
    words = ("memory", "fusion", "windowed-bm25", "changed", "recall@10", "stale-first@1", "Scored 1 of 2")
    assert all(word in printed for word in words)
    assert flymem("export mine.jsonl --out out.jsonl")[0] == 0
    assert (tmp_path / "out.jsonl").read_text().count('"method": "memory"') == 2


SYSTEM = """
class Mine:
    def remember_many(self, turns):
        print("noise")
        self.turns = turns

    def recall(self, question, k, now):
        words = set(question.lower().split())
        ranked = sorted(self.turns, key=lambda turn: -len(words & set(turn["text"].lower().split())))
        return [turn["id"] for turn in ranked[:k]]
"""


def test_a_system_in_the_current_folder_scores_the_same_here_and_from_its_contexts(
    flymem, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_system.py").write_text(SYSTEM)
    status, printed, notes = flymem("bench sample -m my_system:Mine --json --out report")
    assert (status, "noise" in notes) == (0, True)
    rows, table = (
        json.loads(printed),
        list(csv.DictReader((tmp_path / "report/results.csv").read_text().splitlines())),
    )
    assert [list(row) for row in rows] == [list(row) for row in table]
    assert (rows[0]["bytes_per_memory"], len(rows[0]["data_sha256"]), rows[0]["flymem_version"]) == (
        None,
        64,
        version("flymem"),
    )
    assert flymem("export sample -m my_system:Mine --out out/")[0] == 0
    scored = json.loads(flymem("score out/my_system.Mine-k10.jsonl --dataset sample --json")[1])
    assert [row["value"] for row in scored] == [row["value"] for row in rows]
    assert "mrr@10" in flymem("score out/my_system.Mine-k10.jsonl --dataset sample")[1]


def test_export_writes_a_file_or_a_folder(flymem, tmp_path):
    assert flymem("export sample -m bm25 -k 3 --out one.jsonl")[0] == 0
    assert flymem("export sample -m bm25 -k 3 -k 5 --out grid")[0] == 0
    assert (tmp_path / "one.jsonl").read_text() == (tmp_path / "grid/bm25-k3.jsonl").read_text() != ""
    assert flymem("export sample -m bm25 -k 3 --out new/")[0] == 0
    assert (tmp_path / "new/bm25-k3.jsonl").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "bench locomo --data cut.json",
            "cut.json, line 1: the file ends inside this record, so it is truncated",
        ),
        ("bench cut.json", "cut.json, line 1: the file ends inside this record"),
        ("export absent.jsonl --out a.jsonl", "neither a file nor a data set"),
        ("bench sample -k 0", "k must be a positive"),
        ("bench sample -m nope", "memory and memory-N"),
        ("bench sample -m bm25 --baseline dense", "baseline 'dense'"),
        ("bench sample --metric map", "metric 'map'"),
        ("bench sample -m nowhere:Mine", "No module named 'nowhere'"),
        ("bench sample -m builtins:dict.clear.nothing", "cannot be imported"),
        ("bench sample -m pathlib:Path.cwd", "neither a memory system"),
        ("score cut.json --dataset sample", "truncated"),
        ("export sample -m bm25 --seed -1 --out a.jsonl", "seed must be"),
        ("export sample -m bm25 -m dense --out a.jsonl", "must be a folder"),
    ],
)
def test_bad_input_gets_a_message(flymem, tmp_path, arguments, message):
    (tmp_path / "cut.json").write_text('[{"sample_id": "c')
    status, printed, complaint = flymem(arguments)
    assert (status, printed) == (1, "")
    assert message in complaint
    assert not (tmp_path / "a.jsonl").exists()
