"""Messages as `remember_many` reads them. `tests/frameworks` has those of the frameworks that CI lacks."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage
from openai.types.chat import ChatCompletionMessage

from flymem.errors import InputError
from flymem.memory import check_memory
from tests.fuzzing import json_values, quick


def said(records):
    return [(record.speaker, record.text) for record in records]


def test_langchain_messages_are_stored_once_without_prompts_or_results(memory):
    messages = [
        SystemMessage("Be kind"),
        HumanMessage("Hi", name="Ada", id="1"),
        AIMessage("", tool_calls=[{"name": "recall", "args": {}, "id": "c"}]),
        ToolMessage("a result", tool_call_id="c", name="recall"),
        AIMessage([{"type": "reasoning", "reasoning": "Hm"}, {"type": "text", "text": "Hello"}], id="2"),
        AIMessageChunk("Bye", id="3"),
    ]
    memory.remember_many(messages)
    memory.remember_many(message.model_dump() for message in messages)
    assert said(memory.list()) == [("Ada", "Hi"), ("assistant", "Hello"), ("assistant", "Bye")]


def test_the_forms_of_the_chat_apis(memory):
    reply = {"type": "message", "role": "assistant", "id": "__fake_id__", "status": "completed"}
    memory.remember_many(
        [
            ChatCompletionMessage(role="assistant", content="one"),
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]},
            {"type": "function_call", "name": "recall", "arguments": "{}"},
            {"type": "function_call_output", "output": "a result"},
            reply | {"content": [{"type": "output_text", "text": "two"}]},
            reply | {"content": [{"type": "output_text", "text": "three"}]},
            {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "four"}]},
            {"role": "system", "content": "five"},
        ]
    )
    assert [record.text for record in memory.list()] == ["one", "two", "three", "four", "five"]


def test_a_session_is_for_the_items_that_name_none(memory):
    records = memory.remember_many(["a", HumanMessage("b"), {"text": "c", "session": "own"}], session="s")
    assert [record.session for record in records] == ["s", "s", "own"]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (SimpleNamespace(content="hi"), "not SimpleNamespace"),
        (SimpleNamespace(role="user", content=3), "content"),
        (SimpleNamespace(role="user", content="hi", timestamp=1e30), "timestamp"),
        ({"type": "phone_call", "content": "hi"}, "no field 'type'"),
        ({"author": "Ada", "content": "hi"}, "no field 'author'"),
    ],
)
def test_what_is_no_message_is_refused_and_not_dropped(memory, item, message):
    with pytest.raises(InputError, match=message):
        memory.remember_many(["fine", item])
    assert len(memory) == 0


KEYS = [
    "role",
    "type",
    "kind",
    "author",
    "invocation_id",
    "content",
    "parts",
    "timestamp",
    "name",
    "raw_item",
]
WORDS = st.sampled_from(["user", "request", "human", [{"part_kind": "text", "content": [1, "a"]}]])


@quick
@given(fields=st.dictionaries(st.sampled_from(KEYS), WORDS | json_values()))
def test_any_message_is_read_or_refused(may_refuse, fields):
    for item in (fields, SimpleNamespace(**fields)):
        with may_refuse():
            assert check_memory(item) is None
