"""A store that the first release wrote. Neither it nor its dump may ever be made anew."""

import json
import shutil
from pathlib import Path

import pytest

from flymem import Memory

STORE = Path(__file__).with_name("format-1.flymem")


@pytest.fixture
def memory(tmp_path):
    with Memory(shutil.copy(STORE, tmp_path), namespace="users/ada") as memory:
        yield memory


def as_in(old, new):
    """`new` without the fields that later formats added."""
    if isinstance(old, list):
        return [as_in(*pair) for pair in zip(old, new, strict=True)]
    if isinstance(old, dict) and "version" in old:
        return {name: as_in(old[name], new[name]) for name in old}
    return new


def test_every_field_and_version_is_there(memory):
    expected = [json.loads(line) for line in STORE.with_suffix(".jsonl").read_text("utf-8").splitlines()]
    found = list(memory.dump(memory.namespaces()))
    assert as_in(expected, found) == expected


@pytest.mark.parametrize(
    ("text", "id"),
    [("I'm allergic to peanuts", "allergy"), ("The spare key is under the flowerpot.", "long")],
)
def test_its_codes_still_mean_what_they_did(memory, text, id):
    hit = memory.recall(text)[0]
    assert (hit.id, hit.similarity) == (id, pytest.approx(1, abs=0.06))


def test_it_takes_writes(memory):
    memory.remember("My cat is called Miso", id="cat")
    assert memory.recall("pet")[0].id == "cat"
    assert memory.forget("job") == 2
