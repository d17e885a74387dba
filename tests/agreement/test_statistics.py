import numpy as np
import pytest

from flymem.evaluation.agreement import Grade, Verdict, summarise, wilson
from flymem.evaluation.agreement.statistics import paired_differences


def verdict(a, b, agree=False, abstained=False):
    return Verdict(Grade(a, abstained), Grade(b, abstained), agree)


@pytest.mark.parametrize(
    ("wrong", "agreed", "published"), [(2, 63, [3.2, 0.9, 10.9]), (15, 33, [45.5, 29.8, 62.0])]
)
def test_published_wrong_when_agreed(wrong, agreed, published):
    verdicts = [verdict(False, False, True)] * wrong + [verdict(True, True, True)] * (agreed - wrong)
    figures = summarise([*verdicts, *[verdict(False, False, True, True)] * 7, verdict(False, False)])
    estimate = figures["wrong_when_agreed"]
    assert [round(100 * x, 1) for x in (estimate.value, *estimate.wilson)] == published
    assert figures["wrong_when_agreed_with_abstentions"].value == (wrong + 7) / (agreed + 7)


def test_published_dependence():
    # A right 82, B right 94 and both wrong 64, of 160.
    cells = {(True, True): 80, (True, False): 2, (False, True): 14, (False, False): 64}
    figures = summarise([verdict(*cell) for cell, count in cells.items() for _ in range(count)])
    assert (figures["accuracy_a"].count, figures["accuracy_b"].count) == (82, 94)
    assert figures["both_wrong"].value == 0.4
    assert round(figures["both_wrong_if_independent"].value, 3) == 0.201
    assert round(figures["phi"].value, 2) == 0.81
    assert figures["both_wrong"].bootstrap == pytest.approx(figures["both_wrong"].wilson, abs=0.015)


@pytest.mark.parametrize("seed", range(3))
def test_phi_and_its_interval_match_a_plain_bootstrap(seed):
    rng = np.random.default_rng(seed)
    right = rng.random((200, 2)) + rng.random((200, 1)) > 1
    phi = summarise([verdict(*row) for row in right], seed)["phi"]
    resampled = [np.corrcoef(right[rng.integers(200, size=200)].T)[0, 1] for _ in range(2000)]
    assert phi.value == pytest.approx(np.corrcoef(right.T)[0, 1])
    assert phi.bootstrap == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.02)


def test_differences_are_paired():
    verdicts = [verdict(True, True), verdict(False, False)] * 20
    assert paired_differences(verdicts, verdicts)["both_wrong"].bootstrap == (0, 0)
    assert paired_differences(verdicts, [verdict(False, False)] * 40)["both_wrong"].value == 0.5


def test_undefined_figures_are_none():
    assert {estimate.value for estimate in summarise([]).values()} == {None}
    figures = summarise([verdict(False, False), verdict(False, True)])
    assert figures["phi"].value is figures["wrong_when_agreed"].value is None
    assert (wilson(0, 0), wilson(0, 9)[0], wilson(9, 9)[1]) == (None, 0, 1)
