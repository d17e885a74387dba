"""Long-term memory for LlamaIndex: a memory block that puts what is relevant into the system message.

pip install llama-index-core llama-index-llms-openai
python examples/llama_index_memory.py gpt-5-mini "I'm allergic to peanuts"
"""

import asyncio
import sys
from typing import Any

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.memory import BaseMemoryBlock
from llama_index.core.memory import Memory as ChatMemory

from flymem import Memory


class FlymemBlock(BaseMemoryBlock[str]):
    memory: Memory
    name: str = "long_term_memory"
    # LlamaIndex hands a block only what overflows the chat, which in a short one is nothing. See `reply`.
    accept_short_term_memory: bool = False

    async def _aget(self, messages: list[ChatMessage] | None = None, **options: Any) -> str:
        asked = [m.content for m in messages or () if m.role == "user" and (m.content or "").strip()]
        return (await self.memory.acontext(asked[-1] if asked else None)).text

    async def _aput(self, messages: list[ChatMessage]) -> None:
        await asyncio.to_thread(self.memory.remember_many, messages)


async def reply(memory: Memory, model: LLM, message: str) -> str:
    block, asked = FlymemBlock(memory=memory), ChatMessage(message)
    result = await FunctionAgent(llm=model).run(asked, memory=ChatMemory.from_defaults(memory_blocks=[block]))
    await block.aput([asked, result.response])
    return str(result)


if __name__ == "__main__":
    from llama_index.llms.openai import OpenAI

    with Memory("agent.db", namespace="users/me") as memory:
        print(asyncio.run(reply(memory, OpenAI(sys.argv[1]), sys.argv[2])))
