import tracemalloc

import numpy as np
import pytest

from flymem import FlyHash, SimHash
from flymem.codes import load_codec, make_codec
from flymem.errors import InputError
from tests.vectors import clustered


@pytest.mark.parametrize(
    ("dim", "active", "units"), [(384, 32, 2000), (50, 1, 7), (100, 64, 64), (77, 200, 4100)]
)
def test_flyhash_keeps_the_strongest_units(dim, active, units):
    vectors, fly = clustered(37, dim), FlyHash(dim, active_bits=active, units=units, seed=3)
    codes = fly.encode(vectors)
    assert codes.dtype == np.uint16
    assert (np.diff(codes.astype(int)) > 0).all()
    activations = vectors @ fly.projection.T
    kept = np.sort(np.take_along_axis(activations, codes.astype(int), 1))
    np.testing.assert_allclose(kept, np.sort(activations)[:, -active:], atol=1e-5)


def test_flyhash_units_sum_a_tenth_of_the_inputs_with_either_sign():
    projection = FlyHash(384).projection
    assert set(np.abs(projection).sum(axis=1)) == {38}
    assert set(projection.ravel()) == {-1, 0, 1}
    assert abs(projection.mean()) < 0.005


def test_flyhash_ties_go_to_lower_units():
    fly, one_hot = FlyHash(40, active_bits=150), np.eye(40)
    expected = np.sort(np.argsort(-fly.projection.T, kind="stable")[:, :150])
    np.testing.assert_array_equal(fly.encode(one_hot), expected)


@pytest.mark.parametrize("bits", [1, 13, 256])
def test_simhash_packs_signs_as_numpy_does(bits):
    vectors, sim = clustered(50, 64), SimHash(64, bits=bits)
    np.testing.assert_array_equal(sim.encode(vectors), np.packbits(vectors @ sim.projection.T > 0, axis=1))


@pytest.mark.parametrize("name", ["flyhash-32", "simhash-100", "compact-16", "compact-70"])
def test_a_dumped_codec_packs_the_same_bytes_at_any_scale(name):
    vectors = clustered(40, 200, cone=0.3)
    codec = make_codec(name, 200, seed=5, centre=vectors.mean(axis=0))
    codes = codec.pack(vectors)
    assert codes.shape == (40, codec.code_bytes)
    for scale in (1, 2.0**-80, 2.0**80):
        assert (load_codec(codec.dump()).pack(vectors * np.float32(scale)) == codes).mean() > 0.999
    assert (make_codec(name, 200, seed=6).pack(vectors) != codes).mean() > 0.5
    assert ((codec.unpack(codes) * vectors).sum(axis=1) > 0.3).all()


@pytest.mark.parametrize("codec", [FlyHash(64), SimHash(64, bits=2048)], ids=["flyhash", "simhash"])
def test_encoding_needs_bounded_memory(codec):
    vectors = np.random.default_rng(0).standard_normal((40_000, 64))
    codec.encode(vectors[:1])
    tracemalloc.start()
    codes = codec.encode(vectors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - codes.nbytes < 20e6  # All activations at once would take 320 MB.


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: FlyHash(384, active_bits=0), "active_bits"),
        (lambda: FlyHash(384, active_bits=50, units=40), "active_bits"),
        (lambda: FlyHash(384, units=70_000), "units"),
        (lambda: SimHash(0), "dim"),
        (lambda: SimHash(8, seed=-1), "seed"),
        (lambda: SimHash(8).encode(np.ones(8)), "shape"),
        (lambda: FlyHash(8).encode(np.ones((1, 9))), "dimension 9"),
        (lambda: SimHash(8).encode(np.zeros((1, 8))), "all zeros"),
        (lambda: FlyHash(8).encode([[np.inf] * 8]), "infinity"),
        (lambda: make_codec("compact-2", 64), "from 4"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()
