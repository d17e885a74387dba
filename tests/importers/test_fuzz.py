"""Damaged input is refused with a clear error or imported whole, and sound input is not refused."""

import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flymem.errors import FlymemError
from flymem.importers import Import
from tests.fuzzing import DATES, damaged, quick, spelled_from
from tests.importers.conftest import SAMPLES
from tests.importers.test_assistants import CHATGPT

WHEN = "2024-05-08T13:56:00Z"
PARTS = [{"type": "text", "text": "hi"}]
MESSAGE = {"uuid": "1", "parent_message_uuid": "0", "sender": "human", "content": PARTS, "files": []}


def records_in(pattern):
    path = next(SAMPLES.glob(pattern))
    content = path.read_text("utf-8")
    return list(map(json.loads, content.splitlines())) if path.suffix == ".jsonl" else json.loads(content)


RECORDS = {
    "chatgpt": CHATGPT,
    "claude": {"uuid": "c", "name": "n", "created_at": WHEN, "chat_messages": [MESSAGE]},
    "messages": {"id": "s", "messages": [{"role": "user", "content": PARTS, "name": "Ada"}]},
    "row": {"id": "a", "text": "hi", "speaker": "Ada", "at": WHEN, "expires": None, "metadata": {"a": 1}},
    "dump": {"namespace": "n", "id": "a", "text": "hi", "created_at": WHEN, "history": [{"text": "ho"}]},
    "chatgpt's memories": records_in("chatgpt/*.json"),
    "claude's memories": records_in("claude/memories.json"),
    "claude-code": records_in("claude-code/*/*.jsonl"),
    "codex": records_in("codex/**/*.jsonl"),
    "telegram": records_in("telegram/*.json"),
    "slack": records_in("slack/general/*.json"),
    **{name: records_in(f"{name}.json*") for name in ("mem0", "mcp-memory", "chroma")},
}
TEXT = spelled_from(
    *["text", "date", "id", "metadata", "a", "1", "```", "# ", "- ", "---", "%%", "|", "tags: "],
    *["14/03/2025, 09:00 - ", "N: ", *',;\t"\n\n\r\0{[:'],
    most=20,
)


def import_twice(memory, path):
    """How many memories the file holds, or None if it was refused, which must be before any embedding."""
    try:
        checked = Import(path)
    except FlymemError as error:
        assert path.name in str(error) or "Nothing was imported" in str(error)
        return None
    with checked:
        checked.into(memory)
        assert checked.into(memory).added == 0
        return checked.total


@pytest.mark.parametrize("shape", RECORDS)
def test_a_damaged_record(store, write, shape):
    totals = []

    @quick
    @given(record=damaged(RECORDS[shape]))
    def attempt(record):
        totals.append(import_twice(store.scope(str(len(totals))), write("a.json", json.dumps(record))))

    attempt()
    assert import_twice(store, write("a.json", RECORDS[shape]))
    assert sum(map(bool, totals)) >= len(totals) / 10, "damage to a field that is not needed does no harm"


@pytest.mark.parametrize("suffix", ["csv", "md", "txt", "json", "zip", "x"])
@quick
@given(content=TEXT | st.binary(max_size=20))
def test_any_file(store, write, suffix, content):
    total = import_twice(store, write(f"a.{suffix}", content))
    if suffix == "md" and isinstance(content, str) and "\0" not in content:
        assert import_twice(store, write("b.md", f"hi\n\n{content}")), "any text is Markdown"
    if suffix == "txt" and isinstance(content, str) and content.strip() and not set(content) & set("\0\t/"):
        assert total


@quick
@given(written=DATES, moment=st.datetimes(datetime(1971, 1, 1), datetime(2999, 1, 1)))
def test_any_time(store, write, written, moment):
    for field in ("at", "expires"):
        import_twice(store, write("a.json", {"text": "hi", field: written}))
    memory = store.scope(str(moment))
    assert import_twice(memory, write("a.json", {"text": "hi", "at": f"{moment:%d %b %Y %H:%M:%S.%f}"})) == 1
    assert memory.list()[0].at.replace(tzinfo=None) == moment
