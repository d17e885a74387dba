import numpy as np
import pytest

from benchmarks.templated import average_precisions
from benchmarks.templated_set import PARAPHRASES, generate


def test_the_set_has_the_papers_shape():
    data = generate()
    assert (len(set(data.memories)), len(set(data.questions))) == (6000, 150)
    for question, position in zip(data.questions, data.asked, strict=True):
        fact = data.facts[position]
        stated = data.memories[position * PARAPHRASES :][:PARAPHRASES]
        assert all(fact.person in text and fact.value in text for text in stated)
        assert fact.person in question


def test_average_precision():
    relevant = np.array([[1, 1, 0, 0], [0, 1, 0, 1], [1, 0, 0, 0]], bool)
    assert average_precisions(relevant, 2) == pytest.approx([1, 0.5, 0.5])
