import asyncio
import json

from agents import Agent, Runner
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseReasoningItem

from examples.openai_agents_memory import RememberingSession, memory_tools, reply
from tests.frameworks.conftest import said


def answer(text):
    return [assistant_message(text, item_id=FAKE_RESPONSES_ID)]


def call(name, **arguments):
    return [function_call(name, arguments, call_id=name)]


def last_result(model):
    return json.loads(model.last_call.input[-1]["output"])


def test_what_one_session_hears_the_next_recalls(memory):
    assert (
        asyncio.run(reply(memory, ScriptedModel([answer("Noted.")]), "I'm allergic to peanuts")) == "Noted."
    )
    model = ScriptedModel([call("recall", query="food to avoid", k=None), answer("Skip the satay.")])
    asyncio.run(reply(memory, model, "Plan my week"))
    assert last_result(model)["memories"][0]["text"] == "I'm allergic to peanuts"
    assert said(memory.list()) == [
        ("user", "I'm allergic to peanuts"), ("assistant", "Noted."),
        ("user", "Plan my week"), ("assistant", "Skip the satay."),
    ]  # fmt: skip
    assert [session.count for session in memory.sessions()] == [2, 2]


def test_a_session_replays_its_turns_and_remembers_each_once(memory):
    model = ScriptedModel([call("recall"), answer("Hello"), answer("Goodbye")])
    agent, session = Agent("a", model=model, tools=memory_tools(memory)), RememberingSession(memory, "s")

    async def talk():
        await Runner.run(agent, "Hi", session=session)
        async for _ in Runner.run_streamed(agent, "Bye", session=session).stream_events():
            pass
        await session.clear_session()

    asyncio.run(talk())
    replayed = [item.get("role") or item["type"] for item in model.last_call.input]
    assert replayed == ["user", "function_call", "function_call_output", "assistant", "user"]
    assert [record.text for record in memory.list(session="s")] == ["Hi", "Hello", "Bye", "Goodbye"]


def test_the_tools_change_memories_and_explain_a_bad_call(memory):
    memory.remember("I bake", id="job")
    memory.remember("I smoke", id="habit")
    steps = [call("remember", text="I swim"), call("revise", id="job", text="I brew")]
    model = ScriptedModel(
        [*steps, call("forget", ids=["habit"]), call("recall", speeker="Ada"), answer("Ok")]
    )
    Runner.run_sync(Agent("a", model=model, tools=memory_tools(memory)), "Tidy up")
    assert [record.text for record in memory.list()] == ["I brew", "I swim"]
    assert "speeker" in last_result(model)["error"]


def test_remember_many_takes_a_run_in_each_form(memory):
    thought = ResponseReasoningItem(
        id="r", type="reasoning", summary=[{"type": "summary_text", "text": "Hm"}]
    )
    model = ScriptedModel([[thought, *call("recall")], answer("Hello")])
    result = Runner.run_sync(Agent("a", model=model, tools=memory_tools(memory)), "Hi")
    assert said(memory.remember_many(result.to_input_list())) == [("user", "Hi"), ("assistant", "Hello")]
    completion = [ChatCompletionMessage(role="assistant", content="Hello")]
    for items in (result.new_items, [item.raw_item for item in result.new_items], completion):
        assert said(memory.remember_many(items)) == [("assistant", "Hello")]
