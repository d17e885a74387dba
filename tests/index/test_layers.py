"""Packed columns and layers, against plain numpy."""

import random

import numpy as np
import pytest
from xxhash import xxh3_64_hexdigest

from flymem.codes import make_codec
from flymem.index.conditions import one_of, passing
from flymem.index.facts import label_field
from flymem.index.layer import Layer, checked_layer, packed
from flymem.index.segment import LAYERS, RECIPE, Builder
from flymem.index.snapshot import SearchIndex, Snapshot
from flymem.index.terms import hashed
from flymem.kernels.packed import ADDRESS, BITS, pack, unpack
from flymem.memory.drafts import draft_of
from flymem.ranking.pool import gather
from flymem.retrievers import BM25Retriever
from flymem.text.tokens import tokenize

CODEC = make_codec("compact-16", 64)
TEXTS = [
    "I moved to Łódź in v2.1, really?",
    "北京的天气",
    "fooBar a@b.org running ran runs",
    "the",
    "tea " * 300,
]


def row_of(key, text, **fields):
    fields = {
        "speaker": f"P{key % 3}",
        "session": f"s{key // 4}",
        "at": f"2026-01-{1 + key % 28:02}",
    } | fields
    codes = bytes((key * 7 + n) % 256 for n in range(16 * (1 + key % 3)))
    return draft_of({"text": text, **fields}, "").row._replace(key=key, codes=codes)


def sample():
    rows = [row_of(2 * n, text, metadata={"n": n, "tags": [text]}) for n, text in enumerate(TEXTS)]
    rows.append(row_of(99, "hidden", at=None)._replace(codes=None))
    builder = Builder(CODEC)
    return builder.rebuilt([], [builder.tables_of(rows)], range(100))[0]


@pytest.mark.parametrize("bits", [0, 1, 7, 13, 31, 56, 57, 63, 64])
def test_columns_come_back_from_as_few_bits_as_they_need(bits):
    rng, low = np.random.default_rng(bits), -(2**63) if bits == 64 else -5
    high = low + 2**bits - 1
    columns = [
        np.append(rng.integers(low, high, size, endpoint=True), [low, high]) for size in (0, 1, 62, 200)
    ]
    columns.insert(2, np.empty(0, np.int64))
    described, words = pack(np.concatenate(columns), np.array(list(map(len, columns))))
    described[:, ADDRESS] += words.ctypes.data
    assert [unpack(described[None], 0, n).tolist() for n in range(5)] == [c.tolist() for c in columns]
    assert described[0, BITS] == (bits if bits <= 56 else 64)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_made_again_from_its_table(name):
    layer = sample().layers[name]
    again = packed(layer.table(), layer.header.head_bytes)
    assert (
        again.buffer.tobytes() == layer.buffer.tobytes() == checked_layer(layer.buffer.data).buffer.tobytes()
    )


def test_the_recipe_changes_whenever_the_bytes_do():
    """If this fails, stored segments would be read wrongly: change RECIPE, and then both values here."""
    digest = xxh3_64_hexdigest(b"".join(layer.buffer.tobytes() for layer in sample().layers.values()))
    assert (RECIPE.split(b", stemmer")[0], digest) == (b"layout 1, tokenizer 1", "f024fff0929aec8d")


def test_bm25_across_segments_is_the_retrievers():
    rng, builder, retriever = random.Random(0), Builder(CODEC), BM25Retriever()
    texts = [
        " ".join(f"w{int(rng.paretovariate(0.5)) % 50}" for _ in range(rng.randint(1, 40)))
        for _ in range(300)
    ]
    retriever.add(range(300), texts=texts)
    rows = [row_of(key, text) for key, text in enumerate(texts)]
    parts = [
        builder.rebuilt([], [builder.tables_of(rows[at : at + 70])], range(300))[0]
        for at in range(0, 300, 70)
    ]
    index = SearchIndex([part.layers["search"] for part in parts], CODEC)
    for query in ("w1", "w2 w7 w30", "w49 unknown", "w3 w3 w4"):
        found = index.matching(hashed(tokenize(query)), 15, None)
        expected = retriever.search(texts=[query], k=15).ids[0]
        assert index.keys_of(found[found >= 0]).tolist() == expected[expected >= 0].tolist()


@pytest.mark.parametrize("name", LAYERS)
def test_bytes_that_pass_the_check_are_safe_to_read(name):
    """A checksum catches accidents. Bytes that were made to match theirs must still not crash a kernel."""
    rng, content, refused = random.Random(0), sample().layers[name].buffer.tobytes(), 0
    for _ in range(1500):
        damaged = bytearray(content)
        damaged[rng.randrange(len(content) if rng.random() < 0.5 else 560)] ^= 1 << rng.randrange(8)
        layer = checked_layer(memoryview(damaged))
        if layer is None or layer.header != Layer(np.frombuffer(content, np.uint8)).header:
            refused += layer is None
            continue
        packed(layer.table(), layer.header.head_bytes)
        if name == "filters":
            passing(one_of(label_field("speaker"), ["P0"]), Snapshot([layer]), None)
            continue
        index = SearchIndex([layer], CODEC)
        seeds = np.append(
            index.nearest(np.ones(64, np.float32), 9, None), index.matching(hashed(["tea"]), 9, None)
        )
        assert len(gather(index.columns, seeds, 18, index.everything)) <= 65
    assert refused > 300
