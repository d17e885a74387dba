import asyncio

from llama_index.core.base.llms.types import ImageBlock, TextBlock, ThinkingBlock
from llama_index.core.llms import ChatMessage
from llama_index.core.llms.mock import MockFunctionCallingLLM

from examples.llama_index_memory import reply
from tests.frameworks.conftest import said


def prompt_for(memory, message):
    prompts = []

    def respond(messages, **options):
        prompts.append("\n".join(map(str, messages)))
        return ChatMessage("Noted.", role="assistant")

    assert asyncio.run(reply(memory, MockFunctionCallingLLM(response_generator=respond), message)) == "Noted."
    return prompts[-1]


def test_what_one_chat_hears_the_next_is_told(memory):
    prompt_for(memory, "I'm allergic to peanuts")
    assert said(memory.list()) == [("user", "I'm allergic to peanuts"), ("assistant", "Noted.")]
    assert "peanuts" in prompt_for(memory, "What should I avoid eating?")
    assert "peanuts" not in prompt_for(memory.scope("users/bo"), "What should I avoid eating?")


def test_a_memory_is_not_read_as_a_template(memory):
    memory.remember("My template says {{ 6 * 7 }} & {name}")
    assert "{{ 6 * 7 }} & {name}" in prompt_for(memory, "What does my template say?")


def test_remember_many_takes_messages_and_their_saved_form(memory):
    spoken = [
        ChatMessage(blocks=[TextBlock(text="Look"), ImageBlock(image=b"x"), TextBlock(text="my cat")]),
        ChatMessage(role="assistant", blocks=[ThinkingBlock(content="Hm"), TextBlock(text="Sweet")]),
    ]
    unspoken = [ChatMessage("Be kind", role="system"), ChatMessage("a result", role="tool")]
    for items in (spoken + unspoken, [message.model_dump() for message in spoken]):
        assert said(memory.remember_many(items)) == [("user", "Look\nmy cat"), ("assistant", "Sweet")]
