"""The fitted numbers. `python -m benchmarks.fit_ranker` writes the file."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from flymem.arrays import Floats
from flymem.memory.search.signals import SIGNALS

WEIGHTS_FILE = Path(__file__).with_name("weights.json")


@dataclass(frozen=True)
class Weights:
    signals: Floats
    """One row for each setting, one column for each signal."""
    reranker: dict[str, float]
    stored: dict[str, float]
    complete: dict[str, float]
    """The two logistic models of `confidence`, by clue."""
    calibrated_for: tuple[str, ...]
    fitted_on: dict[str, str]
    """What was used of each data set, by the name that `bench` knows it by."""


@cache
def shipped_weights() -> Weights:
    fields = json.loads(WEIGHTS_FILE.read_bytes())
    signals = np.array([fields["signals"][name] for name in SIGNALS], np.float32).T.copy()
    return Weights(**fields | {"signals": signals, "calibrated_for": tuple(fields["calibrated_for"])})
