import json
import zlib

import numpy as np
import pytest

from flymem import Memory


def word_counts(texts):
    """A quick embedder for tests that are not about meaning."""
    vectors = np.full((len(texts), 64), 0.01, np.float32)
    for row, text in zip(vectors, texts, strict=True):
        for word in text.lower().split():
            row[zlib.crc32(word.encode()) % 64] += 1
    return vectors


@pytest.fixture
def location(new_location):
    """Where a store does not exist yet."""
    return str(new_location())


@pytest.fixture
def memory(location):
    with Memory(location, embedder=word_counts) as opened:
        yield opened


@pytest.fixture
def write(tmp_path):
    """Saves text, bytes or a JSON value under a name."""

    def save(name, content):
        content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
