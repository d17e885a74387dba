import numpy as np
import pytest

from flymem import make_retriever
from flymem.codes import make_codec
from flymem.codes.compact import CODEWORD_WEIGHTS, PLANE_ENERGY, PLANE_WEIGHTS, rotation_for
from flymem.codes.compact_kernels import CODEWORDS
from flymem.codes.registry import codec_from, load_codec
from flymem.kernels.lanes import rotate
from tests.vectors import clustered, overlap, top_ids, unit


def recall(method, vectors, step=None, queries=100):
    stored, index = vectors[queries:], make_retriever(method)
    for start in range(0, len(stored), step or len(stored)):
        rows = np.arange(start, min(start + (step or len(stored)), len(stored)))
        index.add(rows, vectors=stored[rows])
    return overlap(index.search(vectors=vectors[:queries]).ids, top_ids(vectors[:queries] @ stored.T, 10))


def test_the_constants_are_least_squares_for_gaussians():
    gaussians = np.random.default_rng(0).standard_normal((100_000, 15))
    for width, weight in enumerate(CODEWORD_WEIGHTS, start=4):
        best = (gaussians[:, :width] @ CODEWORDS[:width]).max(axis=1)
        assert best.mean() / width == pytest.approx(weight, abs=0.004)
    for steps, energy in zip(PLANE_WEIGHTS, PLANE_ENERGY, strict=True):
        rest = gaussians
        for step in steps:
            rest = rest - step * np.sign(rest)
        assert 1 - (rest**2).mean() == pytest.approx(energy, abs=0.002)


@pytest.mark.parametrize("dim", [32, 40, 384, 1000, 4096])
def test_the_rotation_is_orthogonal_and_spreads_an_axis(dim):
    axes = np.eye(dim, 16, dtype=np.float32)
    lanes, shuffles = axes.ravel().copy(), rotation_for(dim, seed=1)
    lanes, spare = rotate(lanes, np.empty_like(lanes), shuffles, 1)
    rotated = lanes.reshape(dim, 16)
    np.testing.assert_allclose(rotated.T @ rotated, np.eye(16), atol=1e-5)
    assert np.abs(rotated).sum(axis=0).mean() / dim**0.5 > 0.72  # Gaussians give 0.8.
    np.testing.assert_allclose(rotate(lanes, spare, shuffles, -1)[0].reshape(dim, 16), axes, atol=1e-5)


@pytest.mark.parametrize("dim", [32, 100, 384, 4096])
def test_recall_grows_with_size_and_beats_simhash(dim):
    vectors = clustered(1100, dim)
    sizes = sorted({8, dim // 8 + 8, dim // 2 + 4})
    recalls = [recall(f"compact-{size}", vectors) for size in sizes]
    assert recalls == sorted(recalls)
    assert recalls[-1] > 0.85
    assert recalls[0] > recall("simhash-64", vectors)


@pytest.mark.parametrize("cone", [0, 0.75, 0.95])
def test_one_at_a_time_and_narrow_cones_cost_little(cone):
    vectors = clustered(2300, 256, cone=cone)
    bulk = recall("compact-40", vectors, queries=300)
    assert bulk > recall("compact-40", clustered(2300, 256), queries=300) - 0.04
    assert recall("compact-40", vectors, step=1, queries=300) > bulk - 0.02


def test_the_shortlist_grows_where_signs_say_little():
    structureless = unit(np.random.default_rng(0).standard_normal((20_100, 384)))
    assert recall("compact-196", structureless) > 0.8  # A shortlist of 100 gives 0.64.


def test_scores_estimate_the_cosine_without_bias():
    vectors = clustered(500, 384)
    for size in (16, 48, 196):
        codec = make_codec(f"compact-{size}", 384)
        assert (codec.unpack(codec.pack(vectors)) * vectors).sum(axis=1).mean() == pytest.approx(1, abs=0.02)


def test_a_projection_stored_with_four_planes_keeps_them():
    codec, vectors = make_codec("compact-256", 384), clustered(50, 384)
    state = {name: value for name, value in codec.state().items() if name != "planes"}
    stored = codec_from("compact-256", state)
    assert (codec.code_bytes, stored.code_bytes, load_codec(stored.dump()).code_bytes) == (240, 192, 192)
    np.testing.assert_array_equal(stored.pack(vectors), make_codec("compact-192", 384).pack(vectors))


def test_a_small_index_holds_no_vectors():
    index = make_retriever("compact-48")
    for id_, vector in enumerate(clustered(600, 384)):
        index.add([id_], vectors=[vector])
    assert index.bytes_per_vector == 48
    assert index.fixed_bytes < 5 * 8_500 + 6_200  # Five generations, and the running sum.
    assert index.nbytes - index.fixed_bytes < 600 * 56 * 1.4
