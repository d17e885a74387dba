"""`flymem hook`, given the input that Claude Code documents."""

import json
import re
import shlex
from pathlib import Path

import pytest

from flymem import Memory
from flymem.integrations.hooks import CONTEXT_EVENTS, IMPORT_EVENTS

BOOKKEEPING = {"type": "file-history-snapshot", "messageId": "u1", "snapshot": {}}


def said(n, role, text):
    common = {"uuid": f"u{n}", "parentUuid": None, "sessionId": "s1", "timestamp": f"2026-03-14T09:0{n}:00Z"}
    return {"type": role, "message": {"role": role, "content": text}, **common}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "agent.db"


@pytest.fixture
def hook(flymem, store, tmp_path):
    """Runs one event. With `lines`, the transcript holds those."""
    transcript = tmp_path / "s1.jsonl"

    def run(name, *options, lines=None, **fields):
        if lines is not None:
            transcript.write_text("".join(json.dumps(line) + "\n" for line in lines))
        common = {"session_id": "s1", "transcript_path": str(transcript), "cwd": "/src/app"}
        return flymem(
            "hook", store, *options, stdin=json.dumps({"hook_event_name": name, **common, **fields})
        )

    return run


def context_of(done):
    return done.json["hookSpecificOutput"]["additionalContext"]


def test_a_growing_transcript_is_kept_once_and_the_next_session_is_told(hook, store):
    first = [BOOKKEEPING, said(1, "user", "Why is the export slow?")]
    whole = [*first, said(2, "assistant", "The export opens a database connection for each row.")]
    for name, lines in [("PreCompact", first), ("Stop", whole), ("SessionEnd", whole), ("SessionEnd", whole)]:
        assert hook(name, "-n", "app", lines=lines, reason="other") == (0, "", "")
    with Memory(store, namespace="app") as memory:
        assert [record.speaker for record in memory.list()] == ["user", "assistant"]
        memory.scope("personal").remember("Answer in Dutch", pinned=True)
    started = hook("SessionStart", "-n", "app", "--also-read", "personal", source="startup")
    assert started.json["hookSpecificOutput"]["hookEventName"] == "SessionStart"
    assert "Dutch" in context_of(started) and "each row" in context_of(started)
    assert "each row" in context_of(
        hook("UserPromptSubmit", "-n", "app", prompt="Speed up the export \ud83d")
    )
    assert hook("UserPromptSubmit", "-n", "app", prompt="Who painted the Mona Lisa?") == (0, "", "")


def test_with_nothing_said_or_stored_it_is_silent_and_makes_no_store(hook, store):
    for name in CONTEXT_EVENTS + IMPORT_EVENTS:
        assert hook(name, prompt="hello") == (0, "", "")
    for lines in ([], [BOOKKEEPING, said(1, "user", "<command-name>/clear</command-name>")]):
        assert hook("SessionEnd", lines=lines) == (0, "", "")
    assert not store.exists()


def test_the_context_is_never_longer_than_claude_code_passes_on(hook, store):
    with Memory(store) as memory:
        memory.remember_many(f"note {n} " + "long word here " * 200 for n in range(6))
    assert 5000 < len(context_of(hook("SessionStart", "--max-tokens", "99999"))) <= 10_000
    assert "note" in context_of(hook("UserPromptSubmit", prompt="long word here " * 10_000))


def test_no_failure_exits_with_the_2_that_would_discard_the_prompt(hook, flymem, store):
    failures = {
        "No such option": hook("UserPromptSubmit", "--nmespace", "app", prompt="hi"),
        "needs `prompt`": hook("UserPromptSubmit"),
        "flymem answers": hook("PreToolUse"),
        "takes JSON": flymem("hook", store, stdin="hello"),
    }
    for cause, done in failures.items():
        assert (done.code, done.out, cause in done.err) == (1, "", True)


def test_the_documented_settings_run(hook):
    page = (Path(__file__).parents[2] / "docs" / "agents.md").read_text("utf-8")
    settings = json.loads(re.search(r'```json\n(\{\s*"hooks".*?)```', page, re.DOTALL)[1])
    assert list(settings["hooks"]) == ["SessionStart", "UserPromptSubmit", "SessionEnd"]
    for name, [group] in reversed(settings["hooks"].items()):
        _, command, _, *options = shlex.split(group["hooks"][0]["command"])
        done = hook(
            name,
            *options,
            lines=[said(1, "user", "The kiln fires on Fridays")],
            prompt="When is the kiln on?",
        )
        assert (command, done.code, "kiln" in done.out) == ("hook", 0, name != "SessionEnd")
