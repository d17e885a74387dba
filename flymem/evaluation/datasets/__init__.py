"""LoCoMo, LongMemEval, the bundled sample and files in flymem's own format, read into one shape."""

from flymem.evaluation.datasets.catalogue import DATASETS, load_dataset
from flymem.evaluation.datasets.model import OVERALL, Conversation, Dataset, Format, Question, Stage, Turn

__all__ = [
    "DATASETS",
    "OVERALL",
    "Conversation",
    "Dataset",
    "Format",
    "Question",
    "Stage",
    "Turn",
    "load_dataset",
]
