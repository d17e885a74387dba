"""Small files that unpack to a great deal, and damaged ones."""

import gzip
import random
import tracemalloc
import zipfile
from contextlib import suppress

import pytest

from flymem import json_stream
from flymem.errors import DataError, LimitError
from flymem.importers import Import

METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def total(path, **options):
    with Import(path, **options) as checked:
        return checked.total


def megabytes_to_refuse(path, error, message, **options):
    tracemalloc.start()
    try:
        with pytest.raises(error, match=message):
            total(path, **options)
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "start", "unit", "message"),
    [
        ("a.md", "", "some words\n", "line 1: a paragraph is longer"),
        ("a.md", "intro\n\n```\n", "some words\n", "line 3: a paragraph is longer"),
        ("a.txt", "intro\n\n", "some words\n", "line 3: a paragraph is longer"),
        ("a.txt", "", "word ", "a line is longer"),
        ("a.csv", "text,b\n", ",", "a line is longer"),
        ("a.csv", "text,b\n", '"some\nwords",', "line 2: a row is longer"),
    ],
)
def test_repeated_text_is_refused_before_it_fills_memory(write, name, start, unit, message):
    path = write(f"{name}.gz", gzip.compress((start + unit * (30_000_000 // len(unit))).encode()))
    assert megabytes_to_refuse(path, LimitError, message) < 60


def test_the_longest_memory_fits_every_format(write):
    lines = ("a" * 99 + "\n") * 9_999 + "a" * 100
    quotes = 'text\n"' + '""' * 1_000_000 + '"\n'
    assert total([write("a.md", f"- {lines[3:]}"), write("a.csv", quotes), write("a.json", [lines])]) == 3
    assert total(write("a.txt", lines), format="paragraphs") == 1


def test_a_record_of_very_many_values_is_refused_unread(write, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_MARKS", 100_000, raising=False)
    record = '{"text": "hi", "a": [%s[]]}\n'
    assert total(write("many.jsonl", record % ("[]," * 45_000) * 10)) == 10
    path = write("one.jsonl", record % ("[]," * 2_000_000))
    assert megabytes_to_refuse(path, LimitError, "line 1: a record has over 100,000 commas") < 20


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("a.md", "# %s\n- a\n- b\n", "a heading"),
        ("a.csv", "text,%s\na,b\n", "a column's name"),
        ("a.json", '{"name": "%s", "chat_messages": [{"sender": "human", "text": "a"}]}', "a title"),
    ],
)
def test_what_every_memory_repeats_has_a_limit(write, name, content, what):
    assert total(write(name, content % ("x" * 10_000)))
    with pytest.raises(LimitError, match=f"{what} is longer than 10,000"):
        total(write(name, content % ("x" * 10_001)))


def test_short_rows_under_a_wide_header_cost_only_their_own_cells(write):
    header = ",".join(["text", *(f"c{number}" for number in range(100_000))])
    assert total(write("a.csv", header + "\nhi" * 20_000)) == 20_000


def test_many_files_that_each_unpack_to_a_lot_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(3):
            archive.writestr(f"{number}.json", b" " * 2**24)
    with pytest.raises(LimitError, match="times its size"):
        total(tmp_path / "a.zip")


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_zip_that_understates_its_size_is_not_unpacked_in_full(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        with archive.open("a.json", "w") as member:
            member.writelines([b" " * 2**20] * 300)
        archive.getinfo("a.json").file_size = 1000
    assert megabytes_to_refuse(tmp_path / "a.zip", DataError, "download it again") < 200


@pytest.mark.parametrize("method", METHODS)
def test_a_damaged_zip_is_read_or_named(tmp_path, write, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("é.csv", ("text\n" + "".join(f"row {n}\n" for n in range(30))).encode("utf-16"))
    assert total(tmp_path / "a.zip") == 30
    whole, rng, refused = (tmp_path / "a.zip").read_bytes(), random.Random(0), 0
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= rng.randrange(1, 256)
        refused += 1
        with suppress(DataError, LimitError):
            assert total(write("b.zip", bytes(damaged))) == 30
            refused -= 1
    assert refused > len(whole) / 2


def test_an_unknown_user_is_named_and_a_file_may_start_with_a_tilde(write, tmp_path, monkeypatch):
    with pytest.raises(DataError, match="no home folder"):
        total("~nouser/x.csv")
    monkeypatch.chdir(tmp_path)
    assert total(write("~draft.txt", "hi").name) == 1
