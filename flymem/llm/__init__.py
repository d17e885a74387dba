"""Language models, from a prompt to a reply, and entailment models. Each is loaded from a short spec."""

from flymem.llm.entailment import Checker, Entailment, load_checker
from flymem.llm.loading import load_model
from flymem.llm.model import LanguageModel, Model, UnusableReplyError

__all__ = [
    "Checker",
    "Entailment",
    "LanguageModel",
    "Model",
    "UnusableReplyError",
    "load_checker",
    "load_model",
]
