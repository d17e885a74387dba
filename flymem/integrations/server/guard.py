"""What every request passes before anything reads it: the checks of Host, Origin, token and size."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl

from mcp.server.transport_security import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flymem.errors import InputError
from flymem.integrations.server.access import Grant, Keys, RefusedError
from flymem.integrations.server.rendering import problem, render

MAX_REQUEST_BYTES = 4 * 2**20
MCP_PATH = "/mcp"

_SIGN_IN_BYTES = 4096
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_HEADERS = [
    # The page has no script, so none may run, whatever a memory holds.
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
        b"frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),  # With none at all, the page's own forms would send no Origin.
    (b"cache-control", b"no-store"),  # A forgotten memory must not stay in the browser's cache.
]


class Guard:
    """Lets a request through to `app` with its grant in `request.state`, or else answers it."""

    def __init__(self, app: ASGIApp, keys: Keys, hosts: Iterable[str]) -> None:
        self._app = RequestBodyLimitMiddleware(app, MAX_REQUEST_BYTES)
        self._sign_in_form = RequestBodyLimitMiddleware(self._read_sign_in_form, _SIGN_IN_BYTES)
        self._keys = keys
        self._hosts = {*_LOOPBACK, *map(_given_host, hosts)} - {"0.0.0.0", "::"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        request = Request(scope)
        try:
            self._check_host_and_origin(request)
            handler = self._for_agent(request) if _is_mcp(request) else self._for_browser(request)
        except (RefusedError, InputError) as error:
            handler = _refusal(request, getattr(error, "status", 400), str(error))
        return await handler(scope, receive, with_headers)

    def _check_host_and_origin(self, request: Request) -> None:
        """Another site can point a name of its own at this address, or have a browser post to it."""
        host, own_address = request.headers.get("host", "").lower(), request.scope["server"][0]
        if (name := _name_in(host)) not in self._hosts and name != own_address:
            raise RefusedError(421, "This server does not go by that name. Start it with --allow-host NAME.")
        if request.headers.get("origin", f"http://{host}").lower() not in (
            f"http://{host}",
            f"https://{host}",
        ):
            raise RefusedError(403, "Requests from other sites are refused.")

    def _for_agent(self, request: Request) -> ASGIApp:
        if (grant := self._of_bearer(request)) is None:
            raise RefusedError(
                401, "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`."
            )
        request.state.grant = grant
        request.state.namespace = grant.checked(request.query_params.get("namespace"), change=True)
        return self._app

    def _for_browser(self, request: Request) -> ASGIApp:
        path, reads = request.scope["path"], request.method in ("GET", "HEAD")
        if reads and path.startswith("/static/"):
            return self._app
        if "authorization" in request.headers and (grant := self._of_bearer(request)):
            request.state.grant = grant
            return self._app
        # A cookie goes along with any site's request, so it counts only where the browser names the sender.
        if not reads and "origin" not in request.headers:
            raise RefusedError(403 if _cookie(request) else 401, "This request has no token and no Origin.")
        if path == "/sign-in" and not reads:
            return self._sign_in_form
        if path == "/sign-out" and not reads:
            self._keys.sign_out(_cookie(request))
            return RedirectResponse("/", 303)
        if "token" in request.query_params:
            return self._follow_link(request, request.query_params["token"])
        if (grant := self._keys.of_cookie(_cookie(request))) is None:
            return render("sign_in", 401)
        request.state.grant = grant
        return self._app

    def _follow_link(self, request: Request, token: str) -> Response:
        """A link on another site must not sign its visitor in as somebody else.

        Browsers say where a link was, but over plain HTTP only to loopback. Elsewhere it takes a click.
        """
        site = request.headers.get("sec-fetch-site")
        if site == "none" or (site is None and _name_in(request.headers["host"].lower()) in _LOOPBACK):
            return self._signed_in(request, token)
        return render("sign_in", 401, token=token if site is None else "")

    def _of_bearer(self, request: Request) -> Grant | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return self._keys.of_token(token.strip()) if scheme.lower() == "bearer" else None

    async def _read_sign_in_form(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        await self._signed_in(request, (await form_of(request)).get("token", ""))(scope, receive, send)

    def _signed_in(self, request: Request, token: str) -> Response:
        """Trades the token for a cookie, and takes it out of the address bar."""
        if (cookie := self._keys.sign_in(token.strip())) is None:
            return render("sign_in", 401, wrong=True)
        response = RedirectResponse("/", 303)
        secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
        response.set_cookie(_cookie_name(request), cookie, httponly=True, samesite="strict", secure=secure)
        return response


async def form_of(request: Request) -> dict[str, str]:
    """A posted form. Starlette's own reader would refuse a field as long as a memory can be."""
    fields = (await request.body()).decode(errors="replace").split("&", 20)[:20]
    return dict(parse_qsl("&".join(fields)))


def _is_mcp(request: Request) -> bool:
    return bool(request.scope["path"].rstrip("/") == MCP_PATH)


def _refusal(request: Request, status: int, reason: str) -> Response:
    if not _is_mcp(request):
        return problem(status, reason)
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": reason}}
    return JSONResponse(body, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _cookie_name(request: Request) -> str:
    """Cookies do not tell ports apart, and two servers on one machine must not sign each other out."""
    return f"flymem-{request.scope['server'][1]}"


def _cookie(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def _name_in(host: str) -> str | None:
    found = _HOST.fullmatch(host)
    return (found[1] or found[2]) if found else None


def _given_host(host: str) -> str:
    if name := _name_in(host.lower()) or _name_in(f"[{host.lower()}]"):
        return name
    raise InputError(f"a host is a name or an address, such as memory.example.org, not {host!r}")
