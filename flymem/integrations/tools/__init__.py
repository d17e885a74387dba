"""`remember`, `recall`, `revise` and `forget` as tools for a model."""

from flymem.integrations.tools.definitions import INSTRUCTIONS, TOOLS, Tool, anthropic_tools, openai_tools
from flymem.integrations.tools.dispatch import MemoryTools

__all__ = ["INSTRUCTIONS", "TOOLS", "MemoryTools", "Tool", "anthropic_tools", "openai_tools"]
