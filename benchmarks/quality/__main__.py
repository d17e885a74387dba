"""Scores `Memory` beside plain cosine, BM25, fusion and windowed BM25, and prints a Markdown table a set.

python -m benchmarks.quality --data FOLDER [--only SET ...]
"""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.quality import SETS, ask_baseline, ask_memory, confidence_figures, load_set, score
from benchmarks.quality.scoring import SURE
from benchmarks.quality.sets import files_of
from benchmarks.timing import print_table
from flymem.embedders import Embedder
from flymem.errors import FlymemError
from flymem.evaluation.bench import fitted_notes, fitted_sets
from flymem.evaluation.datasets import Conversation
from flymem.evaluation.methods import PLAIN_BASELINES


def print_set(name: str, stores: list[Conversation], embedder: Embedder | None = None) -> None:
    depth = SETS[name].depth
    rankings = {"memory": ask_memory(stores, depth, embedder=embedder)}
    rankings |= {method: ask_baseline(stores, depth, method, embedder) for method in PLAIN_BASELINES}
    figures = [score(name, stores, own) for own in rankings.values()]
    rows = [
        [*key, f"{figure.questions:,}", *(f"{own[key].mean:.3f}" for own in figures)]
        for key, figure in figures[0].items()
    ]
    print(f"## {SETS[name].title}\n")
    print_table(["Measure", "Kind of question", "Questions", *rankings], rows)
    if name == "lived":
        auroc, sure = confidence_figures(name, stores, rankings["memory"])
        print(
            f"Confidence has an AUROC of {auroc:.3f}. It is {SURE} or more for {sure.questions:,} questions, "
            f"and {sure.mean:.3f} of those contexts are right.\n"
        )
    for note in fitted_notes(Counter(source for store in stores for source in fitted_sets(store))):
        print(f"{note}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="holds the public sets")
    parser.add_argument("--only", nargs="+", action="extend", choices=SETS, help="the default is all")
    options = parser.parse_args()
    names = dict.fromkeys(options.only or SETS)
    try:
        for name in names:  # A missing file should not wait for the sets before it to be embedded.
            files_of(name, options.data)
        for name in names:
            print_set(name, load_set(name, options.data))
    except FlymemError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
