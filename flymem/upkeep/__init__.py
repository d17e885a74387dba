"""Learning facts, reflection and dreaming: the work on memories that needs a model."""

from flymem.upkeep.dreaming import dream
from flymem.upkeep.importance import rate_importance
from flymem.upkeep.learning import learn
from flymem.upkeep.reflection import reflect
from flymem.upkeep.report import Change, DreamReport, Failure, LearnReport, Report, Undone
from flymem.upkeep.undoing import undo_dream, undo_learning

__all__ = [
    "Change",
    "DreamReport",
    "Failure",
    "LearnReport",
    "Report",
    "Undone",
    "dream",
    "learn",
    "rate_importance",
    "reflect",
    "undo_dream",
    "undo_learning",
]
