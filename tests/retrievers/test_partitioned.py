"""`partitioned-N` against `compact-N`, which scans the same codes whole."""

import numpy as np
import pytest

from flymem import make_retriever
from flymem.codes import partitioned_index
from tests.vectors import clustered, overlap, top_ids, unit

COUNT, DIM = 60_000, 96


def topics(count, seed=0, cone=0.0):
    """Vectors topic by topic, as texts arrive, each topic with narrower ones inside it."""
    random = np.random.default_rng(seed)
    wide, narrow = (unit(random.standard_normal((number, DIM))) for number in (40, 1200))
    which = np.sort(random.integers(0, len(narrow), count))
    spread = unit(wide[which // 30] + narrow[which] + unit(random.standard_normal((count, DIM))))
    return unit(cone**0.5 * wide[0] + (1 - cone) ** 0.5 * spread)


def filled(method, vectors, step=None, threads=2):
    index = make_retriever(method, threads=threads)
    for start in range(0, len(vectors), step or len(vectors)):
        rows = np.arange(start, min(start + (step or len(vectors)), len(vectors)))
        index.add(rows, vectors=vectors[rows])
    return index


def held_out(vectors):
    return np.delete(vectors, np.s_[::200], axis=0), vectors[::200]


def recall(index, stored, queries, k=10, **options):
    return overlap(index.search(vectors=queries, k=k, **options).ids, top_ids(queries @ stored.T, k))


@pytest.fixture
def full_scans(monkeypatch):
    """How many queries each scan of a whole partitioned index was for."""
    counts, real = [], partitioned_index.BlockSearch.search

    def counted(index, queries, *rest):
        if isinstance(index, partitioned_index.PartitionedIndex):
            counts.append(len(queries))
        return real(index, queries, *rest)

    monkeypatch.setattr(partitioned_index.BlockSearch, "search", counted)
    return counts


@pytest.fixture(scope="module")
def stored():
    return topics(COUNT)


@pytest.fixture(scope="module")
def pair(stored):
    return filled("partitioned-52", stored), filled("compact-52", stored)


@pytest.mark.parametrize(
    ("size", "cone", "step"), [(52, 0, None), (52, 0, 37), (52, 0.8, 5000), (12, 0, None)], ids=str
)
def test_it_reads_a_part_and_misses_little_more_than_a_full_scan(size, cone, step, full_scans):
    stored, queries = held_out(topics(COUNT, cone=cone))
    index, whole = (filled(f"{family}-{size}", stored, step) for family in ("partitioned", "compact"))
    assert recall(index, stored, queries) > recall(whole, stored, queries) - 0.02
    assert sum(full_scans) < len(queries) // 20


@pytest.mark.parametrize("k", [1, 10, 300])
@pytest.mark.parametrize("kind", ["no structure", "smooth", "queries apart"])
def test_it_reads_on_where_lists_say_little(kind, k, stored, pair):
    random = np.random.default_rng(1)
    if kind == "queries apart":
        queries = unit(stored[::200] + 2 * unit(random.standard_normal((300, DIM))))
    else:
        vectors = clustered(40_000, DIM) if kind == "smooth" else unit(random.standard_normal((40_000, DIM)))
        stored, queries = held_out(vectors)
        pair = filled("partitioned-52", stored), filled("compact-52", stored)
    assert recall(pair[0], stored, queries, k) > recall(pair[1], stored, queries, k) - 0.02


def test_more_effort_finds_more_and_scores_are_those_of_the_code():
    stored, queries = held_out(clustered(COUNT, DIM))
    index, whole = filled("partitioned-52", stored), filled("compact-52", stored).search(vectors=queries)
    found = [index.search(vectors=queries, effort=effort) for effort in (0.02, 0.2, 1, np.inf)]
    shares = [overlap(one.ids, whole.ids) for one in found]
    assert shares == sorted(shares)
    assert shares[0] < 0.9 < 0.99 < shares[-1]
    same = found[0].ids == whole.ids
    np.testing.assert_array_equal(found[0].scores[same], whole.scores[same])
    assert all(len(set(row)) == 10 for one in found for row in one.ids.tolist())


def test_a_batch_gives_what_its_queries_give_alone(stored, pair):
    queries = unit(stored[::400] + np.random.default_rng(0).standard_normal((150, DIM)) * 0.15)
    alone = [pair[0].search(vectors=query[None]).ids[0] for query in queries]
    np.testing.assert_array_equal(pair[0].search(vectors=queries).ids, alone)


@pytest.mark.parametrize(
    "allowed", [np.arange(5), np.arange(0, COUNT, 97), np.arange(COUNT // 2, COUNT)], ids=len
)
def test_a_filter_loses_nothing_even_far_from_the_query(allowed, stored, pair):
    np.testing.assert_array_equal(*(one.search(vectors=stored[:9000:100], allowed=allowed) for one in pair))


def test_changes_agree_with_a_dictionary_across_splits_and_compactions(stored, monkeypatch):
    monkeypatch.setattr(partitioned_index, "FEWEST_FOR_LISTS", 4000)
    random, index, model = np.random.default_rng(2), make_retriever("partitioned-52"), {}
    for rows in np.array_split(np.arange(COUNT), 40):
        ids, gone = random.integers(0, 30_000, len(rows)), random.integers(0, 30_000, 300)
        index.add(ids, vectors=stored[rows])
        index.remove(gone)
        model.update(zip(ids.tolist(), rows.tolist(), strict=True))
        model = {id_: model[id_] for id_ in model.keys() - set(gone.tolist())}
        some = random.choice(list(model), 50)
        found, scores = index.search(vectors=stored[[model[id_] for id_ in some]])
        assert (len(index), found[:, 0].tolist()) == (len(model), some.tolist())
        cosines = np.einsum(
            "qkd,qd->qk", stored[np.vectorize(model.get)(found)], stored[[model[i] for i in some]]
        )
        np.testing.assert_allclose(scores, cosines, atol=0.1)


def test_a_query_whose_whole_topic_was_removed_finds_the_next_best(stored):
    index, whole = filled("partitioned-52", stored), filled("compact-52", stored)
    for one in index, whole:
        one.remove(np.arange(9000))
    assert overlap(*(one.search(vectors=stored[:8000:40]).ids for one in (index, whole))) > 0.97


def test_many_equal_vectors_are_held_and_tie_by_id(stored):
    vectors = np.concatenate([np.tile(stored[0], (40_000, 1)), stored[1::20], np.tile(-stored[0], (3000, 1))])
    index = filled("partitioned-52", vectors, step=4000)
    assert index.search(vectors=stored[[1, 21]], k=1).ids.tolist() == [[40_000], [40_001]]
    index = filled("partitioned-52", vectors)
    assert index.search(vectors=stored[:1], k=3).ids.tolist() == [[0, 1, 2]]


def test_lists_add_a_third_of_a_head_and_14_bytes(pair):
    assert pair[0].bytes_per_vector < 52 + 16 / 3 + 14
    assert pair[0].nbytes < pair[0].fixed_bytes + COUNT * (pair[0].bytes_per_vector + 8 + 2)


def test_threads_do_not_change_the_lists(stored, pair):
    alone, queries = filled("partitioned-52", stored, threads=1), unit(stored[:300] + stored[-300:])
    np.testing.assert_array_equal(*(one.search(vectors=queries, effort=0.05).ids for one in (alone, pair[0])))
