import asyncio

from google.adk.events import Event
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions import Session
from google.genai.types import ModelContent, Part, UserContent

from examples.google_adk_memory import FlymemService, reply
from tests.frameworks.conftest import said


class Scripted(BaseLlm):
    model: str = "scripted"
    prompt: str = ""

    async def generate_content_async(self, llm_request, stream=False):
        self.prompt = f"{llm_request.config.system_instruction} {llm_request.contents}"
        yield LlmResponse(content=ModelContent("Noted."))


def prompt_for(memory, user, message):
    model = Scripted()
    assert asyncio.run(reply(memory, model, message, user)) == "Noted."
    return model.prompt


def test_what_one_session_hears_the_next_is_told(memory):
    prompt_for(memory, "me", "I'm allergic to peanuts")
    assert said(memory.list()) == [("user", "I'm allergic to peanuts"), ("assistant", "Noted.")]
    assert "peanuts" in prompt_for(memory, "me", "What should I avoid eating?")
    assert "peanuts" not in prompt_for(memory, "bo", "What should I avoid eating?")


def test_adding_a_session_again_stores_only_what_is_new(memory):
    session = Session(id="s", app_name="users", user_id="me")
    for text in ("I bake", "I swim"):
        session.events.append(Event(author="user", content=UserContent(text)))
        asyncio.run(FlymemService(memory).add_session_to_memory(session))
        if text == "I bake":
            memory.revise(session.events[0].id, "I brew")
    assert [record.text for record in memory.list(session="s")] == ["I brew", "I swim"]


def test_remember_many_takes_events_contents_and_their_saved_form(memory):
    answer = ModelContent([Part(text="Hm", thought=True), Part(text="Sweet")])
    result = UserContent(Part.from_function_response(name="t", response={"text": "a result"}))
    events = [
        Event(author="user", content=UserContent("My cat"), timestamp=1_778_000_000),
        Event(author="tool_call", content=ModelContent("Swe"), partial=True),
        Event(author="final_output", content=answer),
        Event(author="final_output", content=result),
        Event(author="final_output"),
    ]
    for items in (events, [event.model_dump(mode="json") for event in events]):
        records = memory.remember_many(items)
        assert said(records) == [("user", "My cat"), ("final_output", "Sweet")]
        assert (records[0].id, records[0].at.timestamp()) == (events[0].id, 1_778_000_000)
    assert said(memory.remember_many([answer, result])) == [("assistant", "Sweet")]
