from pathlib import Path

import pytest

from flymem import Memory
from tests.integrations.conftest import location, memory, word_counts, write  # noqa: F401

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def store():
    """A store in RAM, for tests that are about a reader and not about the database."""
    with Memory(embedder=word_counts) as opened:
        yield opened


def texts(opened):
    return [record.text for record in opened.list()]
