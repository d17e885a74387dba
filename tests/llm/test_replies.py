"""Replies as reasoning models and less usual servers send them."""

import pytest

from flymem.errors import ModelError
from flymem.llm import load_model
from tests.llm.server import Server, completion, error

THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "No"}]}


def reply_to(response, options=""):
    with Server(lambda _: response) as server:
        return load_model(f"openai:m@{server.url}{options}")("hi")


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ("No, wait...\n</think>\n\nYes", "Yes"),
        ("Write <think> and </think>", "Write <think> and </think>"),
        ([THINKING, {"type": "reasoning", "text": "No"}, {"type": "text", "text": "Y"}, "es"], "Yes"),
    ],
)
def test_only_the_answer_is_returned(content, answer):
    assert reply_to(completion(content)) == answer


@pytest.mark.parametrize("ending", ["abort", "error", "model_length"])
def test_a_reply_that_broke_off_is_a_failure(ending):
    with pytest.raises(ModelError, match=f"cut its reply short .{ending}"):
        reply_to(completion("Ye", ending), ",max_tokens=9")


@pytest.mark.parametrize("content", [None, "", "<think>Let me", "Let me see.</think>\n", [THINKING]])
def test_a_limit_that_reasoning_used_up_is_named(content):
    with pytest.raises(ModelError, match="used up max_tokens=9"):
        reply_to(completion(content, "length"), ",max_tokens=9")


def test_an_answer_may_stop_at_the_limit_that_was_asked_for():
    assert reply_to(completion("Yes, since", "length"), ",max_tokens=2") == "Yes, since"


def test_a_server_that_refuses_max_tokens_gets_its_newer_name():
    refusal = error(
        400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    )
    with Server(lambda request: refusal if "max_tokens" in request.body else "ok") as server:
        model = load_model(f"openai:m@{server.url},max_tokens=9")
        assert [model("hi"), model("hi")] == ["ok", "ok"]
    assert [request.body.get("max_completion_tokens") for request in server.requests] == [None, 9, 9]
