"""Times each call of each interface on one store. Run it in a process of its own, for its peak memory."""

import asyncio
import inspect
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.adapters import FLYMEM, mcp_client
from benchmarks.interfaces.texts import Texts
from flymem import Memory

REPEATS = 30
_ENOUGH_SECONDS = 2
_MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


class Timer:
    def __init__(self) -> None:
        self.cells: dict[str, str] = {}

    def note(self, name: str, seconds: float) -> None:
        self.cells[name] = (
            f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1e3:.{2 if seconds < 0.01 else 0}f} ms"
        )

    async def median(self, name: str, call: Callable[[int], object], repeats: int = REPEATS) -> None:
        times: list[float] = []
        while len(times) < repeats and sum(times) < _ENOUGH_SECONDS:
            start = time.perf_counter()
            if inspect.isawaitable(result := call(len(times))):
                result = await result
            times.append(time.perf_counter() - start)
            if getattr(result, "is_error", False):
                raise SystemExit(f"{name} failed: {result}")
        self.note(name, statistics.median(times))

    @contextmanager
    def once(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.note(name, time.perf_counter() - start)


async def reading(timer: Timer, memory: Memory, texts: Texts, size: int) -> None:
    ask, median = texts.query, timer.median
    with timer.once("first `recall`, which loads the namespace"):
        memory.recall(ask(0))
    await median("`recall`", lambda n: memory.recall(ask(n)))
    await median(
        "`recall` naming a speaker and a month", lambda n: memory.recall(f"Ada, January 2023: {ask(n)}")
    )
    with timer.once("first filter on a key"):
        memory.recall(ask(0), where={"group": 99})
    await median("`recall` filtered to 1%", lambda n: memory.recall(ask(n), where={"group": n}))
    await median("`recall` filtered to 50%", lambda n: memory.recall(ask(n), speaker="Ada"))
    await median("`recall_many` of 10", lambda n: memory.recall_many(map(ask, range(10 * n, 10 * n + 10))))
    await median("`context`", lambda n: memory.context(ask(n)))
    await median("`recall` by the memory stream", lambda n: memory.recall(ask(n), stream=True))
    await median("`novelty`", lambda n: memory.novelty(ask(n)))
    await median("`arecall`", lambda n: memory.arecall(ask(n)))
    await median("`acontext`", lambda n: memory.acontext(ask(n)))
    await median("`get`", lambda n: memory.get(f"m{n}"))
    await median("`history`", lambda n: memory.history(f"m{n}"))
    await median("`why`", lambda n: memory.why(ask(n), f"m{n}"))
    await median("`context` with no query", lambda n: memory.context())
    await median("`list`, the newest 20", lambda n: memory.list(20, newest_first=True))
    await median("`list`, a session's newest 20", lambda n: memory.list(20, newest_first=True, session="s0"))
    await median("`list`, 20 from an offset near the end", lambda n: memory.list(20, size - 20))
    await median("`sessions`", lambda n: memory.sessions())
    await median("`len`", lambda n: len(memory))
    await median("`namespaces`", lambda n: memory.namespaces())
    await median("`stats`", lambda n: memory.stats())
    with timer.once("`dump`"):
        deque(memory.dump(), 0)


async def writing(timer: Timer, memory: Memory, texts: Texts, size: int) -> None:
    def write_then_read(n: int) -> None:
        memory.remember(**texts.item(size + 2 * REPEATS + n))
        memory.recall(texts.query(n))

    await timer.median("`remember`", lambda n: memory.remember(**texts.item(size + n)))
    await timer.median("`aremember`", lambda n: memory.aremember(**texts.item(size + REPEATS + n)))
    await timer.median("`remember`, then `recall`", write_then_read)
    await timer.median("`revise`", lambda n: memory.revise(f"m{n}", texts.query(n + 1)))
    await timer.median(
        "`remember` that replaces", lambda n: memory.remember(texts.query(n), replaces=f"m{n}")
    )
    await timer.median("`recall` of what was replaced", lambda n: memory.recall(texts.query(n + 1)))
    await timer.median("`set_expiry`", lambda n: memory.set_expiry(f"m{n}", "2999-01-01"))
    await timer.median("`forget`", lambda n: memory.forget(f"m{n}"))


async def through_langgraph(timer: Timer, memory: Memory, texts: Texts) -> None:
    from flymem.integrations.langgraph import FlymemStore

    store, where, ask = FlymemStore(memory), ("default",), texts.query
    await timer.median("LangGraph `put`", lambda n: store.put(where, f"g{n}", {"text": ask(n)}))
    await timer.median("LangGraph `get`", lambda n: store.get(where, f"g{n}"))
    await timer.median("LangGraph `search`", lambda n: store.search(where, query=ask(n)))
    await timer.median("LangGraph `delete`", lambda n: store.delete(where, f"g{n}"))


async def through_mcp(timer: Timer, location: str, texts: Texts) -> None:
    start, ask = time.perf_counter(), texts.query
    async with mcp_client(location) as client:
        await client.list_tools()
        await client.call_tool("recall", {"query": ask(0)})
        timer.note("MCP, start to first hits †", time.perf_counter() - start)
        for tool, arguments in {
            "recall": lambda n: {"query": ask(n)},
            "remember": lambda n: {"text": ask(n)},
            "revise": lambda n: {"id": f"m{40 + n}", "text": ask(n)},
            "forget": lambda n: {"ids": [f"m{40 + n}"]},
        }.items():
            await timer.median(
                f"MCP `{tool}` †", lambda n, tool=tool, of=arguments: client.call_tool(tool, of(n))
            )


def through_commands(timer: Timer, location: str, texts: Texts) -> None:
    question = json.dumps({"question": texts.query(1)})
    lines = "\n".join(json.dumps({"text": texts.query(n)}) for n in range(100))
    for command, mark, arguments, given in [
        ("remember", " †", [texts.query(0)], None),
        ("recall", " †", [texts.query(0)], None),
        ("context", " with no query", [], None),
        ("contexts", " †", ["-"], question),
        ("import", " of 100 †", ["-", "--format", "jsonl"], lines),
        ("list", "", [], None),
        ("stats", "", [], None),
        ("forget", "", ["m99"], None),
    ]:
        with timer.once(f"`flymem {command}`{mark}"):
            words = [*FLYMEM, command, location, *arguments]
            subprocess.run(words, input=given, encoding="utf-8", capture_output=True, check=True)


def in_bulk(timer: Timer, memory: Memory, texts: Texts) -> None:
    with timer.once("`forget` a tenth, by filter"):
        memory.forget(where={"group": {"$lt": 10}})
    with timer.once("`recall` after that"):
        memory.recall(texts.query(0))
    with timer.once("`reindex`"):
        memory.reindex(code="compact-32")
    with timer.once("`clear`"):
        memory.clear()


def opened(location: str, texts: Texts) -> Memory:
    memory = Memory(location, embedder=texts.embedder)
    memory.scope("warm-up").remember("Settles the embedder.")
    memory.scope("warm-up").warm_up(wait=True)
    return memory


def one_store(data: Path, pool: int, location: str, kind: str, size: int, processes: bool) -> dict[str, str]:
    async def run() -> None:
        with opened(location, texts) as memory:
            with timer.once("`ingest` them all"):
                memory.ingest(texts.items(0, size))
            await reading(timer, memory, texts, size)
            await writing(timer, memory, texts, size)
            await through_langgraph(timer, memory, texts)
            if processes:
                await through_mcp(timer, location, texts)
                through_commands(timer, location, texts)
            in_bulk(timer, memory, texts)

    timer, texts = Timer(), Texts(data, kind, pool)
    asyncio.run(run())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MAXRSS_PER_MB
    return timer.cells | {"peak RAM, with the model and the corpus": f"{peak:,.0f} MB"}


def many_namespaces(data: Path, pool: int, location: str, count: int) -> dict[str, str]:
    async def run() -> None:
        with opened(location, texts) as memory:
            with timer.once(f"`ingest` 10 memories into each of {count:,} namespaces"):
                memory.ingest(
                    {**item, "namespace": f"u{n // 10}"} for n, item in enumerate(texts.items(0, 10 * count))
                )
            await timer.median(
                "first `recall` in one", lambda n: memory.scope(f"u{n}").recall(texts.query(n))
            )
            await timer.median(
                "`remember` in a new one", lambda n: memory.scope(f"v{n}").remember(texts.query(n))
            )
            await timer.median("`namespaces`", lambda n: memory.namespaces())
            await timer.median("`stats`", lambda n: memory.stats())
            await timer.median("`clear` one", lambda n: memory.scope(f"u{n}").clear())

    timer, texts = Timer(), Texts(data, "short", pool)
    asyncio.run(run())
    return timer.cells


def starting(folder: Path) -> dict[str, str]:
    timer, program = Timer(), "from flymem import Memory; m = Memory(); m.remember('tea'); m.recall('drink')"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    for name in ("first run ever, compiling the kernels", "later runs"):
        with timer.once(f"start, `remember` and `recall`: {name} †"):
            subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    return timer.cells
