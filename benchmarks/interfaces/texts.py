"""Memories of several kinds and in any number, and an embedder that costs next to nothing."""

import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus import embedded
from flymem import load_embedder
from flymem.arrays import Floats
from flymem.embedders import INT8_MODEL, TUNED_INT8_MODEL, Embedder
from flymem.memory.embedding import NEUTRAL

_START = datetime(2023, 1, 1, tzinfo=UTC)
_HAN = {ord("a") + n: 0x4E00 + 37 * n for n in range(26)}
_CYRILLIC = {ord("a") + n: 0x430 + n for n in range(26)}
MODEL = load_embedder(TUNED_INT8_MODEL)


def _foreign(sentence: str, n: int) -> str:
    """Real word statistics in other scripts: by turns spaced Cyrillic, and unspaced Chinese characters."""
    if n % 2:
        return sentence.lower().translate(_CYRILLIC)
    codes = (zlib.crc32(word.encode()) for word in sentence.lower().split())
    return "".join(chr(0x4E00 + code % 3000) + chr(0x4E00 + (code >> 12) % 3000) for code in codes)


KINDS: dict[str, Callable[[list[str], int], str]] = {
    "short": lambda pool, n: f"{pool[n % len(pool)]} ({n // len(pool)})",
    "long": lambda pool, n: " ".join(pool[(30 * n + step) % len(pool)] for step in range(30)),
    "repeated": lambda pool, n: pool[n % 3],
    "non-English": lambda pool, n: _foreign(pool[n % len(pool)], n),
}


class Blender(Embedder):
    """Stands in for the default model: each text gets a blend of two real vectors, chosen by its hash.

    The sentences that a store probes its embedder with go to the real model, so that the command line and
    the MCP server, which load that, accept the store.
    """

    name = TUNED_INT8_MODEL

    def __init__(self, vectors: Floats) -> None:
        self._vectors = vectors

    def is_word(self, word: str) -> bool | None:
        return MODEL.is_word(word)

    def _embed(self, texts: list[str], query: bool) -> Floats:
        if texts[0] == NEUTRAL[0]:
            return MODEL(texts)
        hashes, count = np.array([zlib.crc32(text.encode()) for text in texts]), len(self._vectors)
        return 2 * self._vectors[hashes % count] + self._vectors[hashes // count % count]


class Texts:
    def __init__(self, data: Path, kind: str, pool: int) -> None:
        self._pool, vectors = embedded(data, pool, INT8_MODEL)
        self._kind = KINDS[kind]
        self._asking = KINDS["short" if kind == "long" else kind]
        self.embedder = Blender(vectors)

    def query(self, n: int) -> str:
        return self._asking(self._pool, 7919 * n)

    def item(self, n: int) -> dict[str, Any]:
        return {
            "id": f"m{n}",
            "text": self._kind(self._pool, n),
            "speaker": ("Ada", "Grace")[n % 2],
            "session": f"s{n // 20}",
            "at": _START + timedelta(minutes=n),
            "metadata": {"group": n % 100},
        }

    def items(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        return map(self.item, range(start, stop))
