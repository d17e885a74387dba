"""The report as one picture: a row for each file, and a panel for each question about it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flymem.evaluation.agreement.analysis import FileResult, Report
from flymem.evaluation.agreement.statistics import Estimate, Figures
from flymem.files import write_whole

Series = Mapping[str, Sequence[Estimate | None]]


def save_plot(report: Report, path: Path) -> None:
    # A bare Figure, because pyplot would pick a back end for the whole program.
    from matplotlib.figure import Figure

    panels = _panels(report.files)
    figure = Figure(figsize=(1.5 + 4 * len(panels), 2.6 + 0.5 * len(report.files)), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axis, (title, series) in zip(axes, panels.items(), strict=True):
        _draw(axis, title, series)
    axes[0].set_yticks(range(len(report.files)), [_label(file) for file in report.files], parse_math=False)
    axes[0].set_ylim(len(report.files) - 0.5, -0.5)
    figure.suptitle(f"{report.model_a} and {report.model_b} (95% intervals)", parse_math=False)
    with write_whole(path, binary=True) as file:
        figure.savefig(file, format="png", dpi=110)


def _panels(files: Sequence[FileResult]) -> dict[str, Series]:
    panels: dict[str, Series] = {
        "Wrong when agreed": {
            "all": [_wrong(file.overall) for file in files],
            "evidence retrieved": [_wrong(file.by_evidence.get("retrieved")) for file in files],
            "evidence missed": [_wrong(file.by_evidence.get("missed")) for file in files],
        },
        "Both wrong": {
            "observed": [file.overall["both_wrong"] for file in files],
            "if independent": [file.overall["both_wrong_if_independent"] for file in files],
        },
    }
    if any(file.causal for file in files):
        panels["Causal test: wrong when agreed"] = {
            "forced in": [_wrong(file.causal.forced_in) if file.causal else None for file in files],
            "forced out": [_wrong(file.causal.forced_out) if file.causal else None for file in files],
        }
    return panels


def _draw(axis: Any, title: str, series: Series) -> None:
    for index, (label, estimates) in enumerate(series.items()):
        colour, shift = f"C{index}", 0.22 * (index - (len(series) - 1) / 2)
        axis.plot([], [], marker="osD"[index], color=colour, label=label)
        for row, estimate in enumerate(estimates):
            if (
                estimate
                and estimate.value is not None
                and (interval := estimate.wilson or estimate.bootstrap)
            ):
                axis.hlines(row + shift, 100 * interval[0], 100 * interval[1], color=colour)
                axis.plot(100 * estimate.value, row + shift, marker="osD"[index], color=colour)
    axis.set(title=f"{title} (%)", xlim=(-2, 102))
    axis.grid(axis="x", alpha=0.3)
    axis.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False)


def _wrong(figures: Figures | None) -> Estimate | None:
    return figures["wrong_when_agreed"] if figures else None


def _label(file: FileResult) -> str:
    name = "".join(character if character.isprintable() else "?" for character in file.name[-40:])
    return name if file.bytes_per_memory is None else f"{name} ({file.bytes_per_memory:,.0f} B)"
