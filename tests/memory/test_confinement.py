"""A `Memory` that was given a namespace stays in it, and a dump is of one moment."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from flymem.errors import InputError
from flymem.integrations.importers import import_files
from tests.memory.helpers import embed_words, ids, opened


@pytest.fixture(params=["scope", "argument"])
def eve(request, memory, location):
    memory.scope("ada").remember("Ada's secret", id="a")
    with memory.scope("eve") if request.param == "scope" else opened(location, namespace="eve") as eve:
        yield eve


def test_a_dump_covers_the_namespace_given_or_those_named(eve, memory):
    eve.remember("Eve's own", id="e")
    assert [item["id"] for item in eve.dump()] == ["e"]
    assert [item["id"] for item in eve.dump(["ada"])] == ["a"]
    assert [item["id"] for item in memory.dump()] == ["a", "e"]


def test_an_upload_that_names_another_namespace_stays_in_its_own(eve, memory, tmp_path):
    [line] = memory.dump()
    (tmp_path / "upload.jsonl").write_text(json.dumps(line | {"id": "imported"}))
    assert import_files(eve, tmp_path / "upload.jsonl").added == 1
    eve.ingest([{"namespace": "ada", "id": "a", "text": "forged"}], existing="revise")
    eve.ingest([{"namespace": "ada", "id": "m", "role": "user", "content": "forged"}])
    assert [record.text for record in memory.scope("ada").list()] == ["Ada's secret"]
    assert ids(eve.list()) == ["imported", "a", "m"]


def test_several_namespaces_are_not_mixed_but_can_be_named(eve, memory):
    items = [{"namespace": name, "id": "n", "text": "note"} for name in ("bob", "cy", "eve")]
    with pytest.raises(InputError, match="mixed"):
        eve.ingest(items)
    with pytest.raises(InputError, match="'cy'"):
        eve.ingest(items, namespaces=["bob"])
    assert memory.namespaces() == ["ada"]
    assert eve.ingest([*items, "plain"], namespaces=["bob", "cy"]).added == 4
    assert memory.stats().namespaces == {"ada": 1, "bob": 1, "cy": 1, "eve": 2}


def test_a_missing_users_id_does_not_open_the_whole_store(location):
    with pytest.raises(InputError, match="namespace"):
        opened(location, namespace=None)


def test_a_dump_is_of_one_moment_and_holds_up_no_erasure(memory, other):
    def batch(text):
        return [{"namespace": name, "id": str(n), "text": text} for name in "ab" for n in range(200)]

    memory.ingest(batch("old"))
    dump = memory.dump()
    first = list(islice(dump, 1))
    other.ingest(batch("new"), existing="revise")
    assert memory.scope("b").forget("7") == 1
    assert [item["text"] for item in (*first, *dump)] == ["old"] * 400


def test_two_imports_at_once_that_both_count_from_one_keep_all_rows(memory, location, tmp_path):
    both_have_chosen_ids = threading.Barrier(2, timeout=30)

    def run(name):
        waits = [both_have_chosen_ids.wait]

        def embed(texts):
            if name in texts[0] and waits:
                waits.pop()()
            return embed_words(texts)

        (file := tmp_path / f"{name}.csv").write_text(
            "id,text\n" + "".join(f"{n},{name} {n}\n" for n in range(5))
        )
        with opened(location, embedder=embed) as own:
            return import_files(own, file).added, import_files(own, file).added

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, ["kiwi", "mango"])) == [(5, 0), (5, 0)]
    assert len({record.text for record in memory.list()}) == len(memory) == 10
