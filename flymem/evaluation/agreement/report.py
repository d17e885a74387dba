"""What a run found, and what it was run with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flymem.evaluation.agreement.analysis import FileResult


@dataclass(frozen=True)
class Report:
    """`failures` counts the trials left out, by reason. `judge` is None where token F1 graded."""

    dataset: str
    model_a: str
    model_b: str
    judge: str | None
    seed: int
    questions: Sequence[str]
    notes: Sequence[str]
    failures: Mapping[str, int]
    files: Sequence[FileResult]
