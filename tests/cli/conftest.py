import io
import json
from typing import NamedTuple

import pytest

from flymem.cli.app import main
from tests.integrations.conftest import location, write  # noqa: F401


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def flymem(monkeypatch, capsys):
    """Runs the real command in this process, where the model and kernels load only once."""

    def run(*arguments, stdin=""):
        monkeypatch.setattr("sys.argv", ["flymem", *map(str, arguments)])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run
