"""A language model is a `Callable[[str], str]`; `load_model` makes one from a short spec."""

from flymem.llm.loading import load_model
from flymem.llm.model import LanguageModel, Model

__all__ = ["LanguageModel", "Model", "load_model"]
