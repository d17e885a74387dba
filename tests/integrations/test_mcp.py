import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from flymem import Memory
from flymem.errors import NotFoundError
from flymem.integrations.mcp import check_location, make_server
from tests.integrations.conftest import word_counts


def server_process(location, *options):
    arguments = ["-m", "flymem", "mcp", location, *options]
    return StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))


def test_two_servers_share_a_store_under_parallel_calls(location):
    async def converse():
        process = server_process(location, "--namespace", "ada")
        async with Client(process) as one, Client(process, mode="legacy") as other:
            facts = ["I'm allergic to peanuts", *(f"Locker {n} is on floor {n}" for n in range(11))]
            calls = [
                (one, other)[n % 2].call_tool("remember", {"text": text}) for n, text in enumerate(facts)
            ]
            ids = [result.structured_content["id"] for result in await asyncio.gather(*calls)]
            found = await other.call_tool("recall", {"query": "what should I avoid eating?", "k": 1})
            assert found.structured_content["memories"][0]["id"] == ids[0]
            assert json.loads(found.content[0].text) == found.structured_content
            await other.call_tool("revise", {"id": ids[0], "text": "I'm allergic to sesame"})
            await other.call_tool("forget", {"ids": ids[1:3]})
            found = await one.call_tool("recall", {"query": "allergy", "k": 50})
            return [memory["text"] for memory in found.structured_content["memories"]]

    texts = asyncio.run(converse())
    assert (texts[0], len(texts)) == ("I'm allergic to sesame", 10)
    with Memory(location) as memory:
        assert memory.namespaces() == ["ada"]


def test_the_handshake_needs_no_model_or_kernel_and_stdout_is_only_protocol(location):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    command = [sys.executable, "-X", "importtime", "-m", "flymem", "mcp", location]
    done = subprocess.run(
        command, input=request + "\n", capture_output=True, text=True, check=True, timeout=120
    )
    assert json.loads(done.stdout)["result"]["serverInfo"]["name"] == "flymem"
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "mcp.server" in imported
    assert not imported & {"numba", "onnxruntime"}


def test_annotations_and_errors_reach_the_model(location):
    async def converse():
        async with Client(make_server(lambda: Memory(location, embedder=word_counts))) as client:
            return (await client.list_tools()).tools, await client.call_tool(
                "revise", {"id": "x", "text": "y"}
            )

    tools, failed = asyncio.run(converse())
    assert [tool.name for tool in tools] == ["remember", "recall", "revise", "forget"]
    assert [tool.name for tool in tools if tool.annotations.read_only_hint] == ["recall"]
    assert [tool.name for tool in tools if tool.annotations.destructive_hint] == ["forget"]
    assert failed.is_error
    assert "`recall` it" in failed.content[0].text


def test_a_store_that_cannot_be_opened_is_explained_and_tried_again(write):
    path = write("taken.db", "somebody else's file, long enough to be no empty database")

    async def converse():
        async with Client(make_server(lambda: Memory(path, embedder=word_counts))) as client:
            before = await client.call_tool("remember", {"text": "hello"})
            path.unlink()
            return before, await client.call_tool("remember", {"text": "hello"})

    before, after = asyncio.run(converse())
    assert before.is_error
    assert "taken.db" in before.content[0].text
    assert not after.is_error


def test_checking_a_location_leaves_it_as_it_was(location):
    check_location(location)
    with pytest.raises(NotFoundError):
        Memory(location, create=False)
    Memory(location).close()
    check_location(location)
