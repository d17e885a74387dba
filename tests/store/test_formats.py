"""A store of each format, as its release wrote it. Neither they nor their dumps may ever be made anew."""

import json
import shutil
from pathlib import Path

import pytest

from flymem import Memory
from flymem.store import FORMAT

STORES = {number: Path(__file__).with_name(f"format-{number}.flymem") for number in range(1, FORMAT + 1)}


@pytest.fixture(params=STORES)
def store(request):
    return STORES[request.param]


@pytest.fixture
def memory(store, tmp_path):
    with Memory(shutil.copy(store, tmp_path), namespace="users/ada") as memory:
        yield memory


def dump_of(store):
    return [json.loads(line) for line in store.with_suffix(".jsonl").read_text("utf-8").splitlines()]


def as_in(old, new):
    """`new` without the fields that later formats added."""
    if isinstance(old, list):
        return [as_in(*pair) for pair in zip(old, new, strict=True)]
    if isinstance(old, dict) and "version" in old:
        return {name: as_in(old[name], new[name]) for name in old}
    return new


def test_every_field_and_version_is_there(memory, store):
    assert as_in(dump_of(store), list(memory.dump(memory.namespaces()))) == dump_of(store)


@pytest.mark.parametrize(
    ("text", "id"),
    [
        ("I'm allergic to peanuts", "allergy"),
        ("The spare key is under the flowerpot.", "long"),
        ("I work at the library", "job"),
    ],
)
def test_its_codes_still_mean_what_they_did(memory, text, id):
    hit = memory.recall(text)[0]
    assert (hit.id, hit.similarity) == (id, pytest.approx(1, abs=0.08))


def test_it_takes_writes(memory):
    memory.remember("My cat is called Miso", id="cat")
    assert memory.recall("pet")[0].id == "cat"
    assert memory.forget("job") == 2
