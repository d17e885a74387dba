"""What the adapters cost: a large import, a recall through MCP and LangGraph, and starting up."""

import argparse
import asyncio
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.corpus import sentences
from benchmarks.timing import best_seconds, print_table
from flymem import Memory, load_embedder
from flymem.embedders import TUNED_INT8_MODEL, Embedder
from flymem.integrations.importers import import_files

FLYMEM = [sys.executable, "-m", "flymem"]
MESSAGES_A_CONVERSATION = 20


class TimedEmbedder(Embedder):
    def __init__(self) -> None:
        self._model = load_embedder(TUNED_INT8_MODEL)
        self.name, self.seconds = self._model.name, 0.0

    def _embed(self, texts: list[str], query: bool) -> Any:
        start = time.perf_counter()
        vectors = self._model(texts)
        self.seconds += time.perf_counter() - start
        return vectors


def write_export(path: Path, texts: list[str]) -> None:
    """In ChatGPT's shape, a sentence a message. Short messages leave other work its largest share."""
    conversations = []
    for first in range(0, len(texts), MESSAGES_A_CONVERSATION):
        mapping = {}
        for n, text in enumerate(texts[first : first + MESSAGES_A_CONVERSATION], first):
            author, content = (
                {"role": ("user", "assistant")[n % 2]},
                {"content_type": "text", "parts": [text]},
            )
            message = {"author": author, "create_time": 1_700_000_000 + 60 * n, "content": content}
            mapping[f"m{n}"] = {"parent": f"m{n - 1}", "message": message}
        conversations.append({"id": f"c{first}", "title": "A conversation", "mapping": mapping})
    path.write_text(json.dumps(conversations))


def timed_import(store: Path, export: Path) -> list[str]:
    embedder = TimedEmbedder()
    with Memory(embedder=embedder) as warm:
        warm.remember("Loading the model and kernels is not the import's work.")
    embedder.seconds, start = 0.0, time.perf_counter()
    with Memory(store, embedder=embedder) as memory:
        added = import_files(memory, export).added
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return [f"{added:,}", f"{seconds:.1f}", f"{1 - embedder.seconds / seconds:.1%}", f"{peak:.0f}"]


def measure_imports(folder: Path, texts: list[str]) -> Path:
    """Each in a new process, so that its peak is its own. Returns the larger store."""
    rows = []
    for count in (len(texts) // 10, len(texts)):
        store, export = folder / f"{count}.db", folder / f"{count}.json"
        write_export(export, texts[:count])
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
            rows.append(process.submit(timed_import, store, export).result())
    print_table(["messages imported", "seconds", "outside embedding", "peak MB"], rows)
    return store


def mcp_client(store: Path, **environment: str) -> Any:
    from mcp import Client, StdioServerParameters

    arguments = [*FLYMEM[1:], "mcp", str(store)]
    return Client(StdioServerParameters(command=FLYMEM[0], args=arguments, env=os.environ | environment))


async def measure_recalls(store: Path, queries: list[str]) -> None:
    from mcp import Client

    from flymem.integrations.langgraph import FlymemStore
    from flymem.integrations.mcp import make_server
    from flymem.integrations.tools import MemoryTools

    with Memory(store) as memory:
        tools, graph_store = MemoryTools(memory), FlymemStore(memory)
        async with mcp_client(store) as piped, Client(make_server(lambda: memory.scope("default"))) as near:
            ways = {
                "Memory.recall": memory.recall,
                "tool dispatcher": lambda query: tools.call("recall", {"query": query}),
                "LangGraph search": lambda query: graph_store.search(("default",), query=query),
                "LangGraph asearch": lambda query: graph_store.asearch(("default",), query=query),
                "MCP in process": lambda query: near.call_tool("recall", {"query": query}),
                "MCP over stdio, client included": lambda query: piped.call_tool("recall", {"query": query}),
            }
            rounds = [{name: await median_ms(way, queries) for name, way in ways.items()} for _ in range(3)]
    best = {name: min(medians[name] for medians in rounds) for name in ways}
    rows = [(name, f"{ms:.2f}", f"{ms - best['Memory.recall']:+.2f}") for name, ms in best.items()]
    print_table(["recall, k = 10, embedding included", "median ms", "added ms"], rows)


async def median_ms(recall: Callable[[str], object], queries: list[str]) -> float:
    seconds = []
    for query in queries:
        start = time.perf_counter()
        if isinstance(result := recall(query), Awaitable):
            result = await result
        seconds.append(time.perf_counter() - start)
        if getattr(result, "is_error", False):
            raise SystemExit(f"the recall failed: {result}")
    return statistics.median(seconds) * 1000


async def measure_start(folder: Path) -> None:
    start = time.perf_counter()
    caches = {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    async with mcp_client(folder / "new.db", **caches) as client:
        await client.list_tools()
        handshake = time.perf_counter() - start
        await client.call_tool("remember", {"text": "I like tea"})
        await client.call_tool("recall", {"query": "drinks"})
        answered = time.perf_counter() - start
    shown = best_seconds(
        {"help": lambda: subprocess.run([*FLYMEM, "--help"], capture_output=True, check=True)}
    )
    rows = {
        "MCP handshake and tool list, no kernel cache": handshake,
        "the same server's first remember and recall": answered,
        "flymem --help": shown["help"],
    }
    print_table(
        ["from the start of the process", "seconds"], [(name, f"{s:.2f}") for name, s in rows.items()]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a LongMemEval file, whose sentences are the messages")
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=200)
    arguments = parser.parse_args()
    texts = sentences(arguments.data, arguments.messages + arguments.queries)
    with tempfile.TemporaryDirectory() as folder:
        store = measure_imports(Path(folder), texts[: arguments.messages])
        asyncio.run(measure_recalls(store, texts[arguments.messages :]))
        asyncio.run(measure_start(Path(folder)))


if __name__ == "__main__":
    main()
