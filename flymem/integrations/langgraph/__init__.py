"""flymem as a LangGraph store."""

from flymem.extras import require

require("langgraph.store.base", "langgraph")

from flymem.integrations.langgraph.store import FlymemStore  # noqa: E402

__all__ = ["FlymemStore"]
