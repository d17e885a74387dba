"""Results as files: every figure and every question in CSV, the rankings in TREC's formats, and the plot."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from flymem.evaluation.bootstrap import Estimate
from flymem.evaluation.plot import plot_recall_against_bytes
from flymem.evaluation.results import Results
from flymem.evaluation.tables import default_baseline
from flymem.files import StrPath, write_whole


def write_report(
    results: Results, folder: StrPath, *, metric: str | None = None, baseline: str | None = None
) -> list[Path]:
    """Write results.csv and the plot of `metric`, whose paths it returns, and the per-question files."""
    table, plot = Path(folder, "results.csv"), Path(folder, "recall-vs-bytes.png")
    _write_csv(table, result_rows(results, baseline))
    _write_csv(Path(folder, "questions.csv"), question_rows(results))
    _write_trec(results, Path(folder))
    plot_recall_against_bytes(results, plot, metric or results.metrics[0])
    return [table, plot]


def result_rows(results: Results, baseline: str | None = None) -> Iterator[dict[str, Any]]:
    """One flat row for each method, metric, k and category."""
    baseline, installed = baseline or default_baseline(results), version("flymem")
    cells = [(metric, k) for metric in results.metrics for k in results.ks_of(metric)]
    for method, (metric, k), category in product(results.methods, cells, results.groups):
        yield {
            "dataset": results.dataset.name,
            "centered": results.center,
            "seeds": results.seeds,
            "method": method,
            "bytes_per_memory": results.sizes[method].bytes_per_memory,
            "fixed_bytes": results.sizes[method].fixed_bytes,
            "metric": metric,
            "k": k,
            "category": category,
            "questions": results.count(metric, category),
            **_columns("value", results.score(method, metric, k, category)),
            "baseline": baseline,
            **_columns("difference", results.difference(method, baseline, metric, k, category)),
            **_columns("excess", results.excess(method, baseline, metric, k, category=category)),
            "code_bytes": results.sizes[method].code_bytes,
            **results.models[method]._asdict(),
            "data_sha256": results.dataset.sha256,
            "flymem_version": installed,
        }


def question_rows(results: Results) -> Iterator[dict[str, Any]]:
    """One row for each scored question and method, with a column for each metric and k."""
    for question, values in zip(results.questions, results.values, strict=True):
        for method, own in zip(results.methods, values, strict=True) if not np.isnan(values).all() else ():
            yield {"qid": question.qid, "category": question.category, "method": method} | {
                f"{metric}@{k}": value
                for metric, by_k in zip(results.metrics, own.tolist(), strict=True)
                for k, value in zip(results.ks_of(metric), by_k, strict=False)
            }


def _write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with write_whole(path) as file:
        writer = csv.writer(file)
        for number, row in enumerate(rows):
            writer.writerows([row] * (number == 0) + [map(_csv_cell, row.values())])


def _write_trec(results: Results, folder: Path) -> None:
    """qrels.txt, and a run for each method. Scores follow from ranks, since trec_eval reorders ties."""
    counted = ~np.isnan(results.values[:, 0, results.metrics.index("mrr"), 0])
    questions = [question for question, counts in zip(results.questions, counted, strict=True) if counts]
    with write_whole(folder / "qrels.txt") as file:
        file.writelines(f"{_word(q.qid)} 0 {_word(id_)} 1\n" for q in questions for id_ in q.evidence)
    for method in results.methods:
        with write_whole(folder / f"run-{quote(method, safe='', errors='replace')}.trec") as file:
            for question in questions:
                ranking, seen = results.rankings[method].get(question.qid, []), set[str | None]([None])
                while ranking[-1:] == [None]:
                    ranking = ranking[:-1]
                for rank, id_ in enumerate(ranking or [None], start=1):
                    name = f"%none{rank}" if id_ in seen else _word(str(id_))
                    file.write(f"{_word(question.qid)} Q0 {name} {rank} {1 / rank:.9f} {_word(method)}\n")
                    seen.add(id_)


def _word(name: str) -> str:
    """TREC's fields end at white space, so that is written as in a URL."""
    return re.sub(r"[\s%\ud800-\udfff]", lambda found: quote(found[0], errors="surrogatepass"), name)


def _columns(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else round(value, 6)
    # Category names come from the data file, and a spreadsheet would run one that starts as a formula does.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
