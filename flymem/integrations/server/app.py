"""Puts the tools and the page behind the guard, and runs them."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from flymem.errors import FlymemError, InputError
from flymem.integrations.mcp import tool_server
from flymem.integrations.server import page
from flymem.integrations.server.access import Keys
from flymem.integrations.server.guard import MAX_REQUEST_BYTES, MCP_PATH, Guard
from flymem.integrations.server.rendering import problem
from flymem.integrations.tools import MemoryTools
from flymem.memory import Memory

# Enough that calls which wait for a write lock or an endpoint leave threads for the others.
_THREADS = 32
_SECONDS_TO_FINISH = 10

logger = logging.getLogger(__name__)


def make_app(memory: Memory, keys: Keys, hosts: Iterable[str] = ()) -> ASGIApp:
    """An ASGI application that closes `memory` when it stops. `hosts` are its names besides loopback's."""

    def tools_for(request: Request) -> MemoryTools:
        return MemoryTools(memory.scope(request.state.namespace), also_read=request.state.grant.also_read)

    # With no sessions, each request stands on its own token, and a restart drops no client.
    manager = StreamableHTTPSessionManager(
        tool_server(tools_for), json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
    )

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        with memory, ThreadPoolExecutor(_THREADS, "flymem-request") as threads:
            asyncio.get_running_loop().set_default_executor(threads)
            for grant in list(keys.grants.values())[:1]:
                threads.submit(_warm_up, memory.scope(grant.home))
            async with manager.run():
                yield

    def not_served(_: Request, error: Exception) -> Response:
        return problem(getattr(error, "status_code", 404), "There is no such page.")

    routes = [
        *(Route(path, StreamableHTTPASGIApp(manager)) for path in (MCP_PATH, f"{MCP_PATH}/")),
        *page.routes(memory),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
    app = Starlette(routes=routes, lifespan=lifespan, exception_handlers={HTTPException: not_served})
    return Guard(app, keys, hosts)


def listen(host: str, port: int) -> socket.socket:
    """Bound ahead of the rest, so that a port in use is a plain error, and port 0 can be printed."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = "localhost"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Until a signal stops it. Requests are not logged, since their addresses hold queries."""
    config = uvicorn.Config(
        app,
        http="h11",  # It limits the size of headers, which httptools does not.
        ws="none",
        lifespan="on",
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    uvicorn.Server(config).run([listener])


def _warm_up(memory: Memory) -> None:
    try:
        memory.list(1, by_time=True)
        memory.sessions(1)
        memory.warm_up(wait=True)
    except (FlymemError, OSError) as error:
        logger.warning("flymem is not ready to search: %s", error)
