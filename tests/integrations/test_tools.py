import json
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import jsonschema
import pytest
from openai.lib._pydantic import _ensure_strict_json_schema
from openai.types.chat import ChatCompletionMessageFunctionToolCall
from openai.types.responses import FunctionTool, ResponseFunctionToolCall

from flymem import Memory
from flymem.integrations.tools import TOOLS, MemoryTools, anthropic_tools, gemini_tools, openai_tools
from flymem.integrations.tools.definitions import as_text


@pytest.fixture
def tools(memory):
    return MemoryTools(memory)


def within(schema):
    yield schema
    for inner in [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]:
        yield from within(inner)
    yield from within(schema["items"]) if "items" in schema else ()


def test_plain_schemas_are_the_same_in_every_style_and_keep_to_geminis_rules():
    schemas = [tool["input_schema"] for tool in anthropic_tools()]
    assert [tool["function"]["parameters"] for tool in openai_tools(strict=False)] == schemas
    assert [tool["parameters"] for tool in gemini_tools()[0]["function_declarations"]] == schemas
    known = {"type", "description", "properties", "required", "items", "minItems", "minimum", "maximum"}
    for schema in schemas:
        jsonschema.Draft202012Validator.check_schema(schema)
        assert "namespace" not in schema["properties"]
        for part in within(schema):
            assert set(part) <= known and isinstance(part["type"], str)
            assert part["type"] != "object" or part["properties"]
            assert part["type"] != "array" or part["items"]


def test_strict_schemas_keep_to_openais_rules_and_their_calls_work(tools):
    schemas = {tool["name"]: FunctionTool(**tool).parameters for tool in openai_tools("responses")}
    assert [tool["function"]["parameters"] for tool in openai_tools()] == list(schemas.values())
    for schema in schemas.values():
        assert _ensure_strict_json_schema(copy := deepcopy(schema), path=(), root=copy) == schema
        assert all(part["properties"] for part in within(schema) if part.get("type") == "object")
    for name, given in [
        ("remember", {"text": "tea", "metadata": '{"a": 1}'}),
        ("recall", {"where": '{"a": 1}'}),
    ]:
        arguments = dict.fromkeys(schemas[name]["required"]) | given
        jsonschema.validate(arguments, schemas[name])
        result = tools.call(name, arguments)
    assert result["memories"][0]["metadata"] == {"a": 1}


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
        ("remember", {}, "needs `text`"),
        ("recall", {"query": "x", "k": "many"}, "integer"),
        ("recall", {"query": "x", "k": "2.5"}, "integer"),
        ("recall", {"query": "x", "where": "topic=health"}, "JSON object"),
        ("recall", {"query": "x", "speeker": "Ada"}, "mean `speaker`"),
        ("recall", {"query": "x", "Since": "2026-01-01"}, "mean `since`"),
        ("recall", {"query": "x", "untill": "2026-01-01", "toolCallId": "1"}, "mean `until`"),
        ("recall", {"query": "x", "wehre": {"a": 1}}, "mean `where`"),
        ("recall", {"query": "x", "sessionId": "s"}, "mean `session`"),
        ("recall", {"query": "x", "metadata": {"a": 1}}, "mean `where`"),
        ("recall", {"query": "x", "start_date": "2026-01-01"}, "mean `since`"),
        ("recall", {"query": "x", "top_k": 3}, "mean `k`"),
        ("recall", {"qeury": "x"}, "mean `query`"),
        ("recall", {"text": "x"}, "no argument 'text'"),
        ("recall", {"since": "2026-02-01", "until": "2026-01-01"}, "after until"),
        ("remember", {"text": "x", "replace": ["1"]}, "mean `replaces`"),
        ("forget", {"id": "1"}, "mean `ids`"),
        ("forget", {"ids": ["1"], "dry_run": True}, "no argument 'dry_run'"),
        ("forget", {"ids": "['1']"}, "JSON array"),
        ("recall", {"query": "x", "k": 0}, "from 1 to 50"),
        ("recall", {"query": "x", "k": True}, "integer"),
        ("recall", {"query": "x", "namespace": "other"}, "no argument 'namespace'"),
        ("recall", {"query": "x", "since": "last week"}, "ISO 8601"),
        ("revise", {"id": "nope", "text": "x"}, "`recall` it"),
        ("forget", {"ids": []}, "not be empty"),
        ("forget", {"ids": [{}]}, "ids[0]"),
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

    part = tools.answer_gemini({"id": "c4", "name": "recall", "args": {"k": 1.0}})["function_response"]
    assert (part["id"], part["name"], len(part["response"]["memories"])) == ("c4", "recall", 1)


def test_metadata_counts_towards_the_length_of_a_reply(memory):
    memory.remember_many({"text": f"tea {n}", "metadata": {"page": "x" * 40_000}} for n in range(3))
    result = MemoryTools(memory).call("recall", {"query": "tea"})
    assert (result["omitted"], result["memories"][0]["cut"]) == (2, "Its metadata is left out.")


@pytest.mark.parametrize("filler", ["entry ", '"\x01 '])
def test_a_memory_longer_than_a_reply_is_cut_around_the_query_and_says_so(tools, memory, filler):
    text = f"{filler * 30_000} the kiln {filler * 30_000}"
    long = memory.remember(text, pinned=True)
    memory.remember("a short note")
    for arguments in ({}, {"query": f"kiln {filler}"}):
        result = tools.call("recall", arguments)
        assert len(as_text(result)) <= 40_000
        assert [f"{len(text):,}" in found.get("cut", "") for found in result["memories"]] == [True, False]
    assert "the kiln" in result["memories"][0]["text"]
    assert len(as_text(tools.call("revise", {"id": long.id, "text": text + "."}))) <= 40_000


def test_a_model_can_replace_pin_and_see_revisions(tools):
    old = tools.call("remember", {"text": "Nora lives in Ghent", "pinned": True, "replaces": []})["id"]
    new = tools.call("remember", {"text": "She is in Potro", "replaces": [old]})["id"]
    tools.call("revise", {"id": new, "text": "She is in Porto", "at": "2025-06-01"})
    first, second = tools.call("recall", {"query": "Nora lives in Ghent"})["memories"]
    assert (first["id"], first["at"][:4], first["pinned"], second["replaced_by"]) == (new, "2025", True, new)
    assert first["revised_at"] > first["at"] and "revised_at" not in second
    assert "boolean" in tools.call("remember", {"text": "x", "pinned": 1})["error"]


def texts(result):
    return [found["text"] for found in result["memories"]]


@pytest.mark.parametrize("encode", [lambda value: value, json.dumps, lambda v: json.dumps(json.dumps(v))])
def test_values_mean_the_same_when_a_client_sends_them_as_text(tools, memory, encode):
    old = memory.remember("I drink tea", id="17")
    fields = {"metadata": {"topic": "drink"}, "pinned": True, "replaces": [old.id]}
    id = tools.call("remember", {"text": "[1]", **{name: encode(v) for name, v in fields.items()}})["id"]
    new = memory.get(id)
    assert (new.text, new.metadata, new.pinned, memory.get("17").replaced_by) == (
        "[1]",
        {"topic": "drink"},
        True,
        id,
    )
    asked = {"query": "tea", "k": encode(1), "where": encode({"topic": "drink"}), "speaker": "null"}
    assert texts(tools.call("recall", encode(asked))) == ["[1]"]
    assert tools.call("forget", {"ids": encode([id, 17])})["forgotten"] == 2


def test_one_id_needs_no_list(tools, memory):
    memory.remember_many([{"id": "1e5", "text": "a"}, {"id": "17", "text": "b"}])
    assert [tools.call("forget", {"ids": id})["forgotten"] for id in ("1e5", 17)] == [1, 1]


def test_a_clients_own_arguments_change_nothing_and_strange_ones_are_named(tools, memory):
    memory.remember("The kiln is fired on Fridays")
    plain = tools.call("recall", {"query": "kiln"})
    n8n = {"toolCallId": "call_1", "sessionId": "f3a", "action": "sendMessage", "chatInput": "hi"}
    for added in (n8n, {"wait_for_previous": True}, {"task_progress": "- [x] look"}, {"_meta": {"a": 1}}):
        assert tools.call("recall", {"query": "kiln", **added}) == plain
    assert tools.call("recall", {"query": "kiln", "trace": "7"}) == plain | {"ignored": ["trace"]}


def test_filters_as_models_write_them(tools, memory):
    memory.remember("Invoices", metadata={"tags": ["billing", "process"]}, at="2026-03-31T15:00:00Z")
    memory.remember("Refunds", metadata={"tags": "refunds"}, at="2026-04-01")
    for tags in (
        "billing",
        ["billing"],
        ["billing", "process"],
        {"$in": ["x", "billing"]},
        {"$contains": "billing"},
    ):
        assert texts(tools.call("recall", {"query": "money", "where": {"tags": tags}})) == ["Invoices"]
    assert texts(tools.call("recall", {"where": {"tags": "refunds"}})) == ["Refunds"]
    assert texts(tools.call("recall", {"since": "2026-03-31", "until": "2026-03-31"})) == ["Invoices"]


def test_without_a_query_come_the_pinned_and_then_the_latest(tools, memory):
    memory.remember("allergy", pinned=True)
    memory.remember_many(["first", "second", {"text": "guess", "kind": "inference", "status": "disputed"}])
    result = tools.call("recall", {"k": 2})
    assert texts(result) == ["allergy", "guess", "second"]
    assert (result["memories"][1]["kind"], result["memories"][1]["status"]) == ("inference", "disputed")


def test_a_repeat_is_stored_once_even_in_parallel_and_can_add_a_pin(tools, memory):
    with ThreadPoolExecutor(8) as threads:
        results = list(
            threads.map(lambda n: tools.call("remember", {"text": "No meat", "session": f"s{n}"}), range(8))
        )
    assert (len(memory), sum(result["stored"] for result in results)) == (1, 1)
    assert (
        tools.call("remember", {"text": "No meat.", "pinned": True})["id"] == memory.list(pinned=True)[0].id
    )
    for other in ({"speaker": "Bo"}, {"at": "2020-01-01"}, {"metadata": {"a": 1}}):
        assert tools.call("remember", {"text": "No meat", **other})["stored"]


def test_remember_points_out_what_it_may_outdate_and_the_model_can_say_so():
    with Memory() as memory:
        tools = MemoryTools(memory)
        ghent, _ = memory.remember_many(["Nora lives in Ghent", "The build server runs Debian"])
        moved = {"text": "Nora has moved to Porto"}
        first = tools.call("remember", moved)
        assert [found["id"] for found in first["may_outdate"]] == [ghent.id]
        second = tools.call("remember", moved | {"replaces": [ghent.id]})
        assert second == {"id": first["id"], "stored": False, "may_outdate": []}
        assert (memory.get(ghent.id).replaced_by, len(memory)) == (first["id"], 3)
        back = tools.call("remember", {"text": "Nora lives in Ghent"})
        assert back["stored"] and [found["id"] for found in back["may_outdate"]] == [first["id"]]


def test_similar_facts_said_in_every_session_do_not_pile_up_and_one_can_change_back(tools, memory):
    for _ in range(2):
        yes, no = (
            tools.call("remember", {"text": f"Nora {does} drink green tea"}) for does in ("does", "does not")
        )
    assert (len(memory), [found["id"] for found in yes["may_outdate"]]) == (2, [no["id"]])
    again = tools.call("remember", {"text": "Nora does drink green tea", "replaces": [no["id"]]})
    assert again["stored"] and memory.get(no["id"]).replaced_by == again["id"]


def test_further_namespaces_are_read_and_never_changed(memory):
    memory.remember("the project uses tabs", id="style")
    memory.scope("personal").remember("I prefer spaces", id="style", pinned=True)
    memory.scope("secret").remember("tabs or spaces")
    tools = MemoryTools(memory, also_read=["personal"])
    for arguments in ({"query": "I prefer spaces"}, {}):
        theirs, ours = tools.call("recall", arguments)["memories"]
        assert (theirs["id"], theirs["namespace"], ours["id"]) == ("personal:style", "personal", "style")
    for name, arguments in [
        ("forget", {"ids": ["style", theirs["id"]]}),
        ("revise", {"id": theirs["id"], "text": "x"}),
        ("remember", {"text": "x", "replaces": [theirs["id"]]}),
    ]:
        assert "read-only" in tools.call(name, arguments)["error"]
    assert memory.stats().namespaces == {"default": 1, "personal": 1, "secret": 1}
