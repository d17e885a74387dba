import io
import json
import zipfile
from datetime import UTC, datetime

import pytest

from flymem.errors import DataError, LimitError
from flymem.importers import import_files


def node(parent, role, parts, *, time=None, kind="text", **fields):
    content = {"content_type": kind, "parts": parts}
    message = {"author": {"role": role}, "create_time": time, "content": content, **fields}
    return {"parent": parent, "message": message}


IMAGE = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-1"}
SPOKEN = {"content_type": "audio_transcription", "text": "Book it for Friday"}
CITED = 'Try \ue200entity\ue202["city","Porto","Portugal"]\ue201.\ue200cite\ue202turn0search1\ue201'
CHATGPT = {
    "conversation_id": "trip",
    "title": "A trip",
    "create_time": 1_700_000_000.5,
    "current_node": "last",
    "mapping": {
        "last": node("kept", "user", [SPOKEN], time=1_700_000_300, kind="multimodal_text"),
        "root": {"parent": None, "message": None},
        "system": node("root", "system", [""]),
        "hidden": node(
            "system", "user", ["profile"], metadata={"is_visually_hidden_from_conversation": True}
        ),
        "ask": node("hidden", "user", [IMAGE, "Where to go? \ud83d"], kind="multimodal_text"),
        "thought": node("ask", "assistant", None, kind="thoughts"),
        "call": node("thought", "assistant", ["search('beaches')"], recipient="web"),
        "result": node("call", "tool", ["beaches found"]),
        "kept": node("result", "assistant", [CITED], time=1_700_000_200),
        "regenerated": node("ask", "assistant", ["Try Oslo."], time=1_700_000_250),
    },
}


def said(memory):
    return [(record.speaker, record.text) for record in memory.list()]


def test_chatgpt_gives_what_the_user_saw(memory, write):
    report = import_files(memory, write("conversations.json", [CHATGPT]))
    assert said(memory) == [
        ("user", "Where to go? \ufffd"),
        ("assistant", "Try Porto."),
        ("user", "Book it for Friday"),
    ]
    assert [record.at.timestamp() for record in memory.list()] == [
        1_700_000_000.5,
        1_700_000_200,
        1_700_000_300,
    ]
    assert {(record.session, record.metadata["title"]) for record in memory.list()} == {("trip", "A trip")}
    assert report.skipped == {
        "messages on abandoned branches": 1,
        "system messages": 1,
        "hidden messages": 1,
        "parts that are not text": 1,
        "reasoning and other messages that are not shown as text": 1,
        "tool messages": 2,
    }


def test_a_cycle_of_parents_is_an_error(memory, write):
    looped = {"id": "x", "mapping": {"a": node("b", "user", ["a"]), "b": node("a", "user", ["b"])}}
    with pytest.raises(DataError, match="own ancestor"):
        import_files(memory, write("conversations.json", [looped]))


def test_claude_leaves_out_thinking_tools_and_retries(memory, write):
    parts = [
        {"type": "thinking", "thinking": "hmm"},
        {"type": "tool_use"},
        {"type": "text", "text": "Use soy."},
    ]
    messages = [
        {"uuid": "1", "parent_message_uuid": "0", "sender": "human", "text": "No milk?", "files": [{}]},
        {"uuid": "2", "parent_message_uuid": "1", "sender": "assistant", "text": "First try."},
        {"uuid": "3", "parent_message_uuid": "1", "sender": "assistant", "text": "hmm Use", "content": parts},
    ]
    export = [{"uuid": "c", "name": "", "created_at": "2024-03-01T10:00:00+01:00", "chat_messages": messages}]
    report = import_files(memory, write("conversations.json", export))
    assert said(memory) == [("user", "No milk?"), ("assistant", "Use soy.")]
    assert memory.list()[0].at.isoformat() == "2024-03-01T10:00:00+01:00"
    assert report.skipped == {
        "messages on abandoned branches": 1,
        "attachments": 1,
        "parts that are not text": 2,
    }


def test_a_later_export_adds_only_the_new_messages(memory, write):
    import_files(memory, write("old.json", [CHATGPT]))
    mapping = CHATGPT["mapping"] | {"more": node("last", "assistant", ["Booked."])}
    newer = CHATGPT | {"title": "Renamed", "current_node": "more", "mapping": mapping}
    report = import_files(memory, write("new.json", [newer]))
    assert (report.added, report.already_present) == (1, 3)


def test_a_zip_gives_its_conversations_and_not_its_account_files(memory, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/conversations-000.json", json.dumps([CHATGPT]))
        archive.writestr("data/conversations-001.json", json.dumps([CHATGPT | {"conversation_id": "other"}]))
        archive.writestr("data/user.json", '{"email": "ada@example.com"}')
        archive.writestr("__MACOSX/data/conversations.json", b"\0\5")
        archive.extractall(tmp_path / "unpacked")
    assert import_files(memory, tmp_path / "export.zip").added == 6
    assert import_files(memory, tmp_path / "unpacked").already_present == 6


def test_broken_and_explosive_zips_are_refused(memory, tmp_path, write):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("conversations.json", b" " * 2**25)
    with pytest.raises(LimitError, match="times its size"):
        import_files(memory, tmp_path / "bomb.zip")
    with pytest.raises(DataError, match="download it again"):
        import_files(memory, write("cut.zip", (tmp_path / "bomb.zip").read_bytes()[:500]))


def test_openai_messages_are_one_session_a_line(memory, write):
    picture = [{"type": "text", "text": "hi"}, {"type": "image_url", "image_url": {"url": "data:"}}]
    chats = [
        [{"role": "system", "content": "Be kind"}, {"role": "user", "content": picture, "name": "Ada"}],
        [{"role": "user", "content": "hi"}, {"role": "assistant", "content": None, "tool_calls": [{}]}],
    ]
    report = import_files(memory, write("chats.jsonl", "\n".join(json.dumps({"messages": m}) for m in chats)))
    assert said(memory) == [("Ada", "hi"), ("user", "hi")]
    assert len({record.session for record in memory.list()}) == 2
    assert [record.at for record in memory.list()] == [None, None]
    assert report.skipped == {"system messages": 1, "parts that are not text": 1, "messages with no text": 1}


def test_mem0_keeps_actor_run_owner_and_expiry(memory, write):
    common = {"user_id": "u1", "run_id": "r1", "actor_id": "ada", "created_at": "2024-01-01T00:00:00-08:00"}
    results = [
        {"id": "a", "memory": "Likes tea", "metadata": {"n": 1}, "expiration_date": "2999-01-01", **common},
        {"id": "b", "memory": "Has a cold", "metadata": None, "expiration_date": "2024-01-09", **common},
    ]
    report = import_files(memory, write("mem0.json", {"count": 2, "results": results}))
    (record,) = memory.list()
    assert (record.speaker, record.session) == ("ada", "r1")
    assert record.metadata == {"source": "mem0", "mem0_id": "a", "user_id": "u1", "n": 1}
    assert record.expires == datetime(2999, 1, 1, 23, 59, 59, tzinfo=UTC)
    assert report.skipped == {"expired memories": 1}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("assistants/chatgpt_export.json", 6),
        ("assistants/claude_export.json", 4),
        ("mem0/mem0_raw_dump.json", 3),
        ("openai-messages/toy_chat_fine_tuning.jsonl", 15),
        ("openai-messages/drone_training_first5.jsonl", 5),
    ],
)
def test_published_samples(memory, public_data, name, count):
    path = public_data / "chat-exports" / name
    assert import_files(memory, path).added == count
    assert import_files(memory, path).added == 0
    assert all(record.speaker in ("user", "assistant") for record in memory.list())


def test_a_later_export_that_changes_a_time_adds_nothing(memory, write):
    import_files(memory, write("old.json", [CHATGPT]))
    memory.revise(memory.list()[0].id, "Where shall we go?")
    assert import_files(memory, write("new.json", [CHATGPT | {"create_time": 1_700_000_000}])).added == 0


def test_with_no_current_node_the_newest_branch_is_taken(memory, write):
    mapping = {
        "root": {"parent": None, "message": None},
        "new": node("root", "user", ["edited"], time=1_700_000_300),
        "old": node("root", "user", ["first"], time=1_700_000_200),
    }
    export = [{"id": "x", "create_time": 0, "mapping": mapping}, {"id": "empty", "mapping": None}]
    import_files(memory, write("conversations.json", export))
    assert said(memory) == [("user", "edited")]


def test_claude_messages_from_before_branches_and_voice_notes_are_kept(memory, write):
    spoken = [{"type": "voice_note", "title": "Note", "text": "three"}]
    messages = [
        {"uuid": "1", "sender": "human", "text": "one"},
        {"uuid": "2", "sender": "assistant", "text": "two"},
        {"uuid": "3", "parent_message_uuid": "2", "sender": "human", "content": spoken},
    ]
    import_files(memory, write("conversations.json", [{"uuid": "c", "chat_messages": messages}]))
    assert [text for _, text in said(memory)] == ["one", "two", "three"]


def test_a_piped_zip_is_read_and_its_other_files_are_counted(memory, monkeypatch):
    with zipfile.ZipFile(piped := io.BytesIO(), "w") as archive:
        archive.writestr("conversations.json", json.dumps([CHATGPT]))
        archive.writestr("notes.md", "I bake")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.getvalue())))
    report = import_files(memory, "-")
    assert (report.added, report.skipped["other files in folders and zips"]) == (3, 1)
