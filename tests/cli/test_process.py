"""The command among signals, closed streams, odd paths and the shells of Windows."""

import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from flymem import Memory
from tests.integrations.conftest import word_counts

COMMAND = [sys.executable, "-m", "flymem"]
# Stops a dump at a known place: after its first line.
SLOW_DUMP = """
import select
from flymem import Memory
from flymem.cli.app import main

def dump(*_):
    yield {"text": "secret"}
    print("writing", flush=True)
    while not select.select([0], [], [], 0.05)[0]:
        pass

Memory.dump = dump
main()
"""


@pytest.fixture
def store(tmp_path):
    with Memory(tmp_path / "store" / "agent.db", embedder=word_counts) as memory:
        memory.remember("I like tea", id="tea")
        memory.scope("bob").remember("I like jam", id="jam")
    return tmp_path / "store" / "agent.db"


@pytest.fixture
def lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def in_shell(redirection, *arguments, **options):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *COMMAND, *arguments]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, env=environment, timeout=120, **options)


def slow_dump(store, out, *launcher):
    command = [*launcher, sys.executable, "-c", SLOW_DUMP, "dump", store, "--out", out]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_import_leaves_no_copy_of_standard_input(tmp_path, stop):
    command, environment = (
        [*COMMAND, "import", tmp_path / "a.db", "-"],
        os.environ | {"TMPDIR": str(tmp_path)},
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        process.stdin.write(b'{"text": "secret"}\n' * 100_000)  # More than a pipe holds, so it is being read.
        process.stdin.flush()
        process.send_signal(stop)
        assert process.wait() == -stop
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_draft_is_private_and_goes_when_the_dump_is_stopped(store, tmp_path, lax_umask, stop):
    with slow_dump(store, tmp_path / "out" / "dump.jsonl", "env", "--default-signal") as process:
        assert process.stdout.readline() == b"writing\n"
        modes = [draft.stat().st_mode & 0o777 for draft in (tmp_path / "out").iterdir()]
        process.send_signal(stop)
        assert process.wait() == -stop
    assert (modes, list((tmp_path / "out").iterdir())) == ([0o600], [])


def test_a_dump_under_nohup_outlives_its_terminal(store, tmp_path):
    with slow_dump(store, tmp_path / "dump.jsonl", "nohup") as process:
        assert process.stdout.readline() == b"writing\n"
        process.send_signal(signal.SIGHUP)
        process.communicate()
    assert (process.returncode, "secret" in (tmp_path / "dump.jsonl").read_text()) == (0, True)


def test_new_files_are_the_owners_alone_and_old_ones_keep_their_mode(flymem, tmp_path, lax_umask):
    store, old = tmp_path / "a.db", tmp_path / "old"
    flymem("remember", store, "I like tea")
    old.touch(mode=0o640)
    for command in (["dump", store], ["contexts", store, "-"]):
        for out, mode in ((tmp_path / command[0], 0o600), (old, 0o640)):
            assert flymem(*command, "--out", out, stdin='"tea?"').code == 0
            assert (out.stat().st_mode & 0o777, "I like tea" in out.read_text()) == (mode, True)


def test_a_backup_is_the_whole_store(flymem, store, tmp_path):
    copy = tmp_path / "copy.db"
    assert flymem("backup", store, copy, "--json").json == {"out": str(copy)}
    assert flymem("stats", copy, "--json").json["namespaces"] == {"bob": 1, "default": 1}
    assert flymem("dump", copy).out == flymem("dump", store).out
    assert (flymem("backup", store, "-").code, flymem("backup", store, store).code) == (2, 1)
    assert flymem("backup", tmp_path / "typo.db", tmp_path / "new.db").code == 1
    assert not list(tmp_path.glob("[tn]*.db"))


@pytest.fixture
def windows(monkeypatch, tmp_path):
    """typer takes this for Windows, where it stands in for the shell."""
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**{**vars(os), "name": "nt"}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("text", ["~/20 people came", "~", "It costs $HOME", "*"])
def test_on_windows_text_is_stored_as_typed(flymem, windows, write, text):
    write("other.txt", "")
    record = flymem("remember", "a.db", text, "--speaker", text, "--id", text, "-n", text, "--json").json
    assert [record[field] for field in ("text", "speaker", "id", "namespace")] == [text] * 4


def test_on_windows_files_are_still_expanded(flymem, windows, write, tmp_path, monkeypatch):
    for name in ("a.csv", "b.csv", "[a].csv"):
        write(f"in/{name}", f"text\n{name}\n")
    assert flymem("import", "~/a.db", "~/in/[a].csv", "--json").json["added"] == 1
    assert flymem("list", "a.db", "--json").json[0]["text"] == "[a].csv"
    assert flymem("import", "~/a.db", "in/*.csv", "--json").json["added"] == 2
    monkeypatch.setattr("flymem.cli.paths.sys", SimpleNamespace(platform="win32"))
    assert flymem("dump", "$HOME/a.db", "--out", "~/out.jsonl", "--json").json["lines"] == 3
    assert flymem("bench", "sample", "-m", "bm25", "--seeds", 1, "--out", "~/report").code == 0
    assert {"out.jsonl", "report"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(("path", "cause"), [("loop", "a loop"), ("loop/x", "a loop"), ("~nouser/x", "home")])
@pytest.mark.parametrize(
    "command",
    [
        "stats BAD",
        "import STORE BAD",
        "dump STORE --out BAD",
        "backup STORE BAD",
        "contexts STORE BAD --out x",
        "remember new.db hi --embedder BAD",
        "recall STORE hi --reranker BAD",
        "dream STORE --model hf:BAD",
        "export sample -m bm25 --out BAD",
        "bench locomo --data BAD",
        "agree BAD --dataset sample --model-a hf:a --model-b hf:b --out x",
    ],
)
def test_a_path_that_leads_nowhere_is_named(flymem, store, tmp_path, monkeypatch, command, path, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    finished = flymem(*(store if word == "STORE" else word.replace("BAD", path) for word in command.split()))
    assert (finished.code, path in finished.err, cause in finished.err) == (1, True, True)
    assert {path.name for path in tmp_path.iterdir()} == {"loop", "store"}


@pytest.mark.parametrize("command", ["remember -", "recall -", "forget -", "import -", "contexts -", "mcp"])
def test_closed_standard_input_is_named(store, command):
    name, *rest = command.split()
    done = in_shell("<&-", name, store, *rest)
    assert (done.returncode, done.stderr) == (1, "flymem: standard input is closed\n")


@pytest.mark.parametrize("command", ["dump", "list", "stats --json", "mcp"])
def test_closed_standard_output_is_named(store, command):
    done = in_shell(">&- </dev/null", *command.split(), store)
    assert (done.returncode, done.stderr) == (1, "flymem: standard output is closed\n")


def test_closed_standard_error_keeps_notes_out_of_the_results(store):
    assert json.loads(in_shell("2>&-", "list", store, "-n", "nobody", "--json").stdout) == []


HANDSHAKE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
REQUEST = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HANDSHAKE}) + "\n"


@pytest.mark.parametrize("command", ["dump", "list", "stats", "stats --json", "mcp"])
def test_output_that_cannot_be_written_ends_the_command_cleanly(store, command):
    reader, writer = os.pipe()
    os.close(reader)
    broken = in_shell("", *command.split(), store, stdout=writer, input=REQUEST)
    os.close(writer)
    assert (broken.returncode, broken.stderr) == (1, "")
    full = in_shell(">/dev/full", *command.split(), store, input=REQUEST)
    assert (full.returncode, full.stderr) == (1, "flymem: [Errno 28] No space left on device\n")


def test_endless_standard_input_is_refused(tmp_path):
    script = 'ulimit -v 2000000; yes | "$@"'
    command = ["sh", "-c", script, "sh", *COMMAND, "remember", tmp_path / "a.db", "-"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.startswith("flymem: standard input is longer")) == (1, True)
