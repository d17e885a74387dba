import pytest

from flymem import import_files
from flymem.importers import markdown
from tests.importers.conftest import SAMPLES, texts


def test_tags_and_properties_become_metadata(store):
    import_files(store, SAMPLES / "vault")
    (met,) = store.list(where={"tags": {"$contains": "beekeeper"}, "age": {"$gt": 40}})
    assert met.metadata == {
        **{"source": "markdown", "note": "Zoë Lind", "created": "2024-05-08"},
        **{"age": 41, "tags": ["friend", "beekeeper"]},
    }


@pytest.mark.parametrize(
    ("name", "properties", "day"),
    [
        *((name, "", "2025-03-14") for name in ("2025_03_14", "202503140930 Idea", "14.03.2025", "03/14")),
        ("March 14th, 2025", "", "2025-03-14"),
        ("2025-03-14", "created: 2025-03-20", "2025-03-14"),
        ("2025-03-01", "Date: '[[2025-03-14]]'", "2025-03-14"),
        ("2025-03-14", "date: last spring", "2025-03-14"),
        ("Budget 2025", "", None),
        ("Order 20259999", "", None),
    ],
)
def test_the_day_of_a_note(store, write, tmp_path, name, properties, day):
    (tmp_path / "2025").mkdir()
    import_files(store, write(f"2025/{name}.md", f"---\n{properties}\n---\nhi"))
    assert [(record.at and f"{record.at:%F}") for record in store.list()] == [day]


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        (
            "Intro\n# A\n## B\n- x\n  - y\n## C\n# D\ntext",
            ["n: Intro", "n > A > B: x\n  - y", "n > A > C", "n > D: text"],
        ),
        (
            "Title\n=====\n\n    indented\n\n[^1]: a footnote",
            ["n > Title: indented", "n > Title: [^1]: a footnote"],
        ),
        ("---\ndate: {{date}}\n---\nhi", ["n: date: {{date}}", "n: hi"]),
        ("---\nA rule, not properties\n\nhi", ["n: A rule, not properties", "n: hi"]),
        ("a %%\n\nhidden\n\n%% b\n\n<!--\n\n- hidden\n\n-->\nc", ["n: a", "n: b", "n: c"]),
        ("Write %% for a sign\n\nand go on", ["n: Write %% for a sign", "n: and go on"]),
        ("```\n%%time\n\n# no heading\n```", ["n: ```\n%%time\n\n# no heading\n```"]),
        ("|a|b|\n|-|-|\n|1|[[N\\|m]]|extra|", ["n: a: 1; b: m (N); extra"]),
        ("[![ci](a.svg)](b)\n\n<br>\n\n👍\n\n1984. A ~~good~~ year", ["n: 👍", "n: 1984. A ~~good~~ year"]),
        ("- a\n  collapsed:: true\n- [x] done", ["n: a", "n: [x] done"]),
    ],
)
def test_what_a_note_is_cut_into(store, write, note, expected):
    import_files(store, write("n.md", note))
    assert texts(store) == expected


def test_equal_notes_in_two_folders_are_two_and_a_moved_vault_adds_nothing(store, write, tmp_path):
    (tmp_path / "vault").mkdir()
    for name in ("A/Plan.md", "B/Plan.md", "A/index.md"):
        write(f"vault/{name}", "On hold")
    import_files(store, tmp_path / "vault")
    assert texts(store) == ["Plan: On hold", "A/index: On hold", "Plan: On hold"]
    write("vault/A/Plan.md", "---\ntags: late\n---\nOn hold")
    assert import_files(store, (tmp_path / "vault").rename(tmp_path / "moved")).added == 0


@pytest.mark.parametrize("part", [1, 30, 100])
def test_a_long_note_is_cut_alike_wherever_its_parts_end(store, write, monkeypatch, part):
    note = (
        (SAMPLES / "vault/People/Zoë Lind.md").read_text("utf-8")
        + "a|b\n-|-\n"
        + "1|2\n" * 40
        + "\n- x\n" * 40
    )
    import_files(store.scope("whole"), write("n.md", note))
    monkeypatch.setattr(markdown, "_PARSED_AT_ONCE", part)
    import_files(store, write("n.md", note))
    assert texts(store) == texts(store.scope("whole"))
