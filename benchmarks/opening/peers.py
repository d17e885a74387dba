"""Indexes that are mapped from disk, and so are made to open at once. Each is built once, and then kept."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flymem.arrays import Floats
from flymem.extras import require

K = 10


def build_lancedb(path: Path, texts: list[str], vectors: Floats) -> None:
    arrow = require("pyarrow", "peers")
    column = arrow.FixedSizeListArray.from_arrays(arrow.array(vectors.ravel()), vectors.shape[1])
    rows = arrow.table({"id": range(len(texts)), "text": texts, "vector": column})
    require("lancedb", "peers").connect(path).create_table("peer", rows).create_index(metric="cosine")


def search_lancedb(path: Path, vector: Floats) -> Any:
    table = require("lancedb", "peers").connect(path).open_table("peer")
    return table.search(vector).limit(K).select(["id", "text", "_distance"]).to_list()


def build_usearch(path: Path, texts: list[str], vectors: Floats) -> None:
    index = require("usearch.index", "peers").Index(ndim=vectors.shape[1], metric="cos", dtype="i8")
    index.add(None, vectors)
    path.mkdir()
    index.save(path / "index")


def search_usearch(path: Path, vector: Floats) -> Any:
    return require("usearch.index", "peers").Index.restore(path / "index", view=True).search(vector, K).keys


PEERS: dict[str, tuple[Callable[[Path, list[str], Floats], None], Callable[[Path, Floats], Any]]] = {
    "lancedb": (build_lancedb, search_lancedb),
    "usearch": (build_usearch, search_usearch),
}


def built(name: str, folder: Path, texts: list[str], vectors: Floats) -> Path:
    if not (path := folder / f"{name}-{len(texts)}").exists():
        PEERS[name][0](draft := path.with_suffix(".part"), texts, vectors)
        draft.rename(path)
    return path


def first_search(name: str, small: Path, large: Path, vector: Floats) -> float:
    """Milliseconds to open the large index and search it, in a process that has used the small one."""
    search = PEERS[name][1]
    search(small, vector)
    start = time.perf_counter()
    assert len(search(large, vector)) == K
    return 1e3 * (time.perf_counter() - start)
