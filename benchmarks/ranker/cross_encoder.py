"""A cross-encoder whose scores are kept on disk, since LoCoMo takes it a quarter of an hour."""

import hashlib
from collections.abc import Sequence

import apsw
import numpy as np

from flymem.arrays import Floats
from flymem.embedders import load_reranker
from flymem.embedders.cache import cache_folder

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


class CachedReranker:
    def __init__(self) -> None:
        self._model = load_reranker(MODEL)
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._database = apsw.Connection(str(cache_folder() / "reranker.db"))
        self._database.set_busy_timeout(60_000)
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("CREATE TABLE IF NOT EXISTS scores (key BLOB PRIMARY KEY, score REAL)")

    def __call__(self, query: str, texts: Sequence[str]) -> Floats:
        keys = [hashlib.sha256(f"{MODEL}\0{query}\0{text}".encode()).digest() for text in texts]
        select = "SELECT key, score FROM scores WHERE key = ?"
        scores = dict(self._database.executemany(select, [(key,) for key in keys]))
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in scores}:
            scores |= zip(missing, self._model(query, list(missing.values())).tolist(), strict=True)
            with self._database:
                self._database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", scores.items())
        return np.array([scores[key] for key in keys], np.float32)
