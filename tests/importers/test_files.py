import csv
import gzip
import io
import json
import random

import pytest

from flymem import json_stream
from flymem.errors import DataError, InputError, LimitError
from flymem.importers import import_files
from tests.importers.conftest import texts

CSV = 'text,speaker,session,at,topic\n"Tea, not coffee",Zoë,s1,2024-12-25T09:30:00,food\n"a\nb",Bo,s1,,\n'
JSONL = (
    '{"text": "Tea, not coffee", "speaker": "Zoë", "session": "s1", '
    '"at": "2024-12-25T09:30Z", "topic": "food"}\n'
    '{"text": "a\\nb", "speaker": "Bo", "session": "s1"}\n'
)
SAVED = {
    "bom.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode.tsv": CSV.replace(",", "\t").replace("Tea\t", "Tea,").encode("utf-16"),
    "semicolons.csv": "sep=;\n" + CSV.replace(",", ";").replace("Tea;", "Tea,"),
    "titled.CSV": "Notes,,,,\n,,,,\n" + CSV.replace("text,speaker", "Message , Author") + ",,,,\n\n",
    "day first.csv": CSV.replace("2024-12-25T", "25/12/2024 "),
    "month first.csv": CSV.replace("2024-12-25T09:30:00", "12/25/24 9:30 AM"),
    "spelled.csv": CSV.replace("2024-12-25T09:30:00", "25 Dec 2024 11:30 GMT+2"),
    "digits.csv": CSV.replace("2024-12-25T09:30:00", "20241225093000"),
    "serial.csv": CSV.replace("2024-12-25T09:30:00", "45651.395833333"),
    "two columns.csv": 'text,speaker,session,Date,Time,topic\n"Tea, not coffee",Zoë,s1,2024-12-25,9:30,food\n'
    '"a\nb",Bo,s1\n',
    "plain.jsonl": JSONL,
    "notepad.jsonl": JSONL.replace("}\n", "}\r\n\r\n").encode("utf-8-sig"),
    "powershell.jsonl": JSONL.encode("utf-16"),
    "milliseconds.jsonl": JSONL.replace('"2024-12-25T09:30Z"', "1735119000000"),
    "array.json": [json.loads(line) for line in JSONL.splitlines()],
    "zipped.jsonl.gz": gzip.compress(JSONL.encode()),
}


def contents(memory):
    return [(r.id, r.text, r.speaker, r.session, r.at, r.metadata) for r in memory.list()]


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_give_the_same_memories(memory, write, name):
    import_files(memory, write("clean.csv", CSV))
    import_files(memory.scope("saved"), write(name, SAVED[name]))
    assert contents(memory.scope("saved")) == contents(memory)
    assert contents(memory)[0][1:4] == ("Tea, not coffee", "Zoë", "s1")
    assert memory.list()[0].at.isoformat() == "2024-12-25T09:30:00+00:00"
    assert memory.list()[0].metadata == {"topic": "food"}


def test_a_later_row_or_an_option_settles_day_and_month(memory, write):
    import_files(memory, write("a.csv", "text,date\na,01/02/2024\nb,13/02/2024\n"))
    import_files(memory, write("b.csv", "text,date\nc,01/02/2024\n"), dates="mdy")
    assert [f"{record.at:%b %d}" for record in memory.list()] == ["Feb 01", "Feb 13", "Jan 02"]


def test_options_name_the_encoding_and_columns(memory, write):
    path = write("a.csv", "Wer;Kommentar\nZoë;Café\n".encode("cp1252"))
    import_files(memory, path, encoding="cp1252", columns={"text": "kommentar", "speaker": "Wer"})
    assert [(record.speaker, record.text) for record in memory.list()] == [("Zoë", "Café")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "ok"}\n\n{"text": oops}\n', "a.jsonl, line 3: not valid JSON"),
        ("a.jsonl", '{"text": "ok"}\n{"title": "x"}\n', "line 2: no text"),
        ("a.jsonl", '{"text": "ok"}\n{"text": "x", "at": "soon"}\n', "line 2: cannot read 'soon'"),
        ("a.jsonl", '{"text": "ok"}\n{"text": "x", "metadata": [1]}\n', "line 2: metadata"),
        ("a.jsonl", '{"text": "ok"}\n{"messages": [3]}\n', "line 2: a field"),
        ("a.json", '[\n{"text": "ok"},\n{"text": "x"}', "cut short"),
        ("a.csv", 'text,n\n"two\nlines",1\nx,y,z\n', "a.csv, line 4: 3 cells"),
        ("a.csv", 'text,n\nok,1\n"open,2\nx,3\n', "line 3: not valid CSV"),
        ("a.csv", "text,date\nok,2024-01-01\nx,01/02/2024\n", "line 3: .* --dates"),
        ("a.csv", "text,date\nok,13/01/2024\nx,01/13/2024\n", "line 3: .* read as dmy"),
        ("a.csv", "text,date\nx,May 5\n", "needs a year"),
        ("a.csv", "text,date\nx,5 May 2024 10:00 IST\n", "give the offset"),
        ("a.csv", "title,n\nx,1\n", "--column text=NAME"),
        ("a.csv", "text\ncafé au lait\n".encode("cp1252"), "--encoding"),
        ("a.pdf", b"%PDF\xe2\xe3", "--format"),
    ],
)
def test_a_fault_is_named_and_nothing_is_imported(memory, write, name, content, message):
    with pytest.raises(DataError, match=message):
        import_files(memory, [write("good.txt", "fine"), write(name, content)])
    assert len(memory) == 0


def test_limits_and_options_are_checked(memory, write):
    with pytest.raises(LimitError, match="nested"):
        import_files(memory, write("deep.json", "[" * 100_000))
    with pytest.raises(LimitError, match="line 2"):
        import_files(memory, write("long.txt", "ok\n" + "x" * 1_000_001))
    for option in ({"format": "pdf"}, {"encoding": "hex"}, {"columns": {"colour": "x"}}, {"dates": "myd"}):
        with pytest.raises(InputError):
            import_files(memory, write("a.txt", "ok"), **option)


def test_running_again_adds_nothing_and_keeps_revisions(memory, write):
    paths = [write("a.csv", "id,text\n1,I live in Lyon\n"), write("b.txt", "ok\nok\nI bake\n")]
    assert import_files(memory, paths).added == 4
    memory.revise("1", "I live in Oslo")
    memory.revise(memory.list()[-1].id, "I teach")
    report = import_files(memory, [*paths, write("copy of b.txt", "ok\nok\nI bake\n")])
    assert (report.added, report.already_present) == (0, 7)
    assert texts(memory) == ["I live in Oslo", "ok", "ok", "I teach"]


@pytest.mark.parametrize("together", [True, False])
def test_two_files_that_count_from_one_are_kept_apart(memory, write, together):
    paths = [write("a/notes.csv", "id,text\n1,first\n"), write("b/notes.csv", "id,text\n1,second\n")]
    for batch in [paths] if together else paths:
        report = import_files(memory, batch)
    assert (texts(memory), memory.get("1").text, report.renamed) == (["first", "second"], "first", 1)
    assert import_files(memory, paths[::-1]).added == 0
    memory.forget("1")
    assert import_files(memory, paths[1]).added == 0


def test_text_is_cut_by_paragraph_or_else_by_line(memory, write):
    import_files(memory, [write("a.txt", "one\r\nwrapped\r\n\r\ntwo"), write("b.txt", "\nthree\nfour\n\n")])
    assert texts(memory) == ["one\nwrapped", "two", "three", "four"]


@pytest.mark.parametrize("seed", range(4))
def test_random_text_survives_every_layout_and_window(memory, write, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(json_stream, "_CHUNK", rng.randint(1, 50))
    expected = [
        "<" + "".join(rng.choices('ab ,;"\\\n\t]}é北😀', k=rng.randint(0, 90))) + ">" for _ in range(25)
    ]
    rows = [{"text": text, "n": rng.random()} for text in expected]
    table = io.StringIO()
    csv.writer(table, delimiter=rng.choice(",;\t")).writerows([rows[0], *(row.values() for row in rows)])
    layouts = {
        "a.csv": table.getvalue(),
        "a.jsonl": "\n".join(map(json.dumps, rows)),
        "a.json": {"results": rows, "next": None},
    }
    for name, content in layouts.items():
        import_files(memory.scope(name), write(name, content))
        assert texts(memory.scope(name)) == expected


def test_another_writer_is_not_blocked_while_an_import_embeds(location, write):
    from flymem import Memory
    from tests.integrations.conftest import word_counts

    def embed_and_write(batch):
        if any("imported" in text for text in batch):
            other.remember("meanwhile")
        return word_counts(batch)

    with (
        Memory(location, embedder=word_counts) as other,
        Memory(location, embedder=embed_and_write) as memory,
    ):
        import_files(memory, write("a.txt", "imported"))
        assert texts(memory) == ["meanwhile", "imported"]


def test_a_mistyped_column_is_an_error(memory, write):
    with pytest.raises(DataError, match="no record has the column 'Wre'"):
        import_files(memory, write("a.csv", "text,Wer\nhi,Ada\n"), columns={"speaker": "Wre"})


def test_a_developer_in_a_table_is_a_person(memory, write):
    import_files(
        memory, write("team.csv", "name,role,note\nAda,Developer,Owns billing\nbot,system,Be kind\n")
    )
    assert texts(memory) == ["Owns billing"]


def test_metadata_that_changes_in_place_between_items_is_stored_as_it_was(store):
    def items(metadata):
        for value in ("a", "b", 1, True):
            metadata["v"] = value
            yield {"text": "hi", "metadata": metadata}

    store.ingest(items({}))
    assert [repr(record.metadata["v"]) for record in store.list()] == ["'a'", "'b'", "1", "True"]
