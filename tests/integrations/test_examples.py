import io

import pytest

from examples import chat_agent, langgraph_agent


@pytest.mark.parametrize("example", [chat_agent, langgraph_agent])
def test_an_agent_remembers_across_runs_and_keeps_users_apart(example, location, monkeypatch):
    def prompt_for(user, message):
        prompts = []
        monkeypatch.setattr("sys.stdin", io.StringIO(message + "\n"))
        example.chat(location, user, lambda prompt: prompts.append(prompt) or "Noted.")
        return prompts[0]

    prompt_for("ada", "I'm allergic to peanuts")
    assert "peanuts" in prompt_for("ada", "What should I avoid eating?")
    assert "peanuts" not in prompt_for("bo", "What should I avoid eating?")
