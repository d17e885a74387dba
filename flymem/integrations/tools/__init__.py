"""`remember`, `recall`, `revise` and `forget` as tools for a model."""

from typing import TYPE_CHECKING

from flymem.integrations.tools.definitions import INSTRUCTIONS, TOOLS, Tool
from flymem.integrations.tools.schemas import anthropic_tools, gemini_tools, openai_tools
from flymem.lazy import lazy_exports

if TYPE_CHECKING:
    from flymem.integrations.tools.dispatch import MemoryTools

__all__ = ["INSTRUCTIONS", "TOOLS", "MemoryTools", "Tool", "anthropic_tools", "gemini_tools", "openai_tools"]

# An MCP server lists the tools before it has loaded the library.
__getattr__ = lazy_exports({"flymem.integrations.tools.dispatch": ["MemoryTools"]})
