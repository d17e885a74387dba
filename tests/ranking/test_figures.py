"""The figures of docs/ranking.md, less a margin, on stores that no fit has seen."""

import numpy as np
import pytest

from benchmarks.quality import ask_memory, confidence_figures, load_set, score
from flymem import load_embedder
from flymem.embedders import DEFAULT_MODEL, TUNED_INT8_MODEL, TUNED_MODEL

LIVED_FLOORS = {
    ("recall@10", "changed"): 0.9,
    ("first", "changed"): 0.35,
    ("recall@10", "stable"): 0.94,
    ("first", "stable"): 0.7,
    ("recall@10", "past"): 0.92,
    ("recall@10", "list"): 0.57,
    ("recall@10", "recent"): 0.85,
    ("recall@10", "typo"): 0.87,
}


def test_lived_stores():
    stores = load_set("lived")
    rankings = ask_memory(stores, 10)
    figures = score("lived", stores, rankings)
    assert {key: figures[key].mean for key, floor in LIVED_FLOORS.items() if figures[key].mean < floor} == {}
    auroc, right_when_sure = confidence_figures("lived", stores, rankings)
    assert auroc > 0.84
    assert right_when_sure.mean > 0.9


def test_locomo(public_data):
    stores = load_set("locomo", public_data)
    assert score("locomo", stores, ask_memory(stores, 10))["recall@10", "overall"].mean > 0.8


def test_the_tuned_model_never_changes_under_its_name():
    """Stores hold its codes, so other adapters need another name."""
    texts = ["I moved to Lisbon last week.", "Where do I live?"]
    tuned, plain = (load_embedder(name)(texts) for name in (TUNED_MODEL, DEFAULT_MODEL))
    assert tuned[:, :3] == pytest.approx(np.array([[0.14, -0.075, 0.072], [0.123, -0.048, 0.105]]), abs=2e-3)
    assert (tuned * plain).sum(1).max() < 0.99
    assert (tuned * load_embedder(TUNED_INT8_MODEL)(texts)).sum(1) == pytest.approx([0.99, 0.99], abs=0.005)
