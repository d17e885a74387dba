import os
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from benchmarks.postgres_server import (
    MISSING,
    MISSING_POOLER,
    find_pgbouncer,
    find_programs,
    throwaway_pooler,
    throwaway_server,
)
from tests.fuzzing import may_refuse  # noqa: F401

PUBLIC_DATA = Path(os.environ.get("FLYMEM_DATA", Path(__file__).parents[2] / "shared" / "data"))


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("FLYMEM_REQUIRE_PROGRAMS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which their licences keep out of this repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"no public data sets in {PUBLIC_DATA}; set FLYMEM_DATA to the folder that has them")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def minilm():
    from flymem import load_embedder

    return load_embedder("all-MiniLM-L6-v2")


@pytest.fixture(scope="session")
def postgres():
    """One server for each test process. It does not sync, which only a power cut could tell."""
    if find_programs() is None:
        skip_or_fail(MISSING)
    with throwaway_server(fsync="off") as server:
        yield server


@pytest.fixture
def start_pooler(postgres):
    """A function that starts PgBouncer in transaction mode, with any other settings, until the test ends."""
    if find_pgbouncer() is None:
        skip_or_fail(MISSING_POOLER)
    with ExitStack() as stack:
        yield lambda server=postgres, **settings: stack.enter_context(throwaway_pooler(server, **settings))


@pytest.fixture(scope="session")
def new_postgres_url(postgres):
    """A function that gives the URL of another empty store each time."""
    numbers = count()
    return lambda: f"{postgres.url}?schema=store_{next(numbers)}"


@pytest.fixture(params=["file", "postgres"])
def new_location(request, tmp_path):
    """A function that gives the location of another empty store each time, of each kind in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("new_postgres_url")
    numbers = count()
    return lambda: tmp_path / f"store-{next(numbers)}" / "agent.db"


@pytest.fixture
def small_segments(monkeypatch):
    """Has a handful of memories make up a segment, so that small tests cross their borders."""
    monkeypatch.setattr("flymem.index.segment.CHUNK_WEIGHT", 250)
    monkeypatch.setattr("flymem.index.segment.SEGMENT_BYTES", 12_000)
    monkeypatch.setattr("flymem.index.sealing.MOST_OUTDATED", 2)
    monkeypatch.setattr("flymem.index.sealing._TURN_SECONDS", 0)
