"""Data sets, benchmarks, and contexts: exporting them, scoring them and answering from them."""

from typing import TYPE_CHECKING

from flymem.lazy import lazy_exports

if TYPE_CHECKING:
    from flymem.evaluation.answering import answer_contexts
    from flymem.evaluation.bench import benchmark, score_contexts
    from flymem.evaluation.datasets import load_dataset
    from flymem.evaluation.export import export_contexts, export_grid
    from flymem.evaluation.report import result_rows, write_report
    from flymem.evaluation.results import Results

__all__ = [
    "Results",
    "answer_contexts",
    "benchmark",
    "export_contexts",
    "export_grid",
    "load_dataset",
    "result_rows",
    "score_contexts",
    "write_report",
]

__getattr__ = lazy_exports(
    {
        "flymem.evaluation.answering": ["answer_contexts"],
        "flymem.evaluation.bench": ["benchmark", "score_contexts"],
        "flymem.evaluation.datasets": ["load_dataset"],
        "flymem.evaluation.export": ["export_contexts", "export_grid"],
        "flymem.evaluation.report": ["result_rows", "write_report"],
        "flymem.evaluation.results": ["Results"],
    }
)
