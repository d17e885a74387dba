"""What `flymem serve` adds to a recall, how quickly its page answers, and what a hook costs.

    python -m benchmarks.server --data longmemeval_s.json.gz

The stores are filled through a stand-in embedder. Every query runs the real model, and the server is
a process of its own on loopback.
"""

import argparse
import asyncio
import http.client
import inspect
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode, urlsplit

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.adapters import FLYMEM
from benchmarks.interfaces.texts import Texts
from benchmarks.timing import print_table
from flymem import Memory
from flymem.integrations.hooks import CONTEXT_EVENTS
from flymem.integrations.server import new_token
from flymem.integrations.server.page import PAGE_ROWS

TOKEN = new_token()
BEARER = {"Authorization": f"Bearer {TOKEN}"}
POOL = 5000
RECALLS, ROUNDS, VISITS = 100, 5, 20
HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"


class Connection:
    """A kept-alive connection that does next to nothing itself, so that times are the server's."""

    def __init__(self, url: str) -> None:
        self._http = http.client.HTTPConnection(urlsplit(url).netloc)

    def send(self, path: str, body: str | None = None, headers: Mapping[str, str] = BEARER) -> bytes:
        self._http.request("GET" if body is None else "POST", path, body and body.encode(), dict(headers))
        reply = self._http.getresponse()
        content = reply.read()
        if reply.status not in (200, 303):
            raise SystemExit(f"{path} gave {reply.status}: {content[-500:]!r}")
        return content

    def recall(self, query: str, version: str) -> list[Any]:
        params: dict[str, Any] = {"name": "recall", "arguments": {"query": query}}
        headers = BEARER | {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        headers |= {"MCP-Protocol-Version": version, "Mcp-Method": "tools/call", "Mcp-Name": "recall"}
        if version == STATELESS:
            facts = {"protocolVersion": version, "clientCapabilities": {}}
            params["_meta"] = {f"io.modelcontextprotocol/{name}": value for name, value in facts.items()}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        return json.loads(self.send("/mcp", body, headers))["result"]["structuredContent"]["memories"]


@contextmanager
def served(store: str) -> Iterator[str]:
    command, environment = [*FLYMEM, "serve", store, "--port", "0"], os.environ | {"FLYMEM_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.terminate()


async def milliseconds(call: Callable[[int], object], numbers: range) -> list[float]:
    times = []
    for n in numbers:
        start = time.perf_counter()
        if inspect.isawaitable(result := call(n)):
            result = await result
        times.append((time.perf_counter() - start) * 1e3)
        if getattr(result, "is_error", False):
            raise SystemExit(result)
    return times


async def recalls(store: str, url: str, texts: Texts) -> dict[str, str]:
    """The median of each way's best round. They take turns, so that a slow spell hits them all."""
    plain, ask = Connection(url), texts.query
    async with (
        httpx2.AsyncClient(headers=BEARER, trust_env=False, timeout=120) as session,
        Client(streamable_http_client(f"{url}mcp", http_client=session)) as official,
    ):
        with Memory(store) as memory:
            ways = {
                "`Memory.recall`": lambda n: memory.recall(ask(n)),
                f"Over HTTP, protocol {STATELESS}": lambda n: plain.recall(ask(n), STATELESS),
                f"Over HTTP, protocol {HANDSHAKE}": lambda n: plain.recall(ask(n), HANDSHAKE),
                "Over HTTP, with the official Python client's own time": (
                    lambda n: official.call_tool("recall", {"query": ask(n)})
                ),
            }
            best = dict.fromkeys(ways, float("inf"))
            for _ in range(ROUNDS):
                plain = Connection(url)  # The server closes an idle one.
                for name, way in ways.items():
                    best[name] = min(best[name], median(await milliseconds(way, range(RECALLS))))
    own = best["`Memory.recall`"]
    return {name: f"{ms:.2f} ms" + f" ({ms - own:+.2f})" * (ms != own) for name, ms in best.items()}


async def pages(store: str, url: str, texts: Texts, size: int) -> dict[str, str]:
    """The median and the worst of each page, for the whole reply. The first visit to each loads it."""
    browser, stride = Connection(url), size // (VISITS + 1)
    with Memory(store, embedder=texts.embedder) as memory:
        own = [record.id for record in memory.remember_many(map(texts.query, range(VISITS + 1)))]

    def get(path: str, **asked: Any) -> bytes:
        return browser.send(f"{path}?{urlencode(asked)}")

    def act_and_follow(path: str, n: int, then: str, **form: str) -> None:
        browser.send(f"{path}?id={own[n]}", urlencode(form))
        get(then, id=own[n])

    views = {
        "Timeline": lambda n: get("/"),
        "Timeline, at any depth": lambda n: get("/", page=1 + n * stride // PAGE_ROWS),
        "Timeline, from a day": lambda n: get("/", day=texts.item(n * stride)["at"].date()),
        "Sessions, at any depth": lambda n: get("/sessions", page=1 + n * stride // 20 // PAGE_ROWS),
        "One session": lambda n: get("/", session=texts.item(n * stride)["session"]),
        "Pinned": lambda n: get("/pinned"),
        "Namespaces": lambda n: get("/namespaces"),
        "Search, with reasons": lambda n: get("/search", q=texts.query(n)),
        "Context": lambda n: get("/context", q=texts.query(n)),
        "One memory": lambda n: get("/memory", id=f"m{n * stride}"),
        "Correct, and the memory again": lambda n: act_and_follow("/correct", n, "/memory", text=f"Note {n}"),
        "Pin, and the memory again": lambda n: act_and_follow("/pin", n, "/memory", pinned="yes"),
        "Forget, and the timeline again": lambda n: act_and_follow("/forget", n, "/"),
    }
    times = {name: (await milliseconds(view, range(VISITS + 1)))[1:] for name, view in views.items()}
    return {name: f"{median(each):.1f} ms, at worst {max(each):.0f}" for name, each in times.items()}


async def hooks(store: str, texts: Texts) -> dict[str, str]:
    def run(name: str, n: int) -> None:
        event = json.dumps({"hook_event_name": name, "prompt": texts.query(n)}).encode()
        subprocess.run([*FLYMEM, "hook", store], input=event, capture_output=True, check=True)

    times = {name: await milliseconds(partial(run, name), range(3)) for name in CONTEXT_EVENTS}
    return {f"`flymem hook`, {name}": f"{median(each):,.0f} ms" for name, each in times.items()}


async def measured(store: str, texts: Texts, size: int) -> dict[str, str]:
    with Memory(store, embedder=texts.embedder) as memory:
        if not len(memory):
            memory.ingest(texts.items(0, size))
    with served(store) as url:
        cells = await recalls(store, url, texts) | await pages(store, url, texts, size)
    return cells | await hooks(store, texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="a LongMemEval file")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the stores for the next run")
    parser.add_argument("--postgres", metavar="URL", help="a database to use in place of files")
    options = parser.parse_args()
    texts, columns = Texts(options.data, "short", POOL), {}
    with tempfile.TemporaryDirectory() as folder:
        for size in options.sizes:
            store = f"{options.keep or folder}/{size}.db"
            if options.postgres:
                store = f"{options.postgres}{'&' if '?' in options.postgres else '?'}schema=served_{size}"
            columns[f"{size:,} memories"] = asyncio.run(measured(store, texts, size))
    names = next(iter(columns.values()))
    print_table(["", *columns], ([name, *(cells[name] for cells in columns.values())] for name in names))


if __name__ == "__main__":
    main()
