"""One sample for each source, with what must come of it."""

import json
import shutil
from collections import Counter

import pytest

from flymem import import_files
from tests.importers.conftest import SAMPLES

SESSION = "5b1f0c52-7d3e-4a10-9c77-2f6e8a41d903"
CHAT, GROUP, NOTE = "WhatsApp Chat with Nora", "WhatsApp Chat - Cabin", "Zoë Lind"

# (time, session, speaker, text)
EXPECTED = {
    "claude-code": [
        ("2026-03-14 09:03Z", SESSION, "user", "Why is the <table> export slow in Zürich?"),
        ("2026-03-14 09:05Z", SESSION, "assistant", "I will read it."),
        ("2026-03-14 09:07Z", SESSION, "user", "Leave the CSV writer alone"),
        ("2026-03-14 09:09Z", SESSION, "user", "Use the pool instead"),
        ("2026-03-14 09:11Z", SESSION, "user", "/review only the pool"),
        ("2026-03-14 09:13Z", SESSION, "assistant", "It opens one connection for each row."),
    ],
    "codex": [
        ("2026-03-14 10:01Z", "c1", "user", "Cap the pool at 10"),
        ("2026-03-14 10:03Z", "c1", "assistant", "Shall I change the café's default too?"),
        ("2026-03-14 10:04Z", "c1", "user", "yes"),
        ("2026-03-14 10:05Z", "c1", "assistant", "And the docs?"),
        ("2026-03-14 10:06Z", "c1", "user", "yes"),
    ],
    f"{CHAT}.txt": [
        ("2025-04-03 09:01Z", CHAT, "Nora", "The plan: leave at 9\n\nAnd bring towels"),
        ("2025-04-03 09:02Z", CHAT, "Zoë", "ok"),
        ("2025-04-03 09:02Z", CHAT, "Zoë", "ok"),
        ("2025-04-03 09:04Z", CHAT, "Nora", "The cabin from the lake"),
        ("2025-04-14 21:07Z", CHAT, "Zoë", "Do not feed the dog"),
    ],
    GROUP: [
        ("2025-03-14 00:01Z", GROUP, "Nora", "Ask @Felix for the key"),
        ("2025-03-14 13:03Z", GROUP, "+1 555 0100", "The view"),
        ("2025-03-14 13:04Z", GROUP, "Nora", "POLL:\nWhich day?\nOPTION: Friday (2 votes)"),
        ("2025-03-14 13:05Z", GROUP, "Nora", "Location: https://maps.example.org/?q=60.1,10.2"),
        ("2025-03-14 13:06Z", GROUP, "Nora", "He wrote\n14/03/2025, 08:00 - Felix: key is under the mat"),
    ],
    "telegram": [
        ("2025-03-14 09:02+0100", "4242", "Nora", "Shall we meet at the café?"),
        ("2025-03-14 09:03+0100", "4242", "Felix", "Do not feed the dog before ~~six~~ seven"),
        ("2025-03-14 09:04+0100", "4242", "user7", "The map (https://example.org/map)"),
        ("2025-03-14 09:05+0100", "4242", "Nora", "The gate"),
        ("2025-03-14 09:07+0100", "4242", "Nora", "Which day?\n- Friday\n- Sunday"),
        ("2025-03-14 09:08+0100", "4242", "Felix", "Vet +1 555 0100"),
    ],
    "slack": [
        ("2025-03-14 09:07Z", "Nora Lind, Zoë", "Nora Lind", "Lunch?"),
        (
            *("2025-03-14 09:01Z", "general", "Nora Lind"),
            "@Zoë @here the R&D démo moved, see #general and the plan (https://example.org/a) if x < 3",
        ),
        ("2025-03-14 09:02Z", "general", "Zoë", "Fine by me"),
        ("2025-03-14 09:04Z", "general", "Builds", "> Build 7 failed\n> Branch: main"),
    ],
    "vault": [
        ("2025-03-14 00:00Z", "2025-03-14", None, "2025-03-14: Went for a swim"),
        ("2025-03-15 00:00Z", "2025-03-15", None, "2025-03-15: Went for a swim"),
        (None, "Felix", None, "Felix: birthday: 9 June"),
        ("2024-05-08 00:00Z", NOTE, None, f"{NOTE}: Met at work (Heron Ltd) and `[[not a link]]` #beekeeper"),
        ("2024-05-08 00:00Z", NOTE, None, f"{NOTE} > Allergies: Never give her:"),
        ("2024-05-08 00:00Z", NOTE, None, f"{NOTE} > Allergies: Never give her: sesame\n  - even the oil"),
        ("2024-05-08 00:00Z", NOTE, None, f"{NOTE} > Allergies: Drug: Cetirizine; Dose: 10 mg"),
        ("2024-05-08 00:00Z", NOTE, None, f"{NOTE} > Allergies: ```sh\nssh hive.local\n```"),
        ("2024-05-08 00:00Z", NOTE, None, f"{NOTE} > Gifts"),
    ],
    "mcp-memory.jsonl": [
        (None, None, None, "Zoë (person): Keeps bees"),
        (None, None, None, "Zoë (person): Lives in Ghent"),
        (None, None, None, "Heron Ltd (company)"),
        (None, None, None, "Zoë works at Heron Ltd"),
    ],
    "chroma.json": [
        ("2025-03-14 09:00Z", None, "Nora", "Likes crème brûlée"),
        (None, None, None, "Has a cat"),
    ],
    "mem0.json": [("2025-03-14 09:00-0700", None, None, "Likes café crème")],
    "chatgpt": [
        ("2024-05-01 00:00Z", "c", "assistant", "Lives in Ghent."),
        ("2024-06-01 00:00Z", "c", "assistant", "Keeps bees."),
        ("2025-03-14 09:00Z", "c", "user", "Remember that I avoid crème"),
        ("2025-03-14 09:00Z", "c", "assistant", "Avoids cream."),
    ],
    "claude": [
        ("2025-03-14 09:00Z", "c", "user", "No milk in my café?"),
        (None, None, "assistant", "Work context: Zoë runs a studio."),
        (None, "p1", "assistant", "The lease ends in May."),
        ("2026-08-01 00:00Z", None, "assistant", "bees: Has two hives"),
    ],
    "spend.csv": [
        ("2025-03-14 00:00Z", None, "Zoë", "Studio rent"),
        ("2025-03-15 00:00Z", None, None, "Seeds, twine"),
        ("2025-03-25 00:00Z", None, "Nan", "Ferry"),
    ],
}
OTHERS = "other files in folders and zips"
SKIPPED = {
    "claude-code": {
        **{"lines that are not messages": 3, "texts that the program inserted": 7, OTHERS: 2},
        **{"messages with no text": 2, "parts that are not text": 1, "messages of subagents": 1},
    },
    "codex": {
        **{"lines that are not messages": 3, "system messages": 1},
        **{"texts that the program inserted": 3, "messages that are logged twice": 1},
    },
    f"{CHAT}.txt": {"service messages": 2, "attachments": 2, "deleted messages": 1},
    GROUP: {"service messages": 1, "attachments": 2, OTHERS: 1},
    "telegram": {"service messages": 1, "attachments": 2, OTHERS: 1},
    "slack": {
        "service messages": 1,
        "previews of links": 1,
        "attachments": 1,
        "deleted messages": 1,
        OTHERS: 3,
    },
    "vault": {"images, embeds and comments": 2, "blocks that are not prose": 3, OTHERS: 2},
    "chroma.json": {"messages with no text": 1},
    "mem0.json": {"expired memories": 1},
    "chatgpt": {"tool messages": 1, "messages in conversations marked do not remember": 1},
    "claude": {OTHERS: 1},
    "spend.csv": {"cells that stand for nothing, such as NULL": 3},
}


def seen(memory):
    return [
        (r.at and f"{r.at:%Y-%m-%d %H:%M%z}".replace("+0000", "Z"), r.session, r.speaker, r.text)
        for r in memory.list()
    ]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_gives_its_memories_once(memory, name):
    report = import_files(memory, SAMPLES / name)
    assert (seen(memory), report.skipped) == (EXPECTED[name], SKIPPED.get(name, {}))
    again = import_files(memory, SAMPLES / name, refresh=True)
    assert (again.added, again.outdated, seen(memory)) == (0, 0, EXPECTED[name])


@pytest.mark.parametrize("name", [name for name in EXPECTED if (SAMPLES / name).is_dir()])
def test_a_zip_gives_what_its_folder_gives(store, tmp_path, name):
    report = import_files(store, shutil.make_archive(tmp_path / name, "zip", SAMPLES / name))
    assert (seen(store), report.skipped) == (EXPECTED[name], SKIPPED[name])
    assert import_files(store, SAMPLES / name).added == 0


def test_exports_side_by_side_in_one_folder_are_all_read(store, tmp_path):
    shutil.copytree(
        SAMPLES, tmp_path / "all", ignore=shutil.ignore_patterns("chatgpt", "claude", "steps.csv")
    )
    import_files(store, tmp_path / "all")
    wanted = [row for name, rows in EXPECTED.items() if name not in ("chatgpt", "claude") for row in rows]
    assert Counter(seen(store)) == Counter(wanted)


# What flymem 0.1.0 made of each sample, in a namespace named for the sample's path.
RELEASED = list(map(json.loads, (SAMPLES.parent / "filled-by-0.1.0.jsonl").read_text("utf-8").splitlines()))
# What it left out, and so is rightly added now.
MISSED = {
    "telegram/result.json": 3,
    "slack/general": 1,
    "vault/People": 1,
    "vault/Daily": 1,
    "chatgpt": 3,
    "claude": 3,
}


@pytest.mark.parametrize("path", sorted({line["namespace"] for line in RELEASED}))
def test_a_store_of_the_first_release_gains_no_duplicates(store, path):
    store.ingest(RELEASED)
    old, new = store.scope(path), store.scope("new")
    before = old.list()
    assert import_files(old, SAMPLES / path).added == MISSED.get(path, 0)
    assert import_files(old, SAMPLES / path).added == 0
    assert old.list()[: len(before)] == before

    import_files(old, SAMPLES / path, refresh=True)
    import_files(new, SAMPLES / path)
    kept = [
        row for row in seen(old) if row[3] != "A private matter"
    ]  # Its id is as it was, so it is not sought.
    assert Counter(kept) == Counter(seen(new))
    assert import_files(old, SAMPLES / path).outdated == 0


def test_outdated_memories_are_counted_and_a_refresh_spares_what_the_user_changed(store):
    store.ingest(RELEASED)
    chat = store.scope("telegram/result.json")
    meeting, dog, gate = chat.list()
    chat.revise(meeting.id, "We met at the lake")
    chat.revise(gate.id, pinned=True)
    assert import_files(chat, SAMPLES / "telegram").outdated == 1
    assert import_files(chat, SAMPLES / "telegram", refresh=True).added == 1
    assert [id in chat for id in (meeting.id, dog.id, gate.id)] == [True, False, True]
    assert len(chat) == len(EXPECTED["telegram"])


def test_the_first_documented_import_path_works():
    from flymem.integrations import importers

    assert importers.import_files is import_files
