import threading
from contextlib import contextmanager

import httpx2
import pytest
import uvicorn

from flymem import Memory
from flymem.integrations.server import Grant, Keys, listen, make_app, url_of
from tests.integrations.conftest import location, word_counts, write  # noqa: F401

OWNER, ADA, BOB = (f"the-secret-token-of-{name}" for name in ("owner", "ada", "bob"))
GRANTS = {OWNER: Grant(), ADA: Grant("users/ada", ("household",)), BOB: Grant("users/bob")}


@contextmanager
def serving(memory, grants=GRANTS, hosts=()):
    """The real server in a thread, on a free port. Gives its address."""
    with listen("127.0.0.1", 0) as listener:
        app = make_app(memory.scope("default"), Keys(grants), hosts)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            thread.join()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def store(tmp_path):
    with Memory(tmp_path / "agent.db", embedder=word_counts) as memory:
        yield memory


@pytest.fixture
def url(store):
    with serving(store, hosts=["memory.example.org"]) as address:
        yield address


@pytest.fixture
def http(url):
    with httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:
        yield client
