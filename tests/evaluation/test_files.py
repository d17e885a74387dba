import gzip
import json
import os
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flymem import files, json_stream
from flymem.cli.output import print_table
from flymem.errors import DataError, InputError, LimitError

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(values=st.lists(st.dictionaries(st.text(), JSON, max_size=2), max_size=4))
def test_values_survive_both_formats(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("json") / "file"
    assert files.write_jsonl(path, values) == len(values)
    assert [value for _, value in files.read_records(path)] == values
    path.write_text(json.dumps(values))
    assert [value for _, value in files.read_records(path)] == values


def test_a_lone_surrogate_survives(tmp_path):
    files.write_jsonl(tmp_path / "f", ["half \ud83d"])
    assert list(files.read_records(tmp_path / "f")) == [(1, "half \ud83d")]


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.write_whole(path) as file:
        file.write("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_keeps_permissions_and_links(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    files.write_jsonl(link, [1])
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("1\n", 0o600)


def test_a_pipe_is_written_to_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=files.write_jsonl, args=(pipe, [1]), daemon=True).start()
    assert pipe.read_text() == "1\n"
    assert pipe.is_fifo()


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        files.write_jsonl(tmp_path, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_as_windows_saves_them(tmp_path, pack, encoding):
    path = tmp_path / "file"
    path.write_bytes(pack('{"a": "é"}\r\n\r\n2'.encode(encoding)))
    assert list(files.read_records(path)) == [(1, {"a": "é"}), (3, 2)]
    path.write_bytes(pack('[\r\n"é"]\r\n'.encode(encoding)))
    assert list(files.read_records(path)) == [(2, "é")]


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"1\n{oops\n", DataError, "line 2: not valid JSON"),
        ('"café"\n'.encode("cp1252"), DataError, "not UTF-8"),
        (b"[" * 100_000, LimitError, "nested"),
        (b'[1,\n{"a": 2}', DataError, "line 2.*cut short"),
        (gzip.compress(b"[1]" * 99)[:-9], DataError, "gzip"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, error, message):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(error, match=f"bad.*{message}"):
        list(files.read_records(tmp_path / "bad"))


def test_an_overlong_record_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_CHARS", 1000)
    (tmp_path / "f").write_text(json.dumps("x" * 2**20))
    with pytest.raises(LimitError, match="line 1: a record is longer"):
        list(files.read_records(tmp_path / "f"))


def test_a_written_line_holds_nothing_that_a_terminal_obeys():
    text = "é\x1b\x9b2J\x85\u2028\u202e"
    line = files.json_line(text).decode()
    assert line[:-1].isprintable()
    assert "é" in line
    assert json.loads(line) == text


def test_a_cell_cannot_start_a_row_or_reverse_one(capsys):
    print_table(["speaker"], [["Ada\nBo\u202e"]])
    assert r"Ada\nBo\u202e" in capsys.readouterr().out


def test_a_table_shows_text_as_text_and_cuts_nothing(capsys):
    print_table(["[b]"], [["[red]\x1b[2J :smile:"], ["x" * 300]])
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("[b]", r"[red]\x1b[2J :smile:", "x" * 300))
