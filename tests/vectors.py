"""Seeded vectors and plain-numpy answers for the tests of codes and retrievers."""

import numpy as np


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def clustered(count, dim, seed=0, cone=0.0):
    """Unit vectors with near neighbours, as embeddings have. `cone` is about the cosine of a random pair."""
    random = np.random.default_rng(seed)
    topics = random.standard_normal((count, 24)) @ random.standard_normal((24, dim))
    spread = unit(unit(topics) + 0.5 * unit(random.standard_normal((count, dim))))
    return unit(cone**0.5 * unit(random.standard_normal(dim)) + (1 - cone) ** 0.5 * spread)


def top_ids(scores, k):
    return np.argsort(-scores, axis=1, kind="stable")[:, :k]


def overlap(found, expected):
    return np.mean([len(set(a) & set(b)) / len(b) for a, b in zip(found, expected, strict=True)])
