"""The fitted numbers. `python -m benchmarks.training` writes their files."""

import json
import math
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from flymem.arrays import Floats
from flymem.ranking.query import Kind

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
READINGS_FILE = Path(__file__).with_name("readings.npz")


@dataclass(frozen=True)
class Reading:
    """What can be read off one embedder's vectors. Nothing, for an embedder that was not fitted."""

    directions: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """Of a memory that tells of a change, and of one with substance."""
    scales: Floats = field(default_factory=lambda: np.array([[0, -2], [0, 0]], np.float32))
    """For each direction, the slope and the bias that turn a cosine with it into log odds."""
    kinds: Floats | None = None
    """For a question that asks for several things, and one about the past: a slope for each dimension, one
    for the wording's verdict, and a bias."""
    english_only: bool = False
    tuned: bool = False

    def kind_of(self, worded: Kind, vector: Floats, searched: int) -> Kind:
        """The kind of a question by its wording, put right by its vector and by what is being searched."""
        several, past, foreign = worded.several, worded.past, worded.foreign and self.english_only
        if self.kinds is not None and not foreign:
            sums, cues = (self.kinds[:, :-2] @ vector).tolist(), self.kinds[:, -2:].tolist()
            several, past = (
                (1 + math.tanh((total + slope * cue + bias) / 2)) / 2
                for total, (slope, bias), cue in zip(sums, cues, (several, past), strict=True)
            )
        return worded._replace(
            several=several,
            past=past,
            foreign=float(foreign),
            small_store=1 / (1 + (searched / 20) ** 2),
            tuned_model=self.tuned and not foreign,
        )


@dataclass(frozen=True)
class Weights:
    signals: dict[str, dict[str, float]]
    """For each signal: a term for each setting, and one for each trait of the question's kind."""
    updates: dict[str, dict[str, float]]
    """For each clue of a pair, and each trait of the kind: its weight for odds that flow each way."""
    reranker: dict[str, float]
    confidence: dict[str, dict[str, dict[str, float]]]
    """For each embedder, the two logistic models of `confidence`, by clue."""
    fitted_on: dict[str, str]
    """For each data set, the fingerprints of the stores that were used, with spaces between."""


@cache
def shipped_weights() -> Weights:
    return Weights(**json.loads(WEIGHTS_FILE.read_bytes()))


@cache
def shipped_reading(embedder: str | None) -> Reading:
    with np.load(READINGS_FILE) as arrays:
        prefix = f"{embedder}:"
        fields: dict[str, Any] = {
            name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)
        }
    return Reading(**{name: value if value.ndim else value.item() for name, value in fields.items()})
