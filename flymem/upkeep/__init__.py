"""Reflection and dreaming: the work on memories that needs a language model."""

from flymem.upkeep.dreaming import dream
from flymem.upkeep.importance import rate_importance
from flymem.upkeep.reflection import reflect
from flymem.upkeep.report import Change, DreamReport, Failure, Undone
from flymem.upkeep.undoing import undo_dream

__all__ = ["Change", "DreamReport", "Failure", "Undone", "dream", "rate_importance", "reflect", "undo_dream"]
