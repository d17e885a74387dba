import io
import re
import runpy
from pathlib import Path

import pytest

from examples import chat_agent, langgraph_agent, town
from tests.ranking.helpers import chores
from tests.upkeep.scripted import WEST, judge

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs an example as a script, with a function in place of its model, and returns what it prints."""

    def script(name, model=None, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("flymem.llm.load_model", lambda spec, **options: model)
        monkeypatch.setattr("sys.argv", [name, "--model", "scripted", *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return script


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


def test_the_chat_agent_follows_a_move_and_never_drops_an_allergy(location, monkeypatch, capsys):
    said = ["/pin I'm allergic to peanuts", "I live in Ghent", *chores(30), "/update Ghent: I moved to Porto"]
    prompts = []
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join([*said, "Where do I live?", "Paint the fence?"])))
    chat_agent.chat(location, "ada", lambda prompt: prompts.append(prompt) or "Noted.")
    assert "That replaces 'I live in Ghent'." in capsys.readouterr().out
    assert re.search(r'replaced [\d-]+\] ada: "I live in Ghent".*moved to Porto', prompts[-2], re.DOTALL)
    assert "peanuts" in prompts[-1]


def test_the_quickstart_replaces_forgets_and_keeps_users_apart(run):
    out = run("quickstart.py")
    assert "now:    I work at the library now" in out and "before: I work at the bakery" in out
    assert "Forgot 1 memory; 5 are left." in out and "Bob's namespace finds: []" in out


def test_the_wrong_note_is_corrected(run):
    out = run("wrong_note.py", lambda prompt: judge(prompt.replace("It is west", "The inn is west")))
    before, after = out.split("After the dream:")
    assert "revised: 'The inn is east" in before and WEST in after


def test_news_spreads_through_the_town(run):
    def gossip(prompt):
        return town.NEWS if town.NEWS in prompt else "Nothing much"

    assert "2 of 25 have heard of the party" in run("town.py", gossip, "--steps", "1", "--talks", "1")


def test_the_archive_keeps_a_new_idea_once(run):
    out = run("idea_archive.py", lambda prompt: "Teach octopuses to bake sourdough bread", "--rounds", "2")
    assert [line.split()[0] for line in out.splitlines()] == ["kept", "dropped"]
