"""flymem and its rivals behind the calls of `flymem bench`, each on disk and with the same embedder.

Each is set up as its own documentation advises for local use, with telemetry off. The rivals search text
alone, so they get the speaker in front of it, as the plain baselines do.
"""

import os
import pickle
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

from flymem import Memory
from flymem.embedders import Embedder
from flymem.extras import require

Turns = list[dict[str, Any]]

_TURNS = ("turns",)


class OnDisk:
    """A system in a temporary folder. Once it is closed, `disk_bytes` says what it took there."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder, self.folder, self.cleanup = embedder, Path(tempfile.mkdtemp()), ExitStack()
        self.disk_bytes = 0
        self.open()

    def open(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.cleanup.close()
        self.disk_bytes = sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())
        shutil.rmtree(self.folder)


class Flymem(OnDisk):
    def open(self) -> None:
        memory = self.cleanup.enter_context(Memory(self.folder / "store", embedder=self.embedder))
        self.remember_many, self.recall = memory.remember_many, memory.recall


class Mem0(OnDisk):
    """With `infer=False`, on local Qdrant, and with the extras that its keyword search needs."""

    def open(self) -> None:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=str(self.folder / "home"))
        unused = {"provider": "openai", "config": {"api_key": "unused"}}  # It builds both clients at once.
        vectors = {"path": str(self.folder / "qdrant"), "embedding_model_dims": 384, "on_disk": True}
        self._memory = require("mem0", "rivals").Memory.from_config(
            {
                "llm": unused,
                "embedder": unused,
                "vector_store": {"provider": "qdrant", "config": vectors},
                "history_db_path": str(self.folder / "history.db"),
            }
        )
        self._memory.embedding_model = self
        # fastembed would download a list of stop words. mem0 has taken out spaCy's by then, so these serve.
        self._memory.vector_store._bm25_encoder = require("fastembed", "rivals").SparseTextEmbedding(
            "Qdrant/bm25",
            specific_model_path=str(self.folder),
            stopwords=require("spacy.lang.en", "rivals").STOP_WORDS,
        )
        require("en_core_web_sm", "rivals")  # Without it, mem0 would go on with less.
        self.cleanup.callback(self._memory.vector_store.client.close)
        self.cleanup.callback(self._memory.close)

    def embed(self, text: str, action: str | None = None) -> list[float]:
        return (self.embedder.queries if action == "search" else self.embedder)([text])[0].tolist()

    def embed_batch(self, texts: list[str], action: str | None = None) -> list[list[float]]:
        return [self.embed(text, action) for text in texts]

    def remember_many(self, turns: Turns) -> None:
        self.embedder(_texts(turns))  # Fills the cache in one batch.
        for turn, text in zip(turns, _texts(turns), strict=True):
            self._memory.add(text, user_id="user", metadata={"turn": turn["id"]}, infer=False)

    def recall(self, question: str, k: int, now: datetime | None) -> list[str]:
        found = self._memory.search(question, top_k=k, filters={"user_id": "user"})["results"]
        return [result["metadata"]["turn"] for result in found]


class Chroma(OnDisk):
    def open(self) -> None:
        chromadb = require("chromadb", "rivals")
        client = chromadb.PersistentClient(self.folder, chromadb.Settings(anonymized_telemetry=False))
        self.cleanup.callback(client.close)
        self._turns = client.create_collection(
            "turns", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )

    def remember_many(self, turns: Turns) -> None:
        self._turns.add([turn["id"] for turn in turns], self.embedder(_texts(turns)), documents=_texts(turns))

    def recall(self, question: str, k: int, now: datetime | None) -> list[str]:
        return self._turns.query(self.embedder.queries([question]), n_results=k)["ids"][0]


class LangGraphStore(OnDisk):
    """`InMemoryStore` with semantic search. It has no file, so its size is that of a pickle of its items."""

    def open(self) -> None:
        index = {"dims": 384, "embed": lambda texts: self.embedder(texts).tolist(), "fields": ["text"]}
        store = self._store = require("langgraph.store.memory", "rivals").InMemoryStore(index=index)
        self.cleanup.callback(
            lambda: (self.folder / "items").write_bytes(pickle.dumps([store._data, store._vectors[_TURNS]]))
        )

    def remember_many(self, turns: Turns) -> None:
        self.embedder(_texts(turns))  # Fills the cache in one batch.
        for turn, text in zip(turns, _texts(turns), strict=True):
            self._store.put(_TURNS, turn["id"], {"text": text})

    def recall(self, question: str, k: int, now: datetime | None) -> list[str]:
        return [item.key for item in self._store.search(_TURNS, query=question, limit=k)]


class LanceDB(OnDisk):
    """Hybrid search: exact vectors and its full-text index, joined by its default, reciprocal rank fusion."""

    def open(self) -> None:
        self._database, self._table = require("lancedb", "rivals").connect(self.folder), None

    def remember_many(self, turns: Turns) -> None:
        columns = zip(turns, _texts(turns), self.embedder(_texts(turns)), strict=True)
        rows = [{"id": turn["id"], "text": text, "vector": vector} for turn, text, vector in columns]
        if self._table is None:
            self._table = self._database.create_table("turns", rows)
        else:
            self._table.add(rows)
        self._table.create_index("text", config=require("lancedb.index", "rivals").FTS(), replace=True)

    def recall(self, question: str, k: int, now: datetime | None) -> list[str]:
        query = (
            self._table.search(query_type="hybrid")
            .vector(self.embedder.queries([question])[0])
            .text(question)
        )
        return query.limit(k).to_arrow()["id"].to_pylist()


def _texts(turns: Turns) -> list[str]:
    return [f"{turn['speaker']}: {turn['text']}" if turn["speaker"] else turn["text"] for turn in turns]


SYSTEMS: dict[str, Callable[[Embedder], OnDisk]] = {
    "flymem": Flymem,
    "mem0": Mem0,
    "LanceDB": LanceDB,
    "Chroma": Chroma,
    "LangGraph": LangGraphStore,
}
