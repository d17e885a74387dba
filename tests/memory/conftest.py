"""The tests in this folder are the contract of every store: they reach it only through `new_location`."""

import time

import pytest

from tests.memory.helpers import opened


@pytest.fixture
def location(new_location):
    return new_location()


@pytest.fixture
def memory(location):
    with opened(location) as memory:
        yield memory


@pytest.fixture
def other(memory, location):
    """A second connection to the store of `memory`, as another process would have."""
    with opened(location) as other:
        yield other


@pytest.fixture
def pass_time(monkeypatch):
    """Moves the clock that expiry goes by."""

    def forward(seconds):
        wall, steady = time.time_ns, time.monotonic
        monkeypatch.setattr(time, "time_ns", lambda: wall() + seconds * 10**9)
        monkeypatch.setattr(time, "monotonic", lambda: steady() + seconds)

    return forward
