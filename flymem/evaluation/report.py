"""Results as files: every figure in CSV, and the plot."""

import csv
import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from flymem.evaluation.bootstrap import Estimate
from flymem.evaluation.plot import plot_recall_against_bytes
from flymem.evaluation.results import Results
from flymem.evaluation.tables import default_baseline
from flymem.files import StrPath, write_whole


def write_report(
    results: Results, folder: StrPath, *, metric: str | None = None, baseline: str | None = None
) -> list[Path]:
    """`metric` is the one plotted."""
    table, plot = Path(folder, "results.csv"), Path(folder, "recall-vs-bytes.png")
    rows = list(result_rows(results, baseline))
    with write_whole(table) as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows(map(_csv_cell, row.values()) for row in rows)
    plot_recall_against_bytes(results, plot, metric or results.metrics[0])
    return [table, plot]


def result_rows(results: Results, baseline: str | None = None) -> Iterator[dict[str, Any]]:
    """One flat row for each method, metric, k and category."""
    baseline = baseline or default_baseline(results)
    cells = [(metric, k) for metric in results.metrics for k in results.ks_of(metric)]
    for method, (metric, k), category in product(results.methods, cells, results.groups):
        yield {
            "dataset": results.dataset.name,
            "centered": results.center,
            "seeds": results.seeds,
            "method": method,
            **results.sizes[method]._asdict(),
            "metric": metric,
            "k": k,
            "category": category,
            "questions": results.count(metric, category),
            **_columns("value", results.score(method, metric, k, category)),
            "baseline": baseline,
            **_columns("difference", results.difference(method, baseline, metric, k, category)),
            **_columns("excess", results.excess(method, baseline, metric, k, category=category)),
        }


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, 6)
    # Category names come from the data file, and a spreadsheet would run one that starts as a formula does.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
