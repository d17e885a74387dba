import re

import pytest


@pytest.fixture
def store(flymem, location):
    flymem("remember", location, "I'm allergic to peanuts", "--id", "allergy", "--pin", "--session", "one")
    flymem("remember", location, "I live in Ghent", "--id", "ghent", "--at", "2020-01-01")
    flymem("remember", location, "We are in Porto now", "--id", "porto", "--replaces", "ghent")
    return location


def test_a_move_shows_in_recall_and_list(flymem, store):
    first, second = flymem("recall", store, "Where do I live?", "-k", 2).out.strip().splitlines()[2:]
    assert "porto" in first and re.search(r"replaced [\d-]+: see porto", second)
    assert [item["id"] for item in flymem("list", store, "--newest-first", "--limit", 1, "--json").json] == [
        "porto"
    ]
    assert "pinned" in flymem("list", store, "--pinned").out
    assert [(s["name"], s["count"]) for s in flymem("sessions", store, "--json").json] == [("one", 1)]


def test_context_prints_prompt_text_with_or_without_a_query(flymem, store):
    lines = flymem("context", store, "-", "-k", 1, stdin="Where do I live?").out.splitlines()
    assert lines[0].startswith("Pinned") and "peanuts" in lines[1] and "Porto" in lines[3]
    assert flymem("context", store, "-k", 1, "--json").json["latest"] == ["porto"]
    assert (
        flymem("context", store, "-n", "nobody")[:2]
        == flymem("context", store, "--max-tokens", 5)[:2]
        == (0, "")
    )


def test_revise_takes_a_time_and_shows_when_it_was_done(flymem, store):
    record = flymem("revise", store, "ghent", "I live in Bruges", "--at", "2019-05-01", "--json").json
    assert (
        record["at"].startswith("2019-05-01")
        and f"revised {record['revised_at'][:10]}" in flymem("list", store).out
    )
    assert not flymem("revise", store, "allergy", "--unpin", "--json").json["pinned"]
    assert flymem("revise", store, "allergy").code == 2


def test_recall_explains_itself(flymem, store):
    assert "keyword" in flymem("recall", store, "peanuts", "--explain", "-k", 1).out
    [hit] = flymem("recall", store, "peanuts", "--explain", "--min-similarity", 0.5, "--json").json
    assert sum(hit["signals"].values()) == pytest.approx(hit["score"], abs=1e-4)
    assert (
        "session='two' shuts it out"
        in flymem("recall", store, "x", "--why", "allergy", "--session", "two").out
    )


def test_exported_contexts_mark_what_was_replaced(flymem, store):
    assert "| replaced 2" in flymem("contexts", store, "-", stdin='"Do I live in Ghent?"').out


def test_a_dump_is_imported_with_its_replacements(flymem, store, tmp_path):
    flymem("import", tmp_path / "copy.db", "-", stdin=flymem("dump", store).out)
    assert flymem("list", tmp_path / "copy.db", "--json").json == flymem("list", store, "--json").json
