"""Long-term memory for Google's ADK: a memory service, which its `preload_memory` and `load_memory` read.

pip install google-adk
python examples/google_adk_memory.py gemini-2.5-flash "I'm allergic to peanuts"
"""

import asyncio
import sys
from typing import Any

from google.adk import Agent, Runner
from google.adk.agents.callback_context import CallbackContext
from google.adk.memory.base_memory_service import BaseMemoryService, SearchMemoryResponse
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import InMemorySessionService, Session
from google.adk.tools import preload_memory
from google.genai.types import UserContent

from flymem import Memory


class FlymemService(BaseMemoryService):
    """Keeps each user of each app in the namespace `APP/USER`."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory

    async def add_session_to_memory(self, session: Session) -> None:
        own = self.memory.scope(f"{session.app_name}/{session.user_id}")
        new = (event for event in session.events if event.id not in own)  # Corrections to the others stay.
        await asyncio.to_thread(own.remember_many, new, session=session.id)

    async def search_memory(self, *, app_name: str, user_id: str, query: str) -> SearchMemoryResponse:
        text = (await self.memory.scope(f"{app_name}/{user_id}").acontext(query.strip() or None)).text
        return SearchMemoryResponse(memories=[MemoryEntry(content=UserContent(text))] if text else [])


async def remember(callback_context: CallbackContext) -> None:
    await callback_context.add_session_to_memory()


async def reply(memory: Memory, model: Any, message: str, user: str = "me") -> str:
    agent = Agent(name="assistant", model=model, tools=[preload_memory], after_agent_callback=remember)
    sessions, service = InMemorySessionService(), FlymemService(memory)
    runner = Runner(app_name="users", agent=agent, session_service=sessions, memory_service=service)
    session = await sessions.create_session(app_name="users", user_id=user)
    events = runner.run_async(user_id=user, session_id=session.id, new_message=UserContent(message))
    return [event.content.parts[-1].text async for event in events if event.content][-1]


if __name__ == "__main__":
    with Memory("agent.db") as memory:
        print(asyncio.run(reply(memory, *sys.argv[1:])))
