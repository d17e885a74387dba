"""Saving and loading, for every method."""

import copy
import os

import numpy as np
import pytest

from flymem import FlyHash, load_retriever, make_retriever
from flymem.codes import partitioned_index
from flymem.errors import DataError
from flymem.retrievers import CodeRetriever, file
from tests.retrievers.test_contract import VECTOR_METHODS, fill, items

OWN = ["flyhash-8-of-300", "simhash-64", "compact-68", "partitioned-68", "dense", "bm25"]
QUERIES = items(np.arange(0, 2400, 40))


@pytest.fixture(autouse=True)
def small_indexes_have_lists(monkeypatch):
    monkeypatch.setattr(partitioned_index, "FEWEST_FOR_LISTS", 600)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my index"


def used(method):
    """An index that has grown in steps, with removals, replacements and ids out of order."""
    index = make_retriever(method, seed=3, threads=1)
    for first, stop in (0, 300), (300, 1900), (1900, 2000):
        index.add(np.arange(first, stop)[::-1], **items(np.arange(first, stop)[::-1]))
    index.remove(np.arange(0, 2000, 80))
    index.add([40, 2**62], **items([2040, 2080]))
    return index


def assert_same(index, other):
    assert len(index) == len(other)
    for allowed in None, np.arange(0, 2000, 7):
        np.testing.assert_array_equal(*(one.search(**QUERIES, allowed=allowed) for one in (index, other)))


@pytest.mark.parametrize("method", [*VECTOR_METHODS, "bm25"])
def test_a_loaded_index_answers_and_changes_as_the_saved_one(method, path):
    index = used(method)
    before = index.search(**QUERIES)
    index.save(path)
    saved, loaded = path.read_bytes(), load_retriever(str(path), threads=1)
    np.testing.assert_array_equal(loaded.search(**QUERIES), before)
    assert_same(index, loaded)
    assert (0 in loaded, 1 in loaded, 2**62 in loaded) == (False, True, True)
    for one in index, loaded:
        one.remove([120])
        one.add(np.arange(2100, 2900), **items(np.arange(2100, 2900)))
    assert loaded.search(**items([2500, 2040, 7])).ids[:, 0].tolist() == [2500, 40, 7]
    if method != "hnsw":  # Its file leaves out the state of its random numbers.
        assert_same(index, loaded)
    assert path.read_bytes() == saved
    loaded.save(path)
    assert_same(loaded, load_retriever(path))


@pytest.mark.parametrize("method", [*VECTOR_METHODS, "bm25"])
@pytest.mark.parametrize("once_held", [0, 5])
def test_an_empty_index_is_saved(method, once_held, path):
    index = make_retriever(method)
    fill(index, once_held)
    index.remove(np.arange(once_held))
    index.save(path)
    loaded = load_retriever(path)
    assert (len(loaded), loaded.search(**items([1]), k=1).ids.tolist()) == (0, [[-1]])
    fill(loaded, 20)
    assert loaded.search(**items([4])).ids[0, 0] == 4


def test_a_retriever_over_a_given_code_is_saved(path):
    index = CodeRetriever(FlyHash(128, active_bits=2100, units=5000, seed=4))
    fill(index, 50)
    index.save(path)
    assert_same(index, load_retriever(path))


@pytest.mark.parametrize("method", ["compact-68", "partitioned-68"])
def test_codes_are_mapped_and_a_copy_outlives_them(method, path):
    index = used(method)
    index.save(path)
    loaded = load_retriever(path)
    with open("/proc/self/maps") as maps:  # noqa: PTH123
        assert str(path) in maps.read()
    copied = copy.deepcopy(loaded)
    del loaded
    path.write_bytes(b"")
    assert_same(index, copied)


def test_the_words_of_a_removed_text_are_not_saved(path):
    index = make_retriever("bm25")
    fill(index, 50)
    index.add([99], texts=["zanzibar \ud800"])
    index.save(path)
    assert b"zanzibar" in path.read_bytes()
    index.remove([99])
    index.save(path)
    assert b"zanzibar" not in path.read_bytes()


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    index = used("compact-68")
    index.save(path)
    saved = path.read_bytes()
    index.remove([1])

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DataError, match="No space left"):
        index.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (saved, [path])


@pytest.mark.parametrize("method", [*OWN, "hnsw", "rabitq-4"])
def test_a_cut_or_a_flipped_bit_is_refused(method, path):
    index, random = used(method), np.random.default_rng(0)
    index.save(path)
    saved = path.read_bytes()
    for size in 10, 39, 64, 128, len(saved) // 128 * 64, len(saved) - 64, len(saved) - 1:
        path.write_bytes(saved[:size])
        with pytest.raises(DataError, match="truncated"):
            load_retriever(path)
    refused = 0
    for place in [*range(0, 60, 3), *random.integers(0, len(saved), 40)]:
        path.unlink()
        path.write_bytes(saved[:place] + bytes([saved[place] ^ 4]) + saved[place + 1 :])
        try:
            assert_same(index, load_retriever(path))  # The bit was padding.
        except DataError:
            refused += 1
    assert refused >= 55


@pytest.mark.parametrize("content", [b"", b"\x80\x04pickled", b"SQLite format 3\0" + bytes(4080)])
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(DataError, match="is not an index"):
        load_retriever(path)


def test_a_missing_file_a_folder_and_a_later_format_are_named(path, monkeypatch):
    for target, cause in (path, "No such file"), (path.parent, "directory"):
        with pytest.raises(DataError, match=cause):
            load_retriever(target)
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT", 2)
        make_retriever("dense").save(path)
    with pytest.raises(DataError, match="upgrade flymem"):
        load_retriever(path)


def arrays_in(state):
    for name, value in state.items() if isinstance(state, dict) else enumerate(state):
        if isinstance(value, np.ndarray) and value.ndim:
            yield state, name
        elif isinstance(value, dict | list):
            yield from arrays_in(value)


@pytest.mark.parametrize("method", OWN)
def test_arrays_that_would_lead_a_kernel_astray_are_refused_despite_good_checksums(method, path):
    used(method).save(path)
    state, indexes = file.read_state(path), {"shuffles", "inputs", "slots", "owners", "starts", "terms"}
    for holder, name in list(arrays_in(state)):
        good = holder[name]
        spoilt = [good[..., None], good.astype(np.float64)]
        spoilt += [] if name in {"shuffles", "anchors", "limits"} else [good[:-1]]
        spoilt += [np.full_like(good, np.iinfo(good.dtype).max)] if name in indexes else []
        for holder[name] in spoilt if good.size else ():
            file.write_state(path, state)
            with pytest.raises(DataError, match="damaged"):
                load_retriever(path)
        holder[name] = good
