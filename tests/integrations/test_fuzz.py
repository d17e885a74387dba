import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flymem import Memory
from flymem.integrations.contexts import context_line, parse_questions
from flymem.integrations.langgraph import FlymemStore
from flymem.integrations.tools import TOOLS, MemoryTools
from tests.fuzzing import SCALARS, damaged, json_values, quick
from tests.integrations.conftest import word_counts

WHEN = "2024-05-08T13:56:00Z"


@pytest.fixture
def memory():
    with Memory(embedder=word_counts) as opened:
        opened.remember("I bake", id="1", metadata={"a": 1})
        yield opened


@quick
@given(line=damaged({"qid": "q", "question": "who bakes?", "now": WHEN}))
def test_a_damaged_question(may_refuse, memory, line):
    with may_refuse():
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
def test_any_langgraph_filter(may_refuse, memory, wanted):
    with may_refuse():
        assert len(FlymemStore(memory).search(("default",), filter=wanted)) <= 1
