import json

import jsonschema
import pytest
from openai.types.chat import ChatCompletionMessageFunctionToolCall
from openai.types.responses import FunctionTool, ResponseFunctionToolCall

from flymem.integrations.tools import TOOLS, MemoryTools, anthropic_tools, openai_tools


@pytest.fixture
def tools(memory):
    return MemoryTools(memory)


def test_every_style_shows_the_same_valid_schemas():
    schemas = [tool["input_schema"] for tool in anthropic_tools()]
    assert [tool["function"]["parameters"] for tool in openai_tools()] == schemas
    assert [FunctionTool(**tool).parameters for tool in openai_tools("responses")] == schemas
    for schema in schemas:
        jsonschema.Draft202012Validator.check_schema(schema)
        assert "namespace" not in schema["properties"]


def test_results_fit_their_schemas_through_a_memorys_life(tools, memory):
    def call(name, **arguments):
        result = tools.call(name, arguments)
        jsonschema.validate(result, TOOLS[name].result)
        return result

    id = call("remember", text="I work at the bakery", speaker="Ada", at=None, metadata={"topic": "work"})[
        "id"
    ]
    call("revise", id=id, text="I work at the library")
    (found,) = call("recall", query="work", k=3.0, session="", where={"topic": "work"})["memories"]
    assert (found["id"], found["text"], found["speaker"]) == (id, "I work at the library", "Ada")
    assert call("forget", ids=[id, "nope"]) == {"forgotten": 1, "not_found": ["nope"]}
    assert len(memory) == 0


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("search", {}, "the tools are remember"),
        ("recall", '{"query": ', "not valid JSON"),
        ("recall", "[]", "one JSON object"),
        ("recall", {}, "needs `query`"),
        ("recall", {"query": "x", "k": 0}, "from 1 to 50"),
        ("recall", {"query": "x", "k": True}, "integer"),
        ("recall", {"query": "x", "namespace": "other"}, "no argument 'namespace'"),
        ("recall", {"query": "x", "since": "last week"}, "ISO 8601"),
        ("revise", {"id": "nope", "text": "x"}, "`recall` it"),
        ("forget", {"ids": []}, "not be empty"),
        ("forget", {"ids": [1]}, "ids[0]"),
        ("forget", {"where": {"topic": "health"}}, "it takes ids"),
    ],
)
def test_a_bad_call_says_how_to_mend_it(tools, name, arguments, advice):
    assert advice in tools.call(name, arguments)["error"]


def test_other_namespaces_are_out_of_reach(tools, memory):
    secret = memory.scope("other").remember("the code is 4417")
    assert tools.call("recall", {"query": "code"})["memories"] == []
    assert tools.call("forget", {"ids": [secret.id]})["forgotten"] == 0
    assert "error" in tools.call("revise", {"id": secret.id, "text": "x"})


def test_long_memories_come_whole_and_the_reply_stays_short(tools, memory):
    memory.remember_many([f"log {n} " + "entry " * 6_000 for n in range(3)])
    result = tools.call("recall", {"query": "log"})
    assert ([len(found["text"]) > 36_000 for found in result["memories"]], result["omitted"]) == ([True], 2)


def test_replies_have_each_apis_shape(tools):
    function = {"name": "remember", "arguments": '{"text": "I like tea"}'}
    chat = tools.answer_openai(
        ChatCompletionMessageFunctionToolCall(id="c1", type="function", function=function)
    )
    assert (chat["role"], chat["tool_call_id"]) == ("tool", "c1")

    call = ResponseFunctionToolCall(
        type="function_call", call_id="c2", name="recall", arguments='{"query":"tea"}'
    )
    response = tools.answer_openai(call)
    assert (response["type"], response["call_id"]) == ("function_call_output", "c2")
    assert json.loads(response["output"])["memories"][0]["id"] == json.loads(chat["content"])["id"]

    block = tools.answer_anthropic({"type": "tool_use", "id": "c3", "name": "forget", "input": {}})
    assert (block["type"], block["tool_use_id"], block["is_error"]) == ("tool_result", "c3", True)


def test_metadata_counts_towards_the_length_of_a_reply(memory):
    memory.remember_many({"text": f"tea {n}", "metadata": {"page": "x" * 40_000}} for n in range(3))
    assert MemoryTools(memory).call("recall", {"query": "tea"})["omitted"] == 2


def test_a_model_can_replace_pin_and_see_revisions(tools):
    old = tools.call("remember", {"text": "Nora lives in Ghent", "pinned": True, "replaces": []})["id"]
    new = tools.call("remember", {"text": "She is in Potro", "replaces": [old]})["id"]
    tools.call("revise", {"id": new, "text": "She is in Porto", "at": "2025-06-01"})
    first, second = tools.call("recall", {"query": "Nora lives in Ghent"})["memories"]
    assert (first["id"], first["at"][:4], first["pinned"], second["replaced_by"]) == (new, "2025", True, new)
    assert first["revised_at"] > first["at"] and "revised_at" not in second
    assert "boolean" in tools.call("remember", {"text": "x", "pinned": 1})["error"]
