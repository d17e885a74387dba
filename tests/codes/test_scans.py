"""Every kernel against plain numpy. `test_targets` runs this file again for other processors."""

import numpy as np
import pytest

from flymem import FlyHash, SimHash
from flymem.codes import block_index, make_codec
from flymem.retrievers import BM25Retriever, CodeRetriever
from tests.vectors import clustered, overlap, top_ids


def filled(codec, vectors, threads=1):
    index = CodeRetriever(codec, threads)
    index.add(np.arange(len(vectors)), vectors=vectors)
    return index


@pytest.mark.parametrize(("bits", "count"), [(5, 70), (136, 3000), (380, 2000), (1100, 1500)])
def test_simhash_ranks_by_hamming_distance(bits, count):
    vectors, codec = clustered(count + 7, 48), SimHash(48, bits)
    stored, queries = vectors[7:], vectors[:7]
    distances = np.bitwise_count(codec.encode(queries)[:, None] ^ codec.encode(stored)).sum(axis=2, dtype=int)
    ids, scores = filled(codec, stored).search(vectors=queries, k=9)
    np.testing.assert_array_equal(ids, top_ids(-distances, 9))
    np.testing.assert_allclose(scores, np.cos(np.pi * np.sort(distances)[:, :9] / bits), atol=1e-6)


@pytest.mark.parametrize("count", [30, 1030, 34_001])
def test_flyhash_ranks_by_hamming_distance(count):
    vectors, codec = clustered(count + 5, 40), FlyHash(40, active_bits=9, units=150)
    bitmaps = np.zeros((len(vectors), 150), np.float32)
    np.put_along_axis(bitmaps, codec.encode(vectors).astype(int), 1, axis=1)
    index = filled(codec, vectors[5:])
    ids, scores = index.search(vectors=vectors[:5], k=20)
    np.testing.assert_array_equal(ids, top_ids(bitmaps[:5] @ bitmaps[5:].T, 20))
    np.testing.assert_array_equal(scores[0], index.score(vectors[0], ids[0]))


@pytest.mark.parametrize(
    ("dim", "size"),
    [(8, 48), (32, 8), (32, 17), (100, 8), (100, 31), (384, 16), (384, 60), (384, 196), (1000, 300)],
)
def test_compact_scores_are_products_with_the_unpacked_codes(dim, size):
    vectors = clustered(4006, dim, cone=0.4)
    stored, queries = vectors[6:], vectors[:6]
    codec = make_codec(f"compact-{size}", dim, centre=stored.mean(axis=0))
    assert codec.code_bytes <= size
    products = queries @ codec.unpack(codec.pack(stored)).T
    index = filled(codec, stored)
    ids, scores = index.search(vectors=queries, k=5)
    np.testing.assert_allclose(scores, np.take_along_axis(products, ids, 1), atol=1e-4)
    np.testing.assert_allclose(index.score(queries[0], np.arange(4000)), products[0], atol=1e-4)
    assert overlap(ids, top_ids(products, 5)) >= 0.9


def test_one_query_gives_the_same_on_several_threads(monkeypatch):
    monkeypatch.setattr(block_index, "_BYTES_WORTH_A_THREAD", 1000)
    vectors, codec = clustered(9001, 64), make_codec("compact-20", 64)
    alone, shared = (filled(codec, vectors[1:], threads).search(vectors=vectors[:1]) for threads in (1, 3))
    np.testing.assert_array_equal(alone.ids, shared.ids)


@pytest.mark.parametrize("query", ["w1 w77 w200 w77 unheard", "wbz wdd wbz"], ids=["common", "rare"])
def test_bm25_postings_agree_with_scoring_each_row(query):
    words = np.random.default_rng(0).zipf(1.4, (34_500, 5)) % 500
    texts = [" ".join(f"w{word}" for word in row[: 1 + row[0] % 5]) for row in words]
    texts[::150] = [f"{text} wbz" for text in texts[::150]]
    texts[::100] = [f"{text} wdd" for text in texts[::100]]
    index = BM25Retriever()
    index.add(np.arange(34_000), texts=texts[:34_000])
    index.add(np.arange(34_000, 34_500), texts=texts[34_000:])
    every = index.score(query, np.arange(34_500))
    ids, scores = index.search(texts=[query], k=300)
    np.testing.assert_array_equal(ids, top_ids(every[None], 300))
    np.testing.assert_array_equal(scores[0], every[ids[0]])
