"""Recall against bytes: one line for each family of methods."""

import re
from collections import defaultdict
from itertools import cycle

from flymem.evaluation.results import Results
from flymem.files import StrPath, write_whole


def plot_recall_against_bytes(results: Results, path: StrPath, metric: str) -> None:
    # A bare Figure, since pyplot would choose a back end for the whole of the caller's program.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for (family, methods), marker in zip(_families(results).items(), cycle("osD^vP*X")):
        sizes = [results.sizes[method].bytes_per_memory for method in methods]
        scores = [results.score(method, metric) for method in methods]
        label = family.replace("$", r"\$")
        if not sizes[0] > 0:
            axes.axhline(scores[0].mean, linestyle=":", color="grey", label=f"{label} (size unknown)")
            continue
        (line,) = axes.plot(sizes, [score.mean for score in scores], marker=marker, label=label)
        axes.vlines(
            sizes, [s.low for s in scores], [s.high for s in scores], color=line.get_color(), alpha=0.5
        )
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.set(
        xlabel="bytes a memory (ids and fixed bytes aside)", ylabel=f"{metric}@{results.ks_of(metric)[-1]}"
    )
    centred = ", centred" if results.center else ""
    axes.set_title(f"{results.dataset.name}{centred}: {results.count(metric):,} questions, 95% intervals")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    with write_whole(path, binary=True) as file:
        figure.savefig(file, format="png", dpi=130)


def _families(results: Results) -> dict[str, list[str]]:
    """`flyhash-16` and `flyhash-32` are one family, smallest first. A method of unknown size stands alone."""
    families = defaultdict(list)
    for method, size in results.sizes.items():
        families[
            re.sub(r"-\d+(?=$|-of-| @ )", "", method, count=1) if size.bytes_per_memory > 0 else method
        ].append(method)
    return {name: sorted(methods, key=results.sizes.__getitem__) for name, methods in families.items()}
