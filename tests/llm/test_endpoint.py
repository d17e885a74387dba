import threading
import traceback

import pytest

from flymem.errors import InputError, ModelError
from flymem.llm import load_model
from tests.llm.server import Server, completion, error

KEY = "sk-first-0123456789"


def test_sends_the_prompt_and_returns_the_reply():
    with Server(lambda request: f"<think>hm</think>\n {request.prompt.upper()} ") as server:
        assert load_model(f"openai:@cf/llama3.2:3b@{server.url}/,max_tokens=9")("héllo") == "HÉLLO"
    assert server.requests[0].body == {
        "model": "@cf/llama3.2:3b",
        "messages": [{"role": "user", "content": "héllo"}],
        "temperature": 0,
        "max_tokens": 9,
    }


def test_temperature_can_be_left_to_the_server():
    with Server(lambda _: "ok") as server:
        load_model(f"openai:m@{server.url},temperature=default")("hi")
    assert "temperature" not in server.requests[0].body


def test_rate_limits_and_server_errors_are_retried():
    replies = iter([error(429), error(503), "at last"])
    with Server(lambda _: next(replies)) as server:
        assert load_model(f"openai:m@{server.url}")("hi") == "at last"


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [
        (error(429), "RateLimitError", 2),
        (error(500), "InternalServerError", 2),
        (error(400, "too long"), "too long", 1),
        (completion(""), "empty reply", 1),
        (completion(None), "empty reply", 1),
        (completion("<think>never done"), "empty reply", 1),
        (completion("The answ", "length"), "cut its reply short", 1),
        (completion("", "content_filter"), "content_filter", 1),
        ((200, {"choices": []}), "chat completion", 1),
        ((200, {"error": "busy"}), "chat completion", 1),
        ((200, b"<html>"), "failed|chat completion", 1),
    ],
)
def test_every_failure_is_a_model_error(reply, message, requests):
    with Server(lambda _: reply) as server, pytest.raises(ModelError, match=message):
        load_model(f"openai:m@{server.url},retries=1")("hi")
    assert len(server.requests) == requests


def test_a_server_that_hangs_times_out():
    release = threading.Event()
    with Server(lambda _: release.wait(30) and "late") as server:
        with pytest.raises(ModelError, match="Timeout"):
            load_model(f"openai:m@{server.url},timeout=0.05,retries=0")("hi")
        release.set()


def test_each_key_goes_only_to_its_own_endpoint(monkeypatch):
    with Server(lambda _: "ok") as default, Server(lambda _: "ok") as keyed, Server(lambda _: "ok") as bare:
        monkeypatch.setenv("OPENAI_BASE_URL", default.url)
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, "ambient-value")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: ambient-value\nauthorization: ambient-value")
        monkeypatch.setenv("MINE", KEY)
        for spec in ("openai:m", f"openai:m@{keyed.url},key_env=MINE", f"openai:m@{bare.url}"):
            load_model(spec)("hi")
    seen = [str(server.requests) for server in (default, keyed, bare)]
    assert ["ambient-value" in text for text in seen] == [True, False, False]
    assert [KEY in text for text in seen] == [False, True, False]


def test_a_key_does_not_follow_a_redirect_to_another_server(monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    with Server(lambda _: "ok") as other, Server(lambda _: (307, other.url)) as server:
        assert load_model(f"openai:m@{server.url},key_env=MINE")("hi") == "ok"
    assert KEY not in str(other.requests)


def test_a_key_that_the_server_echoes_reaches_no_output(monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    replies = iter([f"you sent {KEY}", error(401, f"bad key {KEY}")])
    with Server(lambda _: next(replies)) as server:
        model = load_model(f"openai:m@{server.url},key_env=MINE")
        assert model("hi") == "you sent [key]"
        with pytest.raises(ModelError, match="bad key") as caught:
            model("hi")
    assert KEY not in "".join(traceback.format_exception(caught.value)) + repr(model)


def test_identity_follows_what_shapes_replies_and_nothing_else(monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    with Server(str) as one, Server(str) as other:
        base = f"openai:m@{one.url}"
        changed = [base, f"openai:n@{one.url}", f"openai:m@{other.url}", f"{base},temperature=1"]
        assert len({load_model(spec).identity for spec in changed}) == len(changed)
        assert load_model(f"{base},key_env=MINE,retries=9").identity == load_model(base).identity


@pytest.mark.parametrize(
    "spec",
    [
        KEY,
        "hf:",
        "hf:name@http://127.0.0.1/v1",
        "openai:m@localhost:11434/v1",
        "openai:m@http://",
        f"openai:m@http://user:{KEY}@127.0.0.1/v1",
        f"openai:m@http://127.0.0.1/v1?key={KEY}",
        f"openai:m@http://127.0.0.1/v1,key={KEY}",
        f"openai:m@http://127.0.0.1/v1,key_env={KEY}",
        "openai:m@http://127.0.0.1/v1,max_tokens=0",
        "openai:m@http://127.0.0.1/v1,timeout=soon",
        None,
    ],
)
def test_a_bad_spec_is_refused_without_being_repeated(spec):
    with pytest.raises(InputError) as caught:
        load_model(spec)
    assert KEY not in str(caught.value)


def test_key_env_beats_an_authorization_among_the_custom_headers(monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Bearer ambient\nX-Team: blue")
    monkeypatch.setenv("MINE", KEY)
    with Server(lambda _: "ok") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        load_model("openai:m,key_env=MINE")("hi")
    headers = server.requests[0].headers
    assert (headers["authorization"], headers["x-team"]) == (f"Bearer {KEY}", "blue")
