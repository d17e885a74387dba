"""The memory tools as an MCP server.

The SDK's low-level server is used because `MCPServer` derives schemas from Python signatures, and these
tools are defined once, as schemas. Nothing slow is imported or loaded before the handshake.
"""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from flymem.errors import FlymemError, MismatchError, NotFoundError, StoreError
from flymem.extras import require
from flymem.integrations.tools import INSTRUCTIONS, TOOLS, Tool
from flymem.integrations.tools.definitions import Json, as_text
from flymem.integrations.tools.schemas import input_schema
from flymem.store import open_store

require("mcp", "mcp")

from mcp import types  # noqa: E402
from mcp.server import Server  # noqa: E402
from mcp.server.stdio import stdio_server  # noqa: E402

if TYPE_CHECKING:
    from flymem.integrations.tools import MemoryTools
    from flymem.memory import Memory

logger = logging.getLogger(__name__)


def check_location(location: str) -> None:
    """Raise now if it can never be a store, where the user sees it. Creates nothing, and loads no kernels."""
    try:
        open_store(location, create=False).database.close()
    except MismatchError:
        raise
    except (NotFoundError, StoreError):
        return


def make_server(open_memory: Callable[[], "Memory"], *, also_read: Sequence[str] = ()) -> Server[Any]:
    """A server that calls `open_memory` once a client has shaken hands, and closes the result at the end."""
    store = _LateStore(open_memory, also_read)

    @asynccontextmanager
    async def lifespan(_: Server[Any]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            store.close()

    # Every client lists the tools straight after its handshake, long before its model calls one.
    return tool_server(lambda _request: store.tools(), on_listing=store.start_warming, lifespan=lifespan)


def tool_server(
    tools_for: Callable[[Any], "MemoryTools"], on_listing: Callable[[], None] = lambda: None, **options: Any
) -> Server[Any]:
    """A server whose calls each run in a thread, on the tools that `tools_for` gives for the HTTP request."""
    listing = types.ListToolsResult(tools=[_described(tool) for tool in TOOLS.values()])
    schemas = {tool.name: tool.input_schema for tool in listing.tools}

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        on_listing()
        return listing

    def call(request: Any, params: types.CallToolRequestParams) -> Json:
        try:
            return tools_for(request).call(params.name, params.arguments)
        except (FlymemError, OSError) as error:
            return {"error": f"memory is unavailable, so tell the user: {error}"}

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        return _reply(await asyncio.to_thread(call, context.request, params))

    return Server(
        "flymem",
        version=version("flymem"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=schemas.get,  # Or the SDK would list the tools for every call over HTTP.
        **options,
    )


async def serve_stdio(server: Server[Any]) -> None:
    """Until the client closes standard input. Meanwhile the SDK diverts stray output to stderr."""
    async with stdio_server() as (requests, replies):
        await server.run(requests, replies, server.create_initialization_options())


class _LateStore:
    """Opened on first need. A failure is reported and tried again at the next call: a disk may come back."""

    def __init__(self, open_memory: Callable[[], "Memory"], also_read: Sequence[str]) -> None:
        self._open_memory, self._also_read = open_memory, also_read
        self._memory: Memory | None = None
        self._opening = threading.Lock()
        self._warming = threading.Thread(target=self._warm_up, name="flymem warm-up", daemon=True)

    def tools(self) -> "MemoryTools":
        from flymem.integrations.tools import MemoryTools

        return MemoryTools(self._opened(), also_read=self._also_read)

    def start_warming(self) -> None:
        if self._warming.ident is None:
            self._warming.start()

    def close(self) -> None:
        if self._memory is not None:
            self._memory.close()

    def _opened(self) -> "Memory":
        with self._opening:
            if self._memory is None:
                self._memory = self._open_memory()
            return self._memory

    def _warm_up(self) -> None:
        try:
            self._opened().warm_up()
        except (FlymemError, OSError) as error:
            logger.warning("flymem could not open its store: %s", error)


def _described(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        title=tool.name.capitalize(),
        description=tool.description,
        input_schema=input_schema(tool),
        output_schema=tool.result,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only,
            destructive_hint=tool.destructive,
            idempotent_hint=tool.idempotent,
            open_world_hint=False,
        ),
    )


def _reply(result: Json) -> types.CallToolResult:
    if "error" in result:
        return types.CallToolResult(content=[types.TextContent(text=result["error"])], is_error=True)
    return types.CallToolResult(content=[types.TextContent(text=as_text(result))], structured_content=result)
