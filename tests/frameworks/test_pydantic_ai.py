import asyncio
from datetime import UTC, datetime

from pydantic_ai import messages as m
from pydantic_ai.models.function import FunctionModel

from examples.pydantic_ai_memory import reply
from tests.frameworks.conftest import said


def run(memory, message, *parts):
    """The reply of a model that says these parts in turn, and the last request that it got."""
    script, requests = iter(parts), []

    def respond(messages, info):
        requests.append(messages[-1])
        return m.ModelResponse([next(script)])

    return asyncio.run(reply(memory, FunctionModel(respond), message)), requests[-1]


def test_what_one_run_hears_the_next_is_told(memory):
    assert run(memory, "I'm allergic to peanuts", m.TextPart("Noted."))[0] == "Noted."
    assert said(memory.list()) == [("user", "I'm allergic to peanuts"), ("assistant", "Noted.")]
    assert "peanuts" in run(memory, "What should I avoid eating?", m.TextPart("Satay"))[1].instructions
    other = memory.scope("users/bo")
    assert "peanuts" not in run(other, "What should I avoid eating?", m.TextPart("Nothing"))[1].instructions


def test_the_tools_work_and_their_results_are_not_remembered(memory):
    calls = m.ToolCallPart("remember", {"text": "Ada swims"}), m.ToolCallPart("recall", '{"query": "sport"}')
    _, request = run(memory, "Hi", *calls, m.TextPart("Done"))
    assert request.parts[0].content["memories"][0]["text"] == "Ada swims"
    assert [record.text for record in memory.list()] == ["Ada swims", "Hi", "Done"]
    _, request = run(memory, "Hi", m.ToolCallPart("recall", {"speeker": "Ada"}), m.TextPart("Done"))
    assert "speeker" in request.parts[0].content["error"]


def test_remember_many_takes_messages_and_their_saved_form(memory):
    when, picture = datetime(2026, 5, 8, 12, tzinfo=UTC), m.BinaryContent(b"x", media_type="image/png")
    prompt = m.UserPromptPart(["Look", picture, m.TextContent("my cat")])
    messages = [
        m.ModelRequest([m.SystemPromptPart("Be kind"), prompt], timestamp=when),
        m.ModelResponse([m.ThinkingPart("Hm"), m.TextPart("Sweet"), m.ToolCallPart("t")], timestamp=when),
        m.ModelRequest([m.ToolReturnPart("t", "a result")]),
    ]
    for items in (messages, m.ModelMessagesTypeAdapter.dump_python(messages, mode="json")):
        records = memory.remember_many(items)
        assert said(records) == [("user", "Look\nmy cat"), ("assistant", "Sweet")]
        assert [record.at for record in records] == [when, when]
