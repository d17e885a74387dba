import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flymem.errors import FlymemError
from flymem.llm import load_model
from flymem.llm.spec import parse_spec
from tests.fuzzing import damaged, quick, spelled_from
from tests.llm.server import Server, completion

SECRET = "sk-0123456789"
PIECES = [
    "m",
    "@",
    "http://",
    "127.0.0.1",
    "[",
    ":",
    "80",
    "99999",
    "/v1",
    "?",
    "\0",
    "é",
    " ",
    ",",
    "=",
    SECRET,
]
SPECS = spelled_from(*PIECES, ",max_tokens=", ",timeout=", ",key_env=")


@quick
@given(kind=st.sampled_from(["openai:", "openai:m@http://", "hf:", ""]), rest=SPECS)
def test_any_spec_is_parsed_or_refused_without_being_repeated(kind, rest):
    try:
        spec = parse_spec(kind + rest)
        spec.integer("max_tokens"), spec.number("timeout")
    except FlymemError as error:
        assert SECRET not in str(error)


@pytest.mark.parametrize("address", ["127.0.0.1/\x01", "127.0.0.1 1/v1", "127.0.0.999", "127.0.0.1/\ud83d"])
def test_an_address_that_the_client_cannot_use_is_refused(address):
    with pytest.raises(FlymemError, match="address"):
        load_model(f"openai:m@http://{address}")


def test_any_reply_is_text_or_an_error(may_refuse):
    replies = []
    with Server(lambda _: (200, replies.pop())) as server:
        model = load_model(f"openai:m@{server.url},retries=0")

        @quick
        @given(body=damaged(completion("hi")[1]).map(lambda body: json.dumps(body).encode()) | st.binary())
        def ask(body):
            replies.append(body)
            with may_refuse():
                assert model("hi").strip()

        ask()
