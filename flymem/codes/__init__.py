"""Vectors as a few dozen bytes, and the kernels that search them."""

from flymem.codes.base import Codec
from flymem.codes.flyhash import FlyHash
from flymem.codes.registry import load_codec, make_codec, parse_code
from flymem.codes.simhash import SimHash

__all__ = ["Codec", "FlyHash", "SimHash", "load_codec", "make_codec", "parse_code"]
