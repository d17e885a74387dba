import apsw
import numpy as np
import pytest

from flymem import Memory, load_embedder
from flymem.embedders import CachedEmbedder
from flymem.errors import InputError, MismatchError, ModelError
from tests.cli.conftest import flymem  # noqa: F401
from tests.integrations.conftest import word_counts
from tests.llm.server import Server, error

KEY = "sk-a-key-that-is-secret"


def embeddings(request, embed=word_counts):
    """Out of order, as the protocol allows."""
    rows = enumerate(embed(request.body["input"]).tolist())
    return 200, {"data": [{"index": n, "embedding": row} for n, row in rows][::-1]}


def unit(texts):
    return load_embedder(word_counts)(texts)


@pytest.fixture(autouse=True)
def no_ambient_endpoint(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "FLYMEM_EMBEDDER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with Server(embeddings) as running:
        running.spec = f"openai:nomic:v1@{running.url}"
        yield running


def test_texts_go_in_batches_and_come_back_in_order(server):
    texts = [f"note {n}" for n in range(150)]
    assert np.allclose(load_embedder(f"{server.spec},dimensions=64")(texts), unit(texts))
    assert [len(request.body["input"]) for request in server.requests] == [64, 64, 22]
    assert {(r.body["model"], r.body["dimensions"]) for r in server.requests} == {("nomic:v1", 64)}


def test_a_busy_server_is_tried_again(server):
    failures = [error(429), error(503)]
    server.respond = lambda request: failures.pop() if failures else embeddings(request)
    assert np.allclose(load_embedder(server.spec)(["tea"]), unit(["tea"]))


def test_what_is_too_large_for_the_server_is_halved(server):
    def respond(request):
        texts = request.body["input"]
        if len(texts) > 3:
            return error(413)
        if not all(texts) or max(map(len, texts)) > 500:
            return error(500, "input (602 tokens) is too large to process. increase the physical batch size")
        return embeddings(request)

    server.respond, long = respond, " ".join(map(str, range(9000)))
    found = load_embedder(f"{server.spec},retries=0")(["a", "b", long, "", "c"])
    assert np.allclose(found, unit(["a", "b", long[:500], ".", "c"]))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(401, f"{KEY} is wrong"), r"401.*\[key\] is wrong"),
        (error(404, "model not found"), "model not found"),
        (error(400, "too long"), "too long"),
        ((200, b"<html>"), "failed"),
        ((200, {"data": []}), "one embedding for each"),
        ((200, {"data": [{"embedding": [[1, 2]]}] * 2}), "one embedding for each"),
        ((200, {"data": [{"embedding": [1, 2]}, {"embedding": [1]}]}), "different lengths"),
        ((200, {"data": [{"embedding": [None, 1]}] * 2}), "cannot be used"),
    ],
)
def test_a_failure_names_its_cause_and_never_the_key(server, monkeypatch, reply, cause):
    monkeypatch.setenv("OWN_KEY", KEY)
    server.respond = lambda request: reply
    with pytest.raises(ModelError, match=cause) as failure:
        load_embedder(f"{server.spec},key_env=OWN_KEY")(["a", "b"])
    assert KEY not in f"{failure.value} {failure.value.__context__}"


@pytest.mark.parametrize("spec", ["openai:", "openai:m@localhost:1/v1", "openai:m,temperature=0", "openai:m"])
def test_a_bad_spec_or_a_missing_key_is_refused(spec):
    with pytest.raises(InputError):
        load_embedder(spec)(["a"])


def test_the_ambient_key_goes_only_to_the_ambient_address(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    load_embedder(server.spec)(["a"])
    load_embedder("openai:small")(["a"])
    assert [KEY in request.headers["authorization"] for request in server.requests] == [False, True]


def test_a_store_holds_no_address_and_decides_none(server, tmp_path, monkeypatch):
    path = tmp_path / "agent.db"
    with Memory(path, embedder=f"{server.spec},timeout=9") as memory:
        memory.remember("I like tea")
        assert memory.stats().embedder == "openai:nomic:v1"
    assert b"127.0.0.1" not in path.read_bytes()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.requests.clear()
    for stored in ("openai:nomic:v1", f" {server.spec},key_env=OPENAI_API_KEY"):
        database = apsw.Connection(str(path))
        database.execute("UPDATE profile SET embedder = ?", (stored,))
        database.close()
        with Memory(path) as memory:
            assert len(memory.list()) == 1
            for call in (lambda: memory.recall("tea"), lambda: memory.remember("x"), memory.reindex):
                with pytest.raises(ModelError, match=r"FLYMEM_EMBEDDER: +openai:nomic:v1@URL"):
                    call()
    assert server.requests == []


def test_another_model_behind_the_same_name_is_noticed(server, tmp_path):
    with Memory(tmp_path / "agent.db", embedder=server.spec) as memory:
        memory.remember("I like tea")
    server.respond = lambda request: embeddings(request, lambda texts: word_counts(texts)[:, ::-1])
    with pytest.raises(MismatchError, match="other vectors"):
        Memory(tmp_path / "agent.db", embedder=server.spec)


def test_the_cache_keeps_two_servers_apart(server, tmp_path, monkeypatch):
    monkeypatch.setenv("FLYMEM_CACHE", str(tmp_path))
    with Server(lambda request: embeddings(request, lambda texts: np.array([[3, 4]]))) as other:
        specs = server.spec, f"openai:nomic:v1@{other.url}"
        assert [CachedEmbedder(load_embedder(spec))(["a"]).shape[1] for spec in specs] == [64, 2]


def test_commands_take_the_endpoint_as_an_option_or_from_the_environment(
    server,
    flymem,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    store, named = tmp_path / "agent.db", ("--embedder", server.spec)
    id = flymem("remember", store, "I like tea", *named).out.strip()
    assert flymem("revise", store, id, "I like green tea", *named).code == 0
    assert flymem("recall", store, "tea", "--json", *named).json[0]["id"] == id
    assert "green" in flymem("context", store, "tea", *named).out
    assert "--embedder" in flymem("recall", store, "tea").err
    monkeypatch.setenv("FLYMEM_EMBEDDER", server.spec)
    assert flymem("recall", store, "tea", "--json").json[0]["id"] == id
    assert flymem("reindex", store, "--code", "compact-16", "--json").json["embedder"] == "openai:nomic:v1"
