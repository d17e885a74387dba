"""An embedder that knows no meaning, which the weights must work with too."""

import zlib

import numpy as np


def trigrams(texts: list[str]) -> np.ndarray:
    vectors = np.zeros((len(texts), 256), np.float32)
    for vector, text in zip(vectors, (f"  {text.lower()} " for text in texts), strict=True):
        np.add.at(vector, [zlib.crc32(text[at : at + 3].encode()) % 256 for at in range(len(text) - 2)], 1)
    return np.sqrt(vectors)
