"""LoCoMo, LongMemEval and the bundled sample, read into one shape."""

from flymem.evaluation.datasets.catalogue import DATASETS, load_dataset
from flymem.evaluation.datasets.model import Conversation, Dataset, Question, Turn

__all__ = ["DATASETS", "Conversation", "Dataset", "Question", "Turn", "load_dataset"]
