"""Results as tables of text, for a terminal or a document."""

import math
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import NamedTuple

from flymem.evaluation.bootstrap import Estimate
from flymem.evaluation.datasets import OVERALL
from flymem.evaluation.results import Models, Results

_SHOWN_BY_CATEGORY = {
    "locomo": ("recall", "all-evidence"),
    "longmemeval": ("session_recall_all", "lenient_session_recall_all"),
    "flymem": ("recall", "first", "stale-first", "session-recall"),
}


_LONGMEMEVAL_RULES = {
    "turn_": "by turn",
    "lenient_session_": "by session under the lenient rule, where any turn of an answer session counts",
    "session_": "by session under the authors' rule, where only turns marked has_answer count",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def default_baseline(results: Results) -> str:
    return next((name for name in results.methods if name.split(" @ ")[0] == "dense"), results.methods[0])


def tables(results: Results, metrics: Sequence[str] = (), baseline: str | None = None) -> Iterator[Table]:
    """Each of `metrics` by category, the first of them against the baseline, and every metric overall."""
    metrics = metrics or _labelled(results, _SHOWN_BY_CATEGORY[results.dataset.format])
    for metric in metrics:
        for k in results.ks_of(metric):
            yield category_table(results, metric, k)
    if len(results.methods) > 1:
        yield difference_table(results, metrics[0], baseline or default_baseline(results))
    for level in _LONGMEMEVAL_RULES if results.dataset.by_session else ("",):
        yield overall_table(results, level)


def provenance(results: Results) -> str:
    """What a reader needs to repeat the run."""
    parts = [f"flymem {version('flymem')}", f"data SHA-256 {results.dataset.sha256[:16]}"]
    for role, names in zip(Models._fields, zip(*results.models.values(), strict=True), strict=True):
        for name in filter(None, dict.fromkeys(names)):
            users = [method for method, used in zip(results.methods, names, strict=True) if used == name]
            parts.append(
                f"{role} {name} for {', '.join(users) if len(users) < 4 else f'{len(users)} methods'}"
            )
    return "; ".join(parts) + "."


def _labelled(results: Results, metrics: Sequence[str]) -> Sequence[str]:
    """Those of the metrics that some question has the labels for, or all of them if there is none."""
    return [metric for metric in metrics if results.count(metric)] or metrics


def overall_table(results: Results, prefix: str) -> Table:
    """The metrics whose names start with `prefix`, which goes in the title to keep the columns narrow."""
    of_turns = ("ndcg", "mrr") if prefix == "turn_" else ()
    metrics = _labelled(results, [m for m in results.metrics if m.startswith(prefix) or m in of_turns])
    with_codes = any(size.code_bytes > 0 for size in results.sizes.values())
    cells = [(metric, k) for metric in metrics for k in results.ks_of(metric)]
    rows = []
    for method, size in results.sizes.items():
        scores = [_figure(results.score(method, metric, k).mean) for metric, k in cells]
        rows.append(
            [
                method,
                *map(_bytes, size[: 2 + with_codes]),
                *scores,
                _interval(results.score(method, metrics[0])),
            ]
        )
    scope = _LONGMEMEVAL_RULES.get(prefix, "overall")
    title = (
        f"{results.dataset.name}, {scope}: {results.count(metrics[0]):,} questions, seeds: {results.seeds}"
        f"{', centred' if results.center else ''}. The interval is that of {metrics[0]}@{results.ks[-1]}."
    )
    names = [f"{metric if of_turns else metric.removeprefix(prefix)}@{k}" for metric, k in cells]
    return Table(
        title,
        ["method", *("bytes", "fixed bytes", "code bytes")[: 2 + with_codes], *names, "95% interval"],
        rows,
    )


def category_table(results: Results, metric: str, k: int) -> Table:
    rows = [
        [method, _bytes(size.bytes_per_memory)]
        + [_figure(results.score(method, metric, k, group).mean) for group in results.groups]
        for method, size in results.sizes.items()
    ]
    counts = ["(questions)", "", *(f"{results.count(metric, group):,}" for group in results.groups)]
    return Table(f"{metric}@{k} by category", ["method", "bytes", *results.groups], [*rows, counts])


def difference_table(results: Results, metric: str, baseline: str) -> Table:
    groups = [OVERALL, *results.groups[OVERALL]]
    rows = [
        [method, *(_difference(results, method, baseline, metric, group) for group in groups)]
        for method in results.methods
        if method != baseline
    ]
    title = (
        f"{metric}@{results.ks_of(metric)[-1]} minus {baseline}'s, ± half the paired 95% interval. "
        "'<' or '>': clearly below or above what the other categories predict."
    )
    return Table(title, ["method", *groups], rows)


def _difference(results: Results, method: str, baseline: str, metric: str, group: str) -> str:
    gap = results.difference(method, baseline, metric, category=group)
    excess = results.excess(method, baseline, metric, category=group)
    mark = " <" if excess.high < 0 else " >" if excess.low > 0 else ""
    return "-" if math.isnan(gap.mean) else f"{gap.mean:+.3f} ±{(gap.high - gap.low) / 2:.3f}{mark}"


def _figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"


def _interval(score: Estimate) -> str:
    return f"{_figure(score.low)} to {_figure(score.high)}"


def _bytes(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:,.0f}"
