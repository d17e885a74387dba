"""WhatsApp, Telegram, Slack and the transcripts of coding agents, beyond their samples."""

import json
import tracemalloc

import pytest

from flymem import import_files
from flymem.errors import DataError
from flymem.importers import Import
from tests.importers.conftest import SAMPLES, texts

TRANSCRIPTS = [next((SAMPLES / name).rglob("*.jsonl")) for name in ("claude-code", "codex")]


@pytest.mark.parametrize(
    "start",
    [
        *("14/03/2025, 21:05 - ", "3/14/25, 9:05\u202fPM - ", "14.03.25, 21:05 - ", "14-03-2025 21:05 - "),
        *("2025-03-14, 9:05 p.m. - ", "14/3/2025, 9:05\u00a0p.\u00a0m. - ", "14/03/25 21.05 - "),
        *("14/03/2025 à 21:05 - ", "14.03.25, 9:05 abends - ", "14/03/2025 9:05 da noite - "),
        *(
            "2025/3/14 晚上9:05 - ",
            "2025/03/14(金) 21:05 - ",
            "25. 3. 14. 오후 9:05 - ",
            "21:05, 14/03/2025 - ",
        ),
        *("١٤\u200f/٣\u200f/٢٠٢٥، ٩:٠٥ م - ", "14.03.25 г., 21:05 ч. - ", "14.03.2025 ÖS 9:05 - "),
        *("[14/03/2025, 21:05:00] ", "[14.3.2025 klo 21.05.00] ", "[2025-03-14 21:05:00] "),
        *("\u200f[14.3.2025, 21:05:00] ", "[9:05 pm, 14/03/2025] ", "3/14/25, 9:05:00 PM: "),
    ],
)
def test_whatsapp_in_many_spellings(store, write, start):
    import_files(store, write("chat.txt", f"{start}Nora: one\ntwo\n{start}Zoë: three\n"))
    assert [(f"{r.at:%F %H:%M}", r.speaker, r.text) for r in store.list()] == [
        ("2025-03-14 21:05", "Nora", "one\ntwo"),
        ("2025-03-14 21:05", "Zoë", "three"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("01/02/2025, 09:00 - Nora: hi\n", "line 1: .*--dates"),
        ("14/03/2025, 9:00 sabah - Nora: hi\n", "morning or afternoon"),
        ("14/03/2025, 09:00 - Nora: hi\n31/04/2025, 09:00 - Nora: hi\n", "line 2: cannot read the time"),
        ("25-03-14 09:00 - Nora: hi\n25-03-15 09:00 - Nora: hi\n", "--dates ymd"),
        ("14 mars 2025, 09:00 - Nora: hi\n", "--format lines"),
        ("14/03/2025, 09:00 - Nora: <Media omitted>\n", r"every record was left out: attachments \(1\)"),
    ],
)
def test_whatsapp_that_cannot_be_read_for_sure_is_refused(store, write, content, message):
    with pytest.raises(DataError, match=message):
        import_files(store, write("WhatsApp Chat with Nora.txt", content))


def test_a_short_year_can_be_said_to_come_first(store, write):
    paths = [write("a.txt", "25-03-14 09:00 - Nora: hi"), write("b.csv", "text,date\nhi,25/03/14")]
    import_files(store, paths, dates="ymd")
    assert [f"{record.at:%F}" for record in store.list()] == ["2025-03-14"] * 2


def test_a_later_whatsapp_export_under_another_name_adds_only_what_is_new(store, write):
    chat = "14/03/2025, 09:00 - Nora: ok\n"
    import_files(store, write("WhatsApp Chat with Nora.txt", chat))
    assert import_files(store, write("Nora (1).txt", chat * 2 + "15/03/2025, 09:00 - Nora: ok")).added == 2


def test_whatsapp_keeps_what_only_looks_like_its_own_notices(store, write):
    said = ["<3 you>", "see example.org (great)", "<insert joke here>", "The image omitted him", "- a: b"]
    import_files(store, write("a.txt", "".join(f"14/03/2025, 09:00 - Nora: {text}\n" for text in said)))
    assert texts(store) == said


@pytest.mark.parametrize("name", ['Nora "Bee" Lind', "Nora :)", "„Oma“ 👵", "+49 151 0000"])
def test_a_whatsapp_sender_can_be_called_anything(store, write, name):
    import_files(store, write("a.txt", f"14/03/2025, 09:00 - {name}: note: hi"))
    assert [(record.speaker, record.text) for record in store.list()] == [(name, "note: hi")]


def test_a_diary_with_times_is_not_taken_for_a_chat(store, write):
    lines = ["14/03/2025 09:00 - went swimming", "14/03/2025 12:00 - lunch", "15/03/2025 09:00 - todo: rest"]
    import_files(store, write("diary.txt", "\n".join(lines)))
    assert texts(store) == lines


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=["claude-code", "codex"])
def test_a_transcript_imported_as_it_grows_gives_each_message_once(store, write, path):
    whole = path.read_bytes()
    import_files(store.scope("whole"), path)
    inside_a_character = next(at for at, byte in enumerate(whole) if byte > 127) + 1
    first = whole.index(b"\n", whole.index(store.scope("whole").list()[0].text[:10].encode(), 400))
    for end in sorted({*range(first, len(whole), 37), max(first, inside_a_character), len(whole)}):
        report = import_files(store, write(path.name, whole[:end]))
        is_cut = b"\n" not in whole[end - 1 : end + 1]
        assert report.skipped.get("unfinished last lines", 0) == is_cut
    assert [(r.id, r.text) for r in store.list()] == [(r.id, r.text) for r in store.scope("whole").list()]


def test_a_line_that_ends_inside_a_character_is_unfinished(store, write):
    cut = TRANSCRIPTS[0].read_bytes() + '{"type": "user", "message": {"content": "é'.encode()[:-1]
    assert import_files(store, write("a.jsonl", cut)).skipped["unfinished last lines"] == 1


def test_a_broken_line_inside_a_transcript_is_named(store, write):
    lines = TRANSCRIPTS[0].read_text("utf-8").splitlines()
    with pytest.raises(DataError, match="line 5: not valid JSON"):
        import_files(store, write("a.jsonl", "\n".join([*lines[:4], lines[4][:99], *lines[5:]])))


def test_a_resumed_or_forked_session_does_not_repeat_its_parent(store, write):
    claude, codex = (path.read_text("utf-8") for path in TRANSCRIPTS)
    import_files(store, TRANSCRIPTS)
    header = {"type": "session_meta", "payload": {"id": "c2", "forked_from_id": "c1"}}
    more = {"type": "response_item", "payload": {"type": "message", "role": "user", "content": "yes"}}
    fork = f"{json.dumps(header)}\n{codex.replace('T10:', 'T11:')}{json.dumps(more)}\n"
    report = import_files(
        store, [write("b.jsonl", claude.replace("5b1f0c52", "ffffffff")), write("c.jsonl", fork)]
    )
    assert (report.added, store.list()[-1].session) == (1, "c2")


def test_codex_gives_a_message_once_whether_it_is_an_item_an_event_or_both(store, write):
    def item(text):
        return {"type": "response_item", "payload": {"type": "message", "role": "assistant", "content": text}}

    def event(text):
        return {"type": "event_msg", "payload": {"type": "agent_message", "message": text}}

    lines = [item("a"), event("a"), event("b"), event("c"), item("b"), item("c"), event("d")]
    import_files(store, write("rollout.jsonl", "\n".join(map(json.dumps, lines))))
    assert texts(store) == ["a", "b", "c", "d"]


def test_an_early_codex_rollout_has_bare_items(store, write):
    lines = [
        {"id": "c0", "timestamp": "2025-06-01T10:00:00Z", "instructions": None},
        {"record_type": "state"},
        {"type": "message", "id": None, "role": "user", "content": [{"type": "input_text", "text": "hi"}]},
    ]
    import_files(store, write("rollout.jsonl", "\n".join(map(json.dumps, lines))))
    assert [(r.session, r.at.year, r.text) for r in store.list()] == [("c0", 2025, "hi")]


def test_a_whole_telegram_account(store, write):
    def chat(id, **message):
        return {"type": "saved_messages", "id": id, "messages": [{"id": 1, "type": "message", **message}]}

    rich = {"blocks": [{"type": "paragraph", "text": {"type": "bold", "text": {"text": "rich"}}}]}
    account = {
        "about": "Here is the data you requested from Telegram.",
        "contacts": {"about": "", "list": [{"first_name": "Vet"}]},
        "chats": {"about": "", "list": [chat(1, text="hi"), dict(sorted(chat(2, text="hi").items()))]},
        "left_chats": {"about": "", "list": [chat(3, rich_message=rich)]},
    }
    report = import_files(store, write("result.json", account))
    assert [(r.session, r.text) for r in store.list()] == [("1", "hi"), ("2", "hi"), ("3", "rich")]
    assert report.skipped == {"sections that are not chats": 1}


def test_one_long_telegram_chat_is_never_held_whole(write):
    messages = [{"id": n, "type": "message", "text": "word " * 400} for n in range(10_000)]
    path = write("result.json", {"name": "Nora", "type": "personal_chat", "id": 1, "messages": messages})
    tracemalloc.start()
    try:
        with Import(path) as checked:
            assert checked.total == 10_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size * 0.6
    finally:
        tracemalloc.stop()


def test_a_slack_day_alone_takes_names_from_its_messages_and_keeps_its_ids(store, write):
    day = json.loads((SAMPLES / "slack/general/2025-03-14.json").read_text("utf-8"))
    day[2]["user_profile"] = {"real_name": "Zoë"}
    import_files(store, write("day.json", day))
    assert [(r.speaker, r.text[:4]) for r in store.list()[:2]] == [("U01", "@Zoë"), ("Zoë", "Fine")]
    assert import_files(store, SAMPLES / "slack/general").added == 0
