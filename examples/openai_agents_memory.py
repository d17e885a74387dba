"""Long-term memory for the OpenAI Agents SDK: a Session that remembers, and the tools.

pip install openai-agents
python examples/openai_agents_memory.py gpt-5-mini "I'm allergic to peanuts"
"""

import asyncio
import json
import sys
import uuid
from typing import Any

from agents import Agent, FunctionTool, Runner, SQLiteSession, TResponseInputItem

from flymem import Memory
from flymem.integrations.tools import INSTRUCTIONS, MemoryTools, openai_tools


class RememberingSession(SQLiteSession):
    """The SDK keeps the running conversation, and flymem what was said in it. They need separate files."""

    def __init__(self, memory: Memory, session_id: str, db_path: str = ":memory:") -> None:
        super().__init__(session_id, db_path)
        self.memory = memory

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await super().add_items(items)
        await asyncio.to_thread(self.memory.remember_many, items, session=self.session_id)


def memory_tools(memory: Memory) -> list[FunctionTool]:
    async def call(context: Any, arguments: str) -> str:
        result = await asyncio.to_thread(MemoryTools(memory).call, context.tool_name, arguments)
        return json.dumps(result, ensure_ascii=False)

    return [
        FunctionTool(t["name"], t["description"], t["parameters"], call) for t in openai_tools("responses")
    ]


async def reply(memory: Memory, model: Any, message: str) -> str:
    agent = Agent("assistant", instructions=INSTRUCTIONS, model=model, tools=memory_tools(memory))
    result = await Runner.run(agent, message, session=RememberingSession(memory, uuid.uuid4().hex))
    return result.final_output


if __name__ == "__main__":
    with Memory("agent.db", namespace="users/me") as memory:
        print(asyncio.run(reply(memory, *sys.argv[1:])))
