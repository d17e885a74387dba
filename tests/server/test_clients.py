"""The official MCP clients, against `flymem serve` as a user starts it."""

import asyncio
import os
import shutil
import signal
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from flymem import Memory
from flymem.integrations.server import Grant, listen
from tests.cli.conftest import flymem  # noqa: F401
from tests.conftest import skip_or_fail
from tests.integrations.conftest import word_counts
from tests.server.conftest import ADA, bearer, serving

FLYMEM = [sys.executable, "-m", "flymem"]
TYPESCRIPT = Path(__file__).parent / "typescript"
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading certificates for fifty clients takes seconds.


@contextmanager
def started(*arguments, **environment):
    """Gives the process, and the address of its tools."""
    command, environment = [*FLYMEM, "serve", *map(str, arguments), "--port", "0"], os.environ | environment
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert process.stdout.readline().startswith("Page:  http://127.0.0.1:")
            yield process, process.stdout.readline().split()[1]
        finally:
            process.kill()


@asynccontextmanager
async def connected(url, token, **options):
    async with (
        httpx2.AsyncClient(headers=bearer(token), trust_env=False, timeout=120, verify=NO_TLS) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


def test_the_python_client_with_a_token_that_the_server_made(location):
    async def converse(url, token):
        async with connected(url, token) as modern, connected(url, token, mode="legacy") as legacy:
            assert len((await legacy.list_tools()).tools) == 4
            await modern.call_tool("remember", {"text": "I'm allergic to peanuts"})
            await legacy.call_tool("remember", {"text": "The key is under the mat"})
            asked = {"query": "what should I avoid eating?", "k": 1}
            return [
                (await client.call_tool("recall", asked)).structured_content for client in (modern, legacy)
            ]

    with started(location, "--namespace", "ada", FLYMEM_TOKEN="") as (process, url):
        results = asyncio.run(converse(url, process.stdout.readline().split()[1]))
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == -signal.SIGTERM
    assert [result["memories"][0]["text"] for result in results] == ["I'm allergic to peanuts"] * 2
    assert not Path(f"{location}-wal").exists()
    with Memory(location) as memory:
        assert memory.stats().namespaces == {"ada": 2}


def test_the_typescript_clients_over_stdio_and_http(tmp_path, write):
    if not shutil.which("node") or not (TYPESCRIPT / "node_modules").is_dir():
        skip_or_fail("needs Node.js, and the clients that `make test` installs with npm")
    store, tokens = tmp_path / "agent.db", write("t.toml", f'[[tokens]]\ntoken = "{ADA}"\nnamespace = "ada"')
    with started(store, "--tokens", tokens) as (_, url):
        command = ["node", TYPESCRIPT / "drive.js", url, ADA, *FLYMEM, "mcp", store]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == ["1 stdio", "1 http", "2 stdio", "2 http"], done.stderr


def test_fifty_clients_at_once_lose_nothing_and_see_only_their_own(location):
    grants = {f"the-secret-token-of-{n}": Grant(f"users/{n}") for n in range(50)}

    async def user(url, token, n, everyone):
        async with connected(f"{url}/mcp", token, mode=("auto", "legacy")[n % 2]) as client:
            await everyone.wait()
            texts = [f"user {n} note {m}" for m in range(4)]
            await asyncio.gather(*(client.call_tool("remember", {"text": text}) for text in texts))
            found = (await client.call_tool("recall", {"query": "user note", "k": 50})).structured_content
            assert sorted(memory["text"] for memory in found["memories"]) == texts

    async def crowd(url):
        everyone = asyncio.Barrier(len(grants))
        await asyncio.gather(*(user(url, token, n, everyone) for n, token in enumerate(grants)))

    with Memory(location, embedder=word_counts) as memory, serving(memory, grants) as url:
        asyncio.run(crowd(url))
    with Memory(location) as memory:
        assert memory.stats().namespaces == {grant.namespace: 4 for grant in grants.values()}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "cannot listen"),
        (("--token", "short"), "at least 16"),
        (("--tokens", "absent.toml"), "absent.toml"),
    ],
)
def test_a_server_that_cannot_start_says_why_and_makes_no_store(flymem, tmp_path, options, cause):  # noqa: F811
    with listen("127.0.0.1", 0) as taken:
        done = flymem("serve", tmp_path / "new.db", "--port", taken.getsockname()[1], *options)
    assert (done.code, cause in done.err, list(tmp_path.iterdir())) == (1, True, [])
