import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flymem import Memory
from flymem.errors import FlymemError
from flymem.importers import Import
from flymem.integrations.contexts import context_line, parse_questions
from flymem.integrations.langgraph import FlymemStore
from flymem.integrations.tools import TOOLS, MemoryTools
from tests.fuzzing import DATES, SCALARS, damaged, json_values, quick, spelled_from
from tests.importers.test_assistants import CHATGPT
from tests.integrations.conftest import word_counts

WHEN = "2024-05-08T13:56:00Z"
PARTS = [{"type": "text", "text": "hi"}]
MESSAGE = {"uuid": "1", "parent_message_uuid": "0", "sender": "human", "content": PARTS, "files": []}
RECORDS = {
    "chatgpt": CHATGPT,
    "claude": {"uuid": "c", "name": "n", "created_at": WHEN, "chat_messages": [MESSAGE]},
    "messages": {"id": "s", "messages": [{"role": "user", "content": PARTS, "name": "Ada"}]},
    "mem0": {"id": "a", "memory": "hi", "user_id": "u", "metadata": {}, "expiration_date": "2999-01-01"},
    "row": {"id": "a", "text": "hi", "speaker": "Ada", "at": WHEN, "expires": None, "metadata": {"a": 1}},
}
TEXT = spelled_from(
    *["text", "date", "id", "metadata", "a", "```", "# ", "- ", "---"], *',;\t"\n\n\r\0{[:', most=20
)


@pytest.fixture
def memory():
    with Memory(embedder=word_counts) as opened:
        opened.remember("I bake", id="1", metadata={"a": 1})
        yield opened


def import_twice(memory, path):
    """A fault is found by the first reading, before any embedding; and what passes is added only once."""
    try:
        checked = Import(path)
    except FlymemError:
        return
    with checked:
        checked.into(memory)
        assert checked.into(memory).added == 0


@pytest.mark.parametrize("shape", [*RECORDS, "dump"])
@quick
@given(data=st.data())
def test_a_damaged_record(memory, write, shape, data):
    if shape == "dump":
        memory.revise("1", "I teach")
    record = RECORDS.get(shape) or next(iter(memory.dump(["default"])))
    import_twice(memory.scope("imported"), write("a.jsonl", json.dumps(data.draw(damaged(record)))))


@quick
@given(
    content=TEXT | st.binary(max_size=20), suffix=st.sampled_from(["csv", "md", "txt", "json", "zip", "x"])
)
def test_any_file(memory, write, content, suffix):
    import_twice(memory, write(f"a.{suffix}", content))


@quick
@given(date=DATES, field=st.sampled_from(["at", "expires"]))
def test_any_time(memory, write, date, field):
    import_twice(memory, write("a.json", {"text": "hi", field: date}))


@quick
@given(line=damaged({"qid": "q", "question": "who bakes?", "now": WHEN}))
def test_a_damaged_question(memory, line):
    with suppress(FlymemError):
        (question,) = parse_questions(iter([(1, line)]), "questions")
        assert context_line(memory, question)["memories"]


@quick
@given(tool=st.sampled_from(list(TOOLS.values())), data=st.data())
def test_any_tool_call_gets_a_reply_that_can_be_sent(memory, tool, data):
    fields = {"text": "hi", "query": "hi", "id": "1", "ids": ["2"], "k": 3, "where": {"a": 1}}
    fields |= {"speaker": "Ada", "at": WHEN, "since": WHEN, "expires": "2999-01-01", "metadata": {"a": 1}}
    good = {name: fields[name] for name in tool.parameters["properties"] if name in fields}
    call = {"id": "1", "name": tool.name, "input": data.draw(damaged(good))}
    assert json.loads(MemoryTools(memory).answer_anthropic(call)["content"].encode())


@quick
@given(
    wanted=st.dictionaries(st.sampled_from(["a", "", 1]), json_values(["a", "$eq", "$gt", "$in", 1], SCALARS))
)
def test_any_langgraph_filter(memory, wanted):
    with suppress(FlymemError):
        assert len(FlymemStore(memory).search(("default",), filter=wanted)) <= 1
