"""What the adapters cost: a recall through MCP and LangGraph, and starting up."""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from benchmarks.corpus import sentences
from benchmarks.timing import best_seconds, print_table
from flymem import Memory

FLYMEM = [sys.executable, "-m", "flymem"]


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
        with Memory(store := Path(folder, "agent.db")) as memory:
            memory.remember_many(texts[: arguments.messages])
        asyncio.run(measure_recalls(store, texts[arguments.messages :]))
        asyncio.run(measure_start(Path(folder)))


if __name__ == "__main__":
    main()
