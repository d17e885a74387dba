"""What every retriever promises."""

import gc
import multiprocessing
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from flymem import FlyHash, make_retriever
from flymem.codes import partitioned_index
from flymem.errors import InputError, MissingExtraError
from flymem.retrievers import CodeRetriever
from flymem.retrievers.rows import Rows
from tests.vectors import overlap, top_ids, unit

VECTOR_METHODS = [
    "flyhash-32",
    "simhash-256",
    "compact-16",
    "compact-68",
    "partitioned-68",
    "dense",
    "hnsw",
    "rabitq-1",
    "rabitq-4",
]
COUNT = 3000
VECTORS = unit(np.random.default_rng(0).standard_normal((COUNT, 128)))
TEXTS = np.array([f"note item{item}" for item in range(COUNT)], object)


@pytest.fixture(params=[*VECTOR_METHODS, "bm25"])
def index(request, monkeypatch):
    monkeypatch.setattr(partitioned_index, "FEWEST_FOR_LISTS", 600)
    return make_retriever(request.param, threads=2)


def items(rows):
    return {"texts": list(TEXTS[rows]), "vectors": VECTORS[rows]}


def fill(index, count):
    index.add(np.arange(count), **items(np.arange(count)))


def test_each_item_finds_itself_first_and_results_are_ordered(index):
    index.add(np.arange(500) * 2**40, **items(np.arange(500)))
    ids, scores = index.search(**items(np.arange(9)), k=7)
    assert (ids.shape, ids.dtype, scores.dtype, len(index)) == ((9, 7), np.int64, np.float32, 500)
    np.testing.assert_array_equal(ids[:, 0], np.arange(9) * 2**40)
    assert (np.diff(scores) <= 0).all()
    assert (np.diff(ids)[np.diff(scores) == 0] > 0).all()


def test_an_empty_index_and_a_large_k_pad(index):
    assert index.search(**items([0]), k=2).ids.tolist() == [[-1, -1]]
    index.add([], texts=[], vectors=np.zeros((0, 128)))
    index.remove([1])
    fill(index, 3)
    ids, scores = index.search(**items([1]), k=5)
    assert sorted(ids[0, :3]) == [0, 1, 2]
    assert (ids[0, 3:].tolist(), scores[0, 3:].tolist()) == ([-1, -1], [-np.inf, -np.inf])
    assert index.search(**items([]), k=5).ids.shape == (0, 5)


def test_ties_go_to_the_lower_id(index):
    index.add([9, 4, 7, 1, 8, 0], **items([0, 0, 0, 0, 0, 1]))
    assert index.search(**items([0]), k=5).ids.tolist() == [[1, 4, 7, 8, 9]]


def test_allowed_applies_before_the_cut(index):
    fill(index, COUNT)
    assert sorted(index.search(**items([5]), allowed=[2999, 17, 17, 1200, 10**9, -1]).ids[0]) == [-1] * 7 + [
        17,
        1200,
        2999,
    ]
    assert (index.search(**items([5]), allowed=[]).ids == -1).all()
    assert (index.search(**items([5, 6]), allowed=np.arange(0, COUNT, 2)).ids % 2 == 0).all()


def test_random_changes_agree_with_a_dictionary(index):
    random, model, unused = np.random.default_rng(1), {}, iter(range(COUNT))
    for step in range(80):
        ids = random.integers(0, 120, random.integers(1, 40)).tolist()
        if step == 40:
            ids = list(model)
        if step == 40 or random.random() < 0.35:
            index.remove(ids)
            model = {id_: row for id_, row in model.items() if id_ not in ids}
        else:
            rows = [next(unused) for _ in ids]
            index.add(ids, **items(rows))
            model.update(zip(ids, rows, strict=True))
        assert len(index) == len(model)
        assert [id_ for id_ in range(120) if id_ in index] == sorted(model)
        found = index.search(**items(list(model.values())), k=130).ids
        assert found[:, 0].tolist() == list(model)
        assert all(sorted(row[row >= 0]) == sorted(model) for row in found)


def test_nbytes_is_what_python_sees_allocated(index):
    fill(make_retriever("bm25"), COUNT)  # The tokenizer's cache belongs to no index.
    fill(index, 1)
    index.search(**items([0]))
    index.remove([0])
    before = index.nbytes
    tracemalloc.start()
    fill(index, COUNT)
    gc.collect()
    snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/flymem/*")])
    tracemalloc.stop()
    seen = sum(trace.size for trace in snapshot.traces)
    assert index.nbytes >= 0.9 * seen
    assert index.nbytes >= index.fixed_bytes + COUNT * index.bytes_per_vector > 0
    assert index.nbytes - before <= 2 * max(seen, COUNT * index.bytes_per_vector)


def test_searches_run_beside_changes_on_many_threads(index):
    fill(index, 1000)

    def work(worker):
        for turn in range(15):
            if worker % 3 == 0:
                rows = np.arange(1000, 1000 + 40 * turn)
                index.add(rows, **items(rows))
                index.remove(rows)
            assert index.search(**items([worker, 20]), k=3).ids[:, 0].tolist() == [worker, 20]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_searches(index):
    fill(index, COUNT)
    expected = index.search(**items(np.arange(400))).ids

    def check():
        sys.exit(int((index.search(**items(np.arange(400))).ids != expected).any()))

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_an_interrupted_add_adds_nothing(index, monkeypatch):
    fill(index, 20)
    real = Rows.append

    def interrupted(*_):
        monkeypatch.setattr(Rows, "append", real)
        raise KeyboardInterrupt

    monkeypatch.setattr(Rows, "append", interrupted)
    with pytest.raises(KeyboardInterrupt):
        index.add(np.arange(10, 40), **items(np.arange(100, 130)))
    index.add([777], **items([500]))
    assert (len(index), index.search(**items([500, 15])).ids[:, 0].tolist()) == (21, [777, 15])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["bm25", "compact-68"])
def test_a_fork_waits_for_a_change_in_another_thread(method):
    index, done = make_retriever(method), threading.Event()
    fill(index, COUNT)

    def rewrite():
        while not done.is_set():
            fill(index, COUNT)

    def check():
        index.add([COUNT], **items([7]))
        sys.exit(sorted(index.search(**items([7]), k=2).ids[0]) != [7, COUNT])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(rewrite)
        children = [multiprocessing.get_context("fork").Process(target=check, daemon=True) for _ in range(6)]
        for child in children:
            child.start()
            child.join(60)
        done.set()
    assert [child.exitcode for child in children] == [0] * 6


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda index: index.search(**items([0]), k=0), "k must"),
        (lambda index: index.search(**items([0]), k=2.5), "k must"),
        (lambda index: index.search(**items([0]), k=10**12), "k can be at most"),
        (lambda index: index.search(**items([0]), allowed=[True]), "allowed"),
        (lambda index: index.search(**items([0]), effort=0), "effort must"),
        (lambda index: index.search(**items([0]), effort=np.nan), "effort must"),
        (lambda index: index.search(**items([0]), effort="high"), "effort must"),
        (lambda index: index.search(), "pass (texts|vectors)="),
        (lambda index: index.add([1, 2], **items([0])), "2 ids for 1"),
        (lambda index: index.add([-1], **items([0])), "ids run from 0"),
        (lambda index: index.add([1.5], **items([0])), "int64"),
        (lambda index: index.add([7], texts="text", vectors=VECTORS[0]), "list of strings|shape"),
    ],
)
def test_bad_arguments_name_their_cause(index, call, cause):
    fill(index, 2)
    with pytest.raises(InputError, match=cause):
        call(index)
    assert len(index) == 2


@pytest.mark.parametrize("method", VECTOR_METHODS)
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (0, "all zeros")])
def test_a_bad_vector_is_named_and_changes_nothing(method, value, cause):
    index, spoilt = make_retriever(method, threads=2), np.tile(VECTORS, (2, 1))
    spoilt[5000] = value
    for size in (0, 5):
        fill(index, size)
        with pytest.raises(InputError, match=f"vector 5000 .*{cause}"):
            index.add(np.arange(6000), vectors=spoilt)
        with pytest.raises(InputError, match=f"vector 0 .*{cause}"):
            index.search(vectors=spoilt[5000:5001])
        assert len(index) == size
    with pytest.raises(InputError, match="dimension 64, but 128"):
        index.search(vectors=VECTORS[:1, :64])
    assert index.search(**items([3])).ids[0, 0] == 3


def test_only_whole_numbers_can_be_in_an_index(index):
    fill(index, 3)
    assert np.uint8(2) in index
    assert not any(thing in index for thing in (-1, 2**70, "1", 1.5, None, [1]))


@pytest.mark.parametrize("effort", [1e-9, 3, np.inf])
def test_any_effort_gives_k_results(index, effort):
    fill(index, COUNT)
    assert index.search(**items([5]), k=20, effort=effort).ids.min() >= 0


def test_hnsw_finds_more_with_more_effort():
    index = make_retriever("hnsw", threads=1)
    fill(index, COUNT)
    queries = unit(VECTORS[:200] + VECTORS[200:400])
    found = [index.search(vectors=queries, effort=effort).ids for effort in (0.3, 1, 4)]
    low, usual, high = (overlap(ids, top_ids(queries @ VECTORS.T, 10)) for ids in found)
    assert low < usual < high


def test_flyhash_takes_its_number_of_units():
    index, expected = (
        make_retriever("FlyHash-2500-of-4096", seed=5),
        CodeRetriever(FlyHash(128, 2500, 4096, 5)),
    )
    for one in index, expected:
        fill(one, 100)
    np.testing.assert_array_equal(index.search(vectors=VECTORS[:5]), expected.search(vectors=VECTORS[:5]))


@pytest.mark.parametrize("method", ["compact-68", "flyhash-32", "dense"])
def test_bfloat16_works_from_numpy_and_is_explained_from_torch(method):
    import ml_dtypes
    import torch

    index, halves = make_retriever(method), VECTORS[:50].astype(ml_dtypes.bfloat16)
    index.add(np.arange(50), vectors=halves)
    assert index.search(vectors=halves[7:8]).ids[0, 0] == 7
    for tensor in torch.ones(1, 128, dtype=torch.bfloat16), torch.ones(1, 128, requires_grad=True):
        with pytest.raises(InputError, match=r"\.float\(\)"):
            index.search(vectors=tensor)


@pytest.mark.parametrize(
    "method",
    [
        "partitioned-3",
        "flyhash-9-of-8",
        "simhash-8-of-9",
        "flyhash",
        "fly-32",
        "flyhash-0",
        "flyhash-2001",
        "rabitq-10",
        "",
        None,
    ],
)
def test_unknown_methods_are_refused(method):
    with pytest.raises(InputError, match=r"unknown method|takes an N"):
        make_retriever(method)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "hnswlib", None)
    with pytest.raises(MissingExtraError, match=r"\[baselines\]"):
        make_retriever("hnsw")
