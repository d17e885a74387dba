"""A damaged file may give wrong text, since SQLite keeps no checksums. It must not give a traceback."""

import random
import shutil

import pytest

from flymem.errors import FlymemError, StoreError
from tests.memory.helpers import opened
from tests.store.test_file import run_sql

CALLS = [
    lambda memory: [record.to_dict() for record in memory.list()],
    lambda memory: memory.context("note é", where={"n": {"$gte": 1}}, speaker="Adá", since="2020-01-01"),
    lambda memory: [hit.to_dict() for hit in memory.recall("note Adá last week", k=40, stream=True)],
    lambda memory: (list(memory.dump()), memory.stats(), memory.history("0")),
    lambda memory: (memory.revise("1", "changed"), memory.remember("new"), memory.recall("new")),
    lambda memory: memory.forget("0"),
    lambda memory: memory.reindex(),
]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "agent.db"
    with opened(path) as memory:
        for n in range(12):
            fields = {"speaker": "Adá", "session": "one", "metadata": {"n": n}, "expires": "2200-01-01"}
            memory.remember(f"note é {n}", id=str(n), sources=["0"] * (n > 8), derived=n > 9, **fields)
        memory.revise("0", "revised é")
    return path


def failures(path):
    """What each call raised. An error that is not ours fails the test."""
    found = []
    for call in CALLS:
        try:
            with opened(path) as memory:
                call(memory)
        except FlymemError as error:
            found.append(error)
    return found


def test_a_flipped_bit_is_an_error_of_ours_or_none(sound, tmp_path, flips=150):
    content, rng, noticed = sound.read_bytes(), random.Random(0), 0
    used = [at for at in range(len(content)) if any(content[at : at + 4])]
    for trial in range(flips):
        damaged = bytearray(content)
        damaged[rng.choice(used)] ^= 1 << rng.randrange(8)
        (path := tmp_path / f"{trial}.db").write_bytes(damaged)
        noticed += bool(failures(path))
    assert noticed > flips // 10


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE memories SET text = CAST(x'ff' AS TEXT)",
        "UPDATE memories SET text = x'41'",
        "UPDATE memories SET metadata = '{\"n\":'",
        "UPDATE memories SET metadata = '7'",
        "UPDATE memories SET sources = '[\"0' WHERE sources NOT NULL",
        "UPDATE memories SET instant = 1 << 62",
        "UPDATE memories SET utc_offset = 1 << 20",
        "UPDATE memories SET expires = 'x'",
        "UPDATE memories SET codes = x'00'",
        "UPDATE memories SET codes = x''",
        "UPDATE namespaces SET loose_bytes = 'x'",
        "UPDATE profile SET probes = x'00'",
        "UPDATE profile SET codec = x'00'",
        "UPDATE namespaces SET version = 'x'",
        "DELETE FROM profile",
    ],
)
def test_a_value_that_flymem_cannot_have_written_is_called_damage(sound, tmp_path, damage):
    path = shutil.copy(sound, tmp_path)
    run_sql(path, damage)
    first = failures(path)[0]
    assert isinstance(first, StoreError) and "damaged" in str(first)
