"""JSON records in envelopes and pages, exports in several zips, and what the command shows."""

import io
import json
import zipfile

import pytest

from flymem import import_files
from flymem.errors import DataError, LimitError
from tests.cli.conftest import flymem  # noqa: F401
from tests.importers.conftest import SAMPLES, texts


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def sample(name):
    return (SAMPLES / name).read_bytes()


@pytest.mark.parametrize("key", ["results", "memories", "conversations", "messages"])
@pytest.mark.parametrize("listed", [["normal"], []])
@pytest.mark.parametrize("order", [1, -1])
def test_a_record_with_a_list_is_not_an_envelope(store, write, key, listed, order):
    import_files(store, write("a.json", dict([("content", "Blood test"), (key, listed)][::order])))
    assert [(record.text, record.metadata) for record in store.list()] == [("Blood test", {key: listed})]


@pytest.mark.parametrize("order", [1, -1])
def test_what_stands_beside_an_envelopes_list_is_counted(store, write, order):
    envelope = [("results", [{"text": "hi"}]), ("message", "ok"), ("relations", [{"source": "a"}])]
    report = import_files(store, write("a.json", dict(envelope[::order])))
    assert (texts(store), report.skipped) == (["hi"], {"fields beside a list of records": 2})


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"role": "user", "parts": [{"text": "hi"}]}, "no text among the fields"),
        ({"message": {"role": "user", "content": "hi"}}, "the text is nested"),
        ({"role": "system", "content": "Be kind"}, r"every record was left out: system messages \(1\)"),
        ({"ids": ["a"], "documents": None}, "include="),
        ({"ids": [["a"]], "documents": [["hi"]]}, r"query\(\)"),
        ({"results": [{"text": "a"}], "memories": [{"text": "b"}]}, "a second list"),
    ],
)
def test_a_record_that_is_not_understood_stops_the_import(store, write, record, message):
    with pytest.raises(DataError, match=message):
        import_files(store, write("a.json", record))


def test_a_part_of_an_unknown_type_keeps_its_text(store, write):
    parts = ["do", {"type": "bold", "text": "not"}, {"type": "reasoning", "text": "hm"}]
    import_files(store, write("a.json", {"text": parts}))
    assert texts(store) == ["do\n\nnot"]


def test_an_empty_file_is_no_fault(store, write):
    assert import_files(store, [write("a.jsonl", ""), write("b.csv", "text\n")]).skipped == {"empty files": 2}


def test_pages_are_imported_only_all_together(store, write):
    def page(n, following):
        results = [{"id": n, "memory": f"fact {n}", "categories": []}]
        return write(f"{n}.json", {"count": 2, "next": following, "results": results})

    with pytest.raises(DataError, match="hold 1 of 2 records"):
        import_files(store, page(1, "?page=2"))
    assert import_files(store, [page(1, "?page=2"), page(2, None)]).added == 2


@pytest.mark.parametrize("count", [20, 21])
def test_a_mem0_file_that_ends_at_the_default_limit_is_pointed_out(store, write, count):
    results = [{"id": n, "memory": f"fact {n}", "user_id": "u"} for n in range(count)]
    report = import_files(store, write("a.json", {"results": results}))
    assert (report.added, "top_k" in "".join(report.warnings)) == (count, count == 20)


def test_the_privacy_portals_zip_of_zips(store, write):
    files = {
        "User Online Activity/Conversations__a-chatgpt-0001.zip": zipped(
            {"conversations-000.json": sample("chatgpt/conversations.json"), "user.json": "{}"}
        ),
        "User Online Activity/Files__a-files-0001.zip": zipped({"upload.txt": "a file"}),
        "Financial/Payments.csv": "amount\n20\n",
    }
    report = import_files(store, write("export.zip", zipped(files)))
    assert (report.added, report.skipped["other files in folders and zips"]) == (4, 3)


def test_zips_in_zips_share_one_limit_and_have_a_depth(store, write):
    inner = zipped({"conversations.json": b" " * 2**25})
    with pytest.raises(LimitError, match="times its size"):
        import_files(store, write("a.zip", zipped({"conversations-1.zip": inner})))
    with pytest.raises(LimitError, match="unpack it first"):
        import_files(
            store, write("b.zip", zipped({"conversations-1.zip": zipped({"conversations-1.zip": inner})}))
        )


def test_claudes_manifest_stands_for_the_zips_beside_it(store, write):
    names = ["conversations-000.zip", "memories-000.zip", "projects-000.zip"]
    manifest = write("claude/manifest-1.json", {"data_files": [{"filename": name} for name in names]})
    write(f"claude/{names[0]}", zipped({"conversations.json": sample("claude/conversations.json")}))
    for path in (manifest, manifest.parent):
        with pytest.raises(DataError, match=r"Download memories-000\.zip"):
            import_files(store, path)
    write(f"claude/{names[1]}", zipped({"memories/a.json": sample("claude/memories.json")}))
    assert import_files(store, manifest).added == 4
    assert import_files(store, manifest.parent).already_present == 4


def test_a_dry_run_shows_what_was_found_and_makes_no_store(flymem, tmp_path):  # noqa: F811
    command = ("import", tmp_path / "a.db", SAMPLES / "telegram/result.json", "--dry-run")
    shown = flymem(*command).out
    assert shown.startswith(
        "Found 6 memories in telegram (6). Nothing was stored.\nSkipped service messages: 1\n"
    )
    assert "Do not feed the dog" in shown
    found = json.loads(flymem(*command, "--json").out)
    assert (found["formats"], len(found["preview"])) == ({"telegram": 6}, 5)
    assert found["preview"][0]["at"] == "2025-03-14T09:02:00+01:00"
    assert list(tmp_path.iterdir()) == []
