"""What a first run says, to a terminal and to a pipe."""

import io
import sys

import pytest

from flymem import hub, notices
from flymem.kernels.jit import kernel


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_a_download_and_compiling_are_announced_once_and_only_on_a_terminal(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(notices, "_said", {})
    monkeypatch.setattr(hub, "_outage", lambda url: None)
    for _ in range(2):
        hub.load_cached_first(lambda local_files_only: None, "nobody/no-such-model", "tokenizer.json")
        scope = {"__name__": "flymem.example"}
        exec("def double(n): return 2 * n", scope)  # With no file, it cannot come from the cache.
        assert kernel(scope["double"])(2) == 4
    said = [line.split()[1] for line in sys.stderr.getvalue().splitlines()]
    assert said == (["downloading", "compiling"] if stream is Terminal else [])
