"""`flymem serve`: the tools over streamable HTTP, and a page for the person whose memory it is."""

from flymem.extras import require

require("mcp", "mcp")
require("jinja2", "mcp")

from flymem.integrations.server.access import Grant, Keys, new_token, read_tokens  # noqa: E402
from flymem.integrations.server.app import is_loopback, listen, make_app, run, url_of  # noqa: E402

__all__ = ["Grant", "Keys", "is_loopback", "listen", "make_app", "new_token", "read_tokens", "run", "url_of"]
