import json
import subprocess
import sys

import pytest

from flymem import Memory


@pytest.fixture
def store(location):
    with Memory(location) as memory:
        memory.remember("I'm allergic to peanuts", id="food", speaker="Ada", at="2023-05-08T13:56:00+02:00")
        memory.remember("I repair bicycles", id="job", at=None, metadata={"topic": "work"})
    return location


def ids(finished):
    return [record["id"] for record in finished.json]


def test_remember_recall_revise_and_history(flymem, location):
    options = ["--speaker", "Ada", "--metadata", '{"n": 1}', "--at", "2024-01-02"]
    id = flymem("remember", location, "-", *options, stdin="\ufeffI live in Lyon\r\n").out.strip()
    flymem("remember", location, "I like tea")
    assert flymem("revise", location, id, "I live in Oslo").code == 0
    (hit,) = flymem("recall", location, "which city is home?", "-k", 1, "--json").json
    assert (hit["id"], hit["text"], hit["speaker"], hit["metadata"]) == (
        id,
        "I live in Oslo",
        "Ada",
        {"n": 1},
    )
    assert ids(flymem("recall", location, "tea", "--until", "2025-01-01", "--json")) == [id]
    assert [v["text"] for v in flymem("history", location, id, "--json").json] == [
        "I live in Lyon",
        hit["text"],
    ]


def test_tables_show_text_as_text(flymem, store):
    flymem("remember", store, "[bold]loud[/bold] \x1b[2J")
    for table in (flymem("list", store).out, flymem("recall", store, "loud").out):
        assert "[bold]loud[/bold] \\x1b[2J" in table
        assert "2023-05-08 13:56" in table


def test_list_pages_filters_and_says_when_there_is_more(flymem, store):
    first = flymem("list", store, "--limit", 1, "--json")
    assert (ids(first), "--offset 1" in first.err) == (["food"], True)
    assert ids(flymem("list", store, "--offset", 1, "--json")) == ["job"]
    assert ids(flymem("list", store, "--where", '{"topic": "work"}', "--json")) == ["job"]
    assert "is empty" in flymem("list", store, "-n", "typo").err


def test_forget_erases_only_what_is_named(flymem, store):
    assert flymem("forget", store).code == 2
    assert flymem("forget", store, "job", "--all").code == 2
    assert flymem("forget", store, "--where", "{}").code == 1
    assert flymem("forget", store, "-", "--speaker", "Ada", stdin="").out == "Forgot 0 memories.\n"
    partly = flymem("forget", store, "-", stdin="job\nnope\n")
    assert (partly.code, partly.out, "'nope'" in partly.err) == (1, "Forgot 1 memory.\n", True)
    assert flymem("forget", store, "--all", "--json").json["forgotten"] == 1


@pytest.mark.parametrize(
    "command",
    ["recall x", "list", "forget x", "dump", "stats", "reindex", "history x", "revise x y", "contexts -"],
)
def test_a_missing_store_is_an_error_and_is_not_created(flymem, tmp_path, command):
    name, *rest = command.split()
    finished = flymem(name, tmp_path / "typo.db", *rest, stdin='"a question"')
    assert (finished.code, finished.out, "typo.db" in finished.err) == (1, "", True)
    assert list(tmp_path.iterdir()) == []


def test_bad_input_creates_no_store(flymem, tmp_path):
    assert flymem("remember", tmp_path / "new.db", "x", "--at", "soon").code == 1
    failed = flymem("import", tmp_path / "new.db", "-", stdin='{"text": "ok"}\n{')
    assert (failed.code, "standard input, line 2" in failed.err) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_import_says_what_it_did(flymem, location, write):
    path = write("chat.csv", "role,Comment\nsystem,Be kind\nuser,Hello\n")
    finished = flymem("import", location, path, "--column", "text=Comment", "-n", "ada")
    assert finished.out == "Added 1 memory; 0 already present.\nSkipped system messages: 1\n"
    assert flymem("stats", location, "--json").json["namespaces"] == {"ada": 1}


def test_dump_and_import_round_trip_a_whole_store(flymem, store, tmp_path):
    with Memory(store) as memory:
        memory.revise("food", "I'm allergic to sesame")
        other = memory.scope("users/北")
        other.remember(" raw\r\n", id="food", session="s", expires="2999-01-01", index=False, importance=3)
        other.remember("So it goes", kind="inference", sources=["food"], metadata={"a": [1.5, None]})
    dumped, copy = flymem("dump", store).out, tmp_path / "copy.db"
    assert flymem("import", copy, "-", "--json", stdin=dumped).json["added"] == 4
    assert flymem("dump", copy, "--out", tmp_path / "copy.jsonl", "--json").json["lines"] == 4
    assert (tmp_path / "copy.jsonl").read_text("utf-8") == dumped
    assert "peanuts" in dumped

    assert "would be mixed" in flymem("import", copy, "-", "-n", "one", stdin=dumped).err
    flymem("import", copy, "-", "-n", "moved", stdin=flymem("dump", store, "-n", "default").out)
    assert ids(flymem("list", copy, "-n", "moved", "--json")) == ["food", "job"]


def test_output_never_replaces_the_store(flymem, tmp_path):
    flymem("remember", tmp_path / "a.db", "precious")
    assert "overwrite" in flymem("dump", tmp_path / "a.db", "--out", tmp_path / "." / "a.db").err
    assert "precious" in flymem("list", tmp_path / "a.db").out


def test_contexts_have_the_benchmarks_line_format(flymem, store, write, tmp_path):
    questions = write("q.jsonl", '{"qid": "q1", "question": "What must Ada not eat?"}\n"Who mends bikes?"\n')
    assert flymem("contexts", store, questions, "-k", 1, "--out", tmp_path / "out.jsonl").code == 0
    first, second = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    (memory,) = first["memories"]
    assert memory["text"] == "[food | 1:56 pm on 8 May, 2023] Ada: I'm allergic to peanuts"
    assert (first["qid"], memory["dia_id"], type(memory["score"])) == ("q1", "food", float)
    assert (second["qid"], second["memories"][0]["text"]) == ("2", "[job] I repair bicycles")
    assert "line 2" in flymem("contexts", store, "-", stdin='"fine"\n{"qid": 1}').err


def test_reindex_changes_the_code(flymem, store):
    assert flymem("reindex", store, "--code", "compact-16", "--json").json["reindexed"] == 2
    assert "compact-16" in flymem("stats", store).out
    assert ids(flymem("recall", store, "food allergy", "-k", 1, "--json")) == ["food"]


def test_a_real_process_reads_a_pipe_and_exits_honestly(store):
    command = [sys.executable, "-m", "flymem", "forget", store, "-"]
    done = subprocess.run(command, input="job\nnope\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "Forgot 1 memory.\n")
    assert done.stderr.startswith("flymem: no memory")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "flymem", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "apsw", "mcp", "onnxruntime", "matplotlib"}


def test_mcp_refuses_at_once_what_can_never_be_a_store(flymem, write):
    for location in ("", write("notes.txt", "somebody else's file, long enough to be no empty database")):
        finished = flymem("mcp", location)
        assert (finished.code, finished.out) == (1, "")


def test_a_mistyped_embedder_leaves_no_store_bound_to_it(flymem, tmp_path):
    (tmp_path / "not a model").mkdir()
    assert flymem("remember", tmp_path / "a.db", "hi", "--embedder", tmp_path / "not a model").code == 1
    assert not (tmp_path / "a.db").exists()
    assert flymem("remember", tmp_path / "a.db", "hi", "--embedder", "all-MiniLM-L6-v2").code == 0
    assert flymem("stats", tmp_path / "a.db", "--json").json["embedder"] == "all-MiniLM-L6-v2"


def test_a_dump_cannot_replace_the_log_of_its_store(flymem, tmp_path):
    flymem("remember", tmp_path / "a.db", "hi")
    assert "would overwrite" in flymem("dump", tmp_path / "a.db", "--out", tmp_path / "a.db-wal").err


def test_blank_lines_and_layout_do_not_change_the_ids_of_questions(flymem, tmp_path):
    flymem("remember", tmp_path / "a.db", "I bake")
    for questions in ('"who?"\r\n\r\n"what?"\r\n', '["who?", {" Question ": "what?"}]'):
        lines = flymem("contexts", tmp_path / "a.db", "-", stdin=questions).out.splitlines()
        assert [json.loads(line)["qid"] for line in lines] == ["1", "2"]
