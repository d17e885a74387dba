"""Long-term memory for PydanticAI: context before a run, the tools during it, and its messages kept after.

pip install "pydantic-ai-slim[openai]"
python examples/pydantic_ai_memory.py openai:gpt-5-mini "I'm allergic to peanuts"
"""

import asyncio
import sys
from typing import Any

from pydantic_ai import Agent, RunContext, Tool

from flymem import Memory
from flymem.integrations.tools import INSTRUCTIONS, MemoryTools, anthropic_tools


def call(context: RunContext[Memory], /, **arguments: Any) -> dict[str, Any]:
    return MemoryTools(context.deps).call(context.tool_name, arguments)


TOOLS = [
    Tool.from_schema(call, tool["name"], tool["description"], tool["input_schema"], takes_ctx=True)
    for tool in anthropic_tools()  # Plain JSON Schema, which suits any model.
]


async def reply(memory: Memory, model: Any, message: str) -> str:
    agent = Agent(model, deps_type=Memory, instructions=INSTRUCTIONS, tools=TOOLS)
    result = await agent.run(message, deps=memory, instructions=(await memory.acontext(message)).text)
    await asyncio.to_thread(memory.remember_many, result.new_messages())
    return result.output


if __name__ == "__main__":
    with Memory("agent.db", namespace="users/me") as memory:
        print(asyncio.run(reply(memory, *sys.argv[1:])))
