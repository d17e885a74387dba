import json
import os
import subprocess
import sys
import threading

import pytest

from tests.agreement.conftest import read_or
from tests.llm.server import Server, error

KEY = "sk-secret-0123456789"
answer = read_or("blue")


@pytest.fixture
def start(data, write_contexts, tmp_path):
    def run(server, *options):
        contexts = write_contexts("half $x$ [bold]")
        models = [f"--model-{role}=openai:{role}@{server.url},key_env=MINE" for role in "ab"]
        arguments = [contexts, "--dataset=locomo", "--data", data, "--causal", contexts, *models, *options]
        return subprocess.Popen(
            [sys.executable, "-m", "flymem", "agree", *arguments, "--out", tmp_path / "out"],
            env=os.environ | {"MINE": KEY},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return run


def test_a_killed_run_resumes(start, tmp_path):
    stalled, release = threading.Event(), threading.Event()

    def respond(request):
        if request.body["model"] == "a" and sum(r.body["model"] == "a" for r in server.requests) == 11:
            stalled.set()
            release.wait(120)
        return answer(request.prompt)

    with Server(respond) as server:
        process = start(server, "--concurrency=1")
        assert stalled.wait(120)
        process.kill()
        process.communicate()
        release.set()
        process = start(server)
        output, _ = process.communicate()
    asked = [request.prompt for request in server.requests if request.body["model"] == "a"]
    assert process.returncode == 0
    assert len(asked) == len(set(asked)) + 1
    for expected in ("half $x$ [bold]", "12/24 = 50.0% [31.4, 68.6]", "temporal", "forced out", "Threshold"):
        assert expected in output
    assert (tmp_path / "out" / "report.png").read_bytes().startswith(b"\x89PNG")


def test_failures_are_reported_without_the_key(start, tmp_path):
    def respond(request):
        return error(429, f"slow down, {KEY}") if "box 1?" in request.prompt else answer(request.prompt)

    with Server(respond) as server:
        process = start(server, "--json")
        output, errors = process.communicate()
    assert process.returncode == 1
    assert "3 pairs of answers are left out" in errors
    assert "slow down" in errors
    report = json.loads(output)
    assert report == json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["files"][0]["overall"]["both_wrong"]["count"] == 11
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir())
    assert KEY.encode() not in written + (output + errors).encode()
