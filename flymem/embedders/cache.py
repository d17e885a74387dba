"""Embeddings on disk by model and text, for benchmarks.

`Memory` never uses this by itself: a cached vector would outlive `forget`.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import apsw
import numpy as np
import platformdirs

from flymem.arrays import Floats
from flymem.embedders.base import Embedder
from flymem.errors import StoreError

_TEXTS_PER_COMMIT = 1024


def cache_folder() -> Path:
    return Path(os.environ.get("FLYMEM_CACHE") or platformdirs.user_cache_dir("flymem"))


class CachedEmbedder(Embedder):
    """`progress` is told how many more texts are done. A function has no name, so it is not cached."""

    def __init__(self, embedder: Embedder, progress: Callable[[int], object] | None = None) -> None:
        self.name = embedder.name
        self._embedder = embedder
        self._progress = progress or (lambda count: None)
        self._model = _fingerprint(self.name or "") + embedder.source

    def is_word(self, word: str) -> bool | None:
        return self._embedder.is_word(word)

    def _embed(self, texts: list[str], query: bool) -> Floats:
        keys = [_key(self._model, text, query) for text in texts]
        try:
            with closing(self._open()) as database:
                vectors = self._vectors(database, dict(zip(keys, texts, strict=True)), query)
        except (apsw.Error, OSError) as error:
            raise StoreError(
                f"cannot use the embedding cache in {cache_folder()} ({error}); "
                "set FLYMEM_CACHE to a writable folder"
            ) from error
        self._progress(len(keys) - len(vectors))
        return np.frombuffer(b"".join(vectors[key] for key in keys), np.float32).reshape(len(keys), -1)

    def _vectors(self, database: apsw.Connection, texts: dict[bytes, str], query: bool) -> dict[bytes, bytes]:
        found = database.executemany(
            "SELECT key, vector FROM vectors WHERE key = ?", ((key,) for key in texts)
        )
        vectors: dict[bytes, bytes] = dict(found)
        self._progress(len(vectors))
        embed = self._embedder.queries if query else self._embedder
        missing = sorted(texts.keys() - vectors.keys(), key=lambda key: (len(texts[key]), key))
        for start in range(0, len(missing), _TEXTS_PER_COMMIT):
            keys = missing[start : start + _TEXTS_PER_COMMIT]
            rows = [
                (key, row.tobytes()) for key, row in zip(keys, embed([texts[k] for k in keys]), strict=True)
            ]
            with database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            vectors.update(rows)
            self._progress(len(rows))
        return vectors

    def _open(self) -> apsw.Connection:
        cache_folder().mkdir(parents=True, exist_ok=True)
        path = cache_folder() / "embeddings.db"
        if self.name:
            path.touch(mode=0o600)  # A vector gives away much of its text.
        database = apsw.Connection(str(path) if self.name else ":memory:")
        database.set_busy_timeout(60_000)
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
        return database


def _key(model: str, text: str, query: bool) -> bytes:
    return hashlib.blake2b(
        f"{model}\0{query}\0{text}".encode(errors="surrogatepass"), digest_size=16
    ).digest()


def _fingerprint(name: str) -> str:
    """A folder's model can be trained further under the same name, so its files' times count too."""
    files = Path(name).rglob("*") if Path(name).is_absolute() else ()
    return f"{name}@{max((file.stat().st_mtime_ns for file in files), default=0)}"
