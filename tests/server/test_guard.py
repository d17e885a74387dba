"""Who gets in, and to what."""

import pytest

from flymem.errors import DataError, InputError
from flymem.integrations.server import Grant, Keys, read_tokens
from flymem.integrations.server.guard import MAX_REQUEST_BYTES
from tests.server.conftest import ADA, BOB, OWNER, bearer

VIEWS = ["/", "/pinned", "/sessions", "/namespaces", "/search", "/context", "/memory", "/text"]
ACTIONS = ["/correct", "/pin", "/forget"]
FORM = {"text": "overwritten", "pinned": "yes"}


def call(http, headers, tool="recall", path="/mcp", **arguments):
    body = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": tool, "arguments": arguments},
    }
    return http.post(path, json=body, headers={"Accept": "application/json, text/event-stream", **headers})


def everywhere(http, headers, namespace="users/ada"):
    """The replies of the tools and of every view and action, all asked about one memory."""
    asked = {"namespace": namespace, "id": "pin", "q": "code"}
    return [
        call(http, headers, path=f"/mcp?namespace={namespace}"),
        *(http.get(path, params=asked, headers=headers) for path in VIEWS + ACTIONS[::2]),
        *(http.post(path, params=asked, data=FORM, headers=headers) for path in ACTIONS),
    ]


@pytest.fixture
def secret(store):
    """Ada's memory, which no test that asks for it may change."""
    record = store.scope("users/ada").remember("my code is swordfish", id="pin", session="bank", pinned=False)
    yield record
    assert store.scope("users/ada").list() == [record]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        (bearer("a-wrong-token-of-the-right-length"), 401),
        (bearer(ADA[:-1]), 401),
        ({"Authorization": f"Basic {ADA}"}, 401),
        (bearer(BOB), 403),
        (bearer(ADA) | {"Origin": "https://other.example"}, 403),
        (bearer(ADA) | {"Origin": "http://127.0.0.1:1"}, 403),
        (bearer(ADA) | {"Origin": "null"}, 403),
        (bearer(ADA) | {"Host": "other.example"}, 421),
        (bearer(ADA) | {"Host": "localhost.other.example", "Origin": "http://localhost.other.example"}, 421),
    ],
)
def test_refused_everywhere(http, secret, headers, status):
    replies = everywhere(http, headers)
    assert {reply.status_code for reply in replies} == {status}
    assert not any("swordfish" in reply.text for reply in replies)


def test_another_users_token_finds_nothing_in_its_own_namespace(http, secret):
    replies = everywhere(http, bearer(BOB), "users/bob")
    assert not any("swordfish" in reply.text or "users/ada" in reply.text for reply in replies)
    assert (
        call(http, bearer(BOB), "forget", ids=["pin"]).json()["result"]["structuredContent"]["forgotten"] == 0
    )


def test_the_owner_picks_any_namespace_and_names_of_the_server_work(http, secret):
    assert "swordfish" not in call(http, bearer(OWNER)).text
    assert "swordfish" in call(http, bearer(OWNER), path="/mcp/?namespace=users/ada").text
    for host in ("localhost:9", "[::1]:9", "Memory.Example.org"):
        assert "swordfish" in call(http, bearer(ADA) | {"Host": host, "Origin": f"https://{host}"}).text


def test_a_further_namespace_is_read_only(http, store):
    record = store.scope("household").remember("the code is swordfish", id="pin")
    assert [reply.status_code for reply in everywhere(http, bearer(ADA), "household")] == [403] + [
        200
    ] * 8 + [403] * 5
    assert "swordfish" in call(http, bearer(ADA), query="code").text
    assert "swordfish" in http.get("/context", headers=bearer(ADA)).text
    assert store.scope("household").list() == [record]


@pytest.mark.parametrize("path", ["/mcp", "/correct?id=pin", "/sign-in"])
def test_an_oversized_request_is_refused_whether_or_not_it_says_its_length(http, url, secret, path):
    headers = {"Origin": url} | (bearer(ADA) if path != "/sign-in" else {})
    body = b"text=" + b"x" * MAX_REQUEST_BYTES
    for content in (body, iter([body[:9], body[9:]])):
        assert http.post(path, content=content, headers=headers).status_code == 413
    assert call(http, bearer(ADA)).status_code == 200


def test_a_cookie_is_not_the_token_and_works_only_from_the_page(http, url, secret):
    for headers in ({"Sec-Fetch-Site": "cross-site"}, {"Host": "memory.example.org"}):
        assert "set-cookie" not in http.get("/", params={"token": ADA}, headers=headers).headers
    reply = http.get("/", params={"token": ADA})
    assert reply.headers["location"] == "/" and ADA not in reply.headers["set-cookie"]
    assert "httponly" in reply.headers["set-cookie"].lower()
    assert "swordfish" in http.get("/").text
    assert call(http, {}).status_code == 401
    assert http.post("/forget?id=pin").status_code == 403
    assert http.post("/sign-out", headers={"Origin": url}).status_code == 303
    assert http.get("/").status_code == 401


@pytest.mark.parametrize(
    ("path", "status"),
    [
        *(
            (f"/?{asked}", 400)
            for asked in ("page=0", "page=x", "page=²", "day=May", "day=9999-12-31", "session=%00")
        ),
        ("/?page=999999999999", 200),
        ("/context?tokens=-1", 400),
        ("/memory", 400),
        ("/memory?id=absent", 404),
        ("/text?id=pin&version=7", 404),
        ("/absent", 404),
        ("/pin?id=pin", 405),
    ],
)
def test_a_bad_address_gets_a_page_that_says_so(http, secret, path, status):
    reply = http.get(path, headers=bearer(ADA))
    assert (reply.status_code, reply.headers["cache-control"]) == (status, "no-store")
    assert "<h1>" in reply.text


ENTRY = f'[[tokens]]\ntoken = "{ADA}"\nnamespace = "users/ada"\n'


def test_a_file_of_tokens(write):
    path = write("tokens.toml", f'\ufeff{ENTRY}also_read = "household"\n'.replace("\n", "\r\n"))
    assert read_tokens(path) == {ADA: Grant("users/ada", ("household",))}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "must hold"),
        (f"{ADA} users/ada", "not TOML"),
        (ENTRY.replace("namespace", "namspace"), "entry 1: it takes"),
        (ENTRY.replace("users/ada", ""), "cannot be empty"),
        (ENTRY.replace(ADA, "short"), "at least 16"),
        (ENTRY + ENTRY, "entry 2: an earlier entry"),
    ],
)
def test_a_bad_file_of_tokens_is_refused_without_showing_one(write, content, cause):
    with pytest.raises(DataError, match=cause) as failure:
        read_tokens(write("tokens.toml", content))
    assert ADA not in str(failure.value)


def test_an_empty_token_is_never_valid():
    with pytest.raises(InputError):
        Keys({"": Grant()})
