import asyncio
import json
import re

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langmem import create_manage_memory_tool, create_memory_store_manager, create_search_memory_tool
from pydantic import BaseModel

from flymem.integrations.langgraph import FlymemStore

ME = ("users", "me")
MOVED = {"messages": [{"role": "user", "content": "I moved from Ghent to Porto, and gave up smoking"}]}


class Scripted(BaseChatModel):
    """Makes the tool calls that `script` gives for a function from a memory's text to langmem's id for it."""

    script: object
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind()

    def _generate(self, messages, stop=None, run_manager=None, **options):
        prompt = "\n".join(str(message.content) for message in messages)

        def id_of(text):
            return re.findall(r"\b[0-9a-f]{32}\b", prompt[: prompt.index(text)])[-1]

        calls = [{"name": n, "args": args, "id": str(i)} for i, (n, args) in enumerate(self.script(id_of))]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def rewrite(id, text, path="/content"):
    patch = {"op": "replace", "path": path, "value": text}
    return "PatchDoc", {"json_doc_id": id, "planned_edits": "", "patches": [patch]}


@pytest.fixture
def store(memory):
    memory.remember("I live in Ghent", id="home", pinned=True)
    memory.remember("I smoke", id="habit")
    memory.remember("I keep bees", id="bees", speaker="Ada", metadata={"kind": "hobby"})
    return FlymemStore(memory)


@pytest.mark.parametrize("run", [lambda m: m.invoke(MOVED), lambda m: asyncio.run(m.ainvoke(MOVED))])
def test_the_manager_adds_updates_and_deletes_among_plain_memories(store, memory, run):
    def script(id_of):
        yield rewrite(id_of("I live in Ghent"), "I live in Porto")
        yield "RemoveDoc", {"json_doc_id": id_of("I smoke")}
        yield "Memory", {"content": "I gave up smoking"}

    bees = memory.get("bees")
    manager = create_memory_store_manager(
        Scripted(script=script), namespace=ME, store=store, enable_deletes=True
    )
    run(manager)
    assert [record.text for record in memory.list()] == [
        "I live in Porto",
        "I keep bees",
        "I gave up smoking",
    ]
    assert [version.text for version in memory.history("home")] == ["I live in Ghent", "I live in Porto"]
    assert memory.get("home").pinned and memory.get("bees") == bees
    assert manager.search(query="where do I live?")[0].value.content == "I live in Porto"
    memory.revise("home", "I live in Braga")
    assert manager.get("home").value.content == "I live in Braga"


def test_a_manager_with_its_own_schema_leaves_plain_memories_alone(store, memory):
    class Move(BaseModel):
        to: str

    model = Scripted(script=lambda id_of: [("Move", {"to": "Porto"}), rewrite(id_of("I smoke"), "I smoked")])
    create_memory_store_manager(model, schemas=[Move], namespace=ME, store=store).invoke(MOVED)
    assert [item.value["kind"] for item in store.search(ME, filter={"content.to": "Porto"})] == ["Move"]
    assert (len(memory), memory.get("habit").text) == (4, "I smoke")


def test_the_tools_and_the_manager_share_a_namespace_with_plain_memories(store, memory):
    manage, search = create_manage_memory_tool(ME, store=store), create_search_memory_tool(ME, store=store)
    id = manage.invoke({"content": "I like tea"}).split()[-1]
    manage.invoke({"action": "update", "id": id, "content": "I like coffee"})
    assert memory.recall("favourite drink")[0].text == "I like coffee"
    found = json.loads(search.invoke({"query": "where do I live?"}))
    assert (len(found), found[0]["value"]["text"]) == (4, "I live in Ghent")
    assert all(0 <= item["score"] <= 1 for item in found)

    before = memory.list()
    model = Scripted(script=lambda id_of: [("Memory", {"content": "I moved"})])
    create_memory_store_manager(model, namespace=ME, store=store).invoke(MOVED)
    assert memory.list()[:-1] == before
    manage.invoke({"action": "delete", "id": id})
    assert id not in memory


def test_the_tool_cannot_name_a_memory_whose_id_is_no_uuid(store, memory):
    with pytest.raises(ValueError, match="UUID"):
        create_manage_memory_tool(ME, store=store).invoke({"action": "delete", "id": "habit"})
    assert "habit" in memory
