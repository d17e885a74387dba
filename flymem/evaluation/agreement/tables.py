"""The report as tables of text. Shares show Wilson intervals; phi and differences, bootstrap intervals."""

from collections.abc import Callable, Iterator, Mapping

from flymem.evaluation.agreement.analysis import FileResult, Report
from flymem.evaluation.agreement.statistics import Estimate, Figures
from flymem.evaluation.tables import Table

UNDEFINED = "-"


def _percent(estimate: Estimate) -> str:
    return UNDEFINED if estimate.value is None else f"{estimate.value:.1%}"


def _with_wilson(estimate: Estimate) -> str:
    if estimate.wilson is None:
        return UNDEFINED
    low, high = estimate.wilson
    return f"{_percent(estimate)} [{100 * low:.1f}, {100 * high:.1f}]"


def _with_counts(estimate: Estimate) -> str:
    return f"{estimate.count}/{estimate.of} = {_with_wilson(estimate)}" if estimate.of else UNDEFINED


def _with_bootstrap(estimate: Estimate, scale: int = 1, style: str = ".2f") -> str:
    if estimate.value is None or estimate.bootstrap is None:
        return UNDEFINED
    value, low, high = (
        format(scale * number, f"z{style}") for number in (estimate.value, *estimate.bootstrap)
    )
    return f"{value} [{low}, {high}]"


def _points(estimate: Estimate) -> str:
    return _with_bootstrap(estimate, 100, ".1f")


_COLUMNS: Mapping[str, tuple[str, Callable[[Estimate], str]]] = {
    "n": ("agreement", lambda estimate: str(estimate.of)),
    "A right": ("accuracy_a", _percent),
    "B right": ("accuracy_b", _percent),
    "Agree": ("agreement", _percent),
    "Wrong when agreed": ("wrong_when_agreed", _with_counts),
    "With shared abstentions": ("wrong_when_agreed_with_abstentions", _with_counts),
    "Both wrong": ("both_wrong", _with_wilson),
    "If independent": ("both_wrong_if_independent", _percent),
    "Phi": ("phi", _with_bootstrap),
}
_DIFFERENCES = {
    "A right": "accuracy_a",
    "B right": "accuracy_b",
    "Agree": "agreement",
    "Wrong when agreed": "wrong_when_agreed",
    "Agreed and wrong, of all": "agreed_wrong_answers",
    "Both wrong": "both_wrong",
}


def report_tables(report: Report) -> list[Table]:
    files = report.files
    tables = [
        Table("By file", ["File", "Bytes", "All evidence", *_COLUMNS], [_file_row(file) for file in files]),
        Table(
            f"Difference from {files[0].name} on the same questions, in percentage points",
            ["File", *_DIFFERENCES],
            [[f.name, *_differences(f.minus_first_file)] for f in files if f.minus_first_file],
        ),
        Table(
            "By whether all evidence was retrieved",
            ["File", "Evidence", *_COLUMNS],
            [[f.name, status, *_cells(figures)] for f in files for status, figures in f.by_evidence.items()],
        ),
        Table(
            "By category",
            ["Category", "File", *_COLUMNS],
            [[name, f.name, *_cells(f.by_category[name])] for name in files[0].by_category for f in files],
        ),
        Table(
            "Causal test",
            ["File", "Evidence", "Characters", *_COLUMNS],
            [row for file in files for row in _causal_rows(file)],
        ),
        Table(
            "Causal test: forced out minus forced in, in percentage points",
            ["File", *_DIFFERENCES],
            [[file.name, *_differences(file.causal.out_minus_in)] for file in files if file.causal],
        ),
        Table(
            "Abstaining below a confidence threshold",
            [
                "File",
                "Threshold",
                "Questions kept",
                "Agreed answers kept",
                "Right ones kept",
                "Wrong when agreed",
            ],
            [row for file in files for row in _threshold_rows(file)],
        ),
    ]
    return [table for table in tables if table.rows]


def _cells(figures: Figures) -> list[str]:
    return [show(figures[name]) for name, show in _COLUMNS.values()]


def _differences(figures: Figures) -> list[str]:
    return [_points(figures[name]) for name in _DIFFERENCES.values()]


def _file_row(file: FileResult) -> list[str]:
    size = UNDEFINED if file.bytes_per_memory is None else f"{file.bytes_per_memory:,.0f}"
    return [file.name, size, _percent(file.all_evidence_retrieved), *_cells(file.overall)]


def _causal_rows(file: FileResult) -> Iterator[list[str]]:
    if test := file.causal:
        yield [file.name, "forced in", f"{test.characters_in:,.0f}", *_cells(test.forced_in)]
        yield [file.name, "forced out", f"{test.characters_out:,.0f}", *_cells(test.forced_out)]


def _threshold_rows(file: FileResult) -> Iterator[list[str]]:
    for row in file.thresholds:
        kept = (row.questions_kept, row.agreed_answers_kept, row.right_agreed_answers_kept)
        yield [
            file.name,
            f"{row.threshold:.3g}",
            *(f"{share.count}/{share.of}" for share in kept),
            _with_counts(row.figures["wrong_when_agreed"]),
        ]
