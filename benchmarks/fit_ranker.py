"""Fits the ranker's weights, and prints how weights that never saw a question do on it.

    python -m benchmarks.fit_ranker locomo10.json longmemeval_s.json [--reranker] [--write]

There are ten folds: one LoCoMo conversation, all that is derived from it, and a tenth of the other questions.
"""

import argparse
import json
import re
from dataclasses import replace
from pathlib import Path

from benchmarks.ranker import calibration, kinds, reranker, tables
from benchmarks.ranker.cases import FOLDS
from benchmarks.ranker.fitting import Listwise
from flymem.embedders import DEFAULT_MODEL
from flymem.memory.search.signals import SIGNALS
from flymem.memory.search.weights import WEIGHTS_FILE, Weights, shipped_weights


def write(weights: Weights) -> None:
    rows = weights.signals.astype(float).round(3).T.tolist()
    text = json.dumps(vars(weights) | {"signals": dict(zip(SIGNALS, rows, strict=True))}, indent=2)
    WEIGHTS_FILE.write_text(re.sub(r"\[[^]]*]", lambda row: json.dumps(json.loads(row[0])), text) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("locomo", type=Path)
    parser.add_argument("longmemeval", type=Path)
    parser.add_argument("--reranker", action="store_true", help="fit and score the cross-encoder too (slow)")
    parser.add_argument("--no-ablation", action="store_true")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    options = parser.parse_args()

    cases = kinds.measured(options.locomo, options.longmemeval)
    model = Listwise([case for own in cases.values() for case in own])
    fitted_on = {
        "locomo": f"all {len(cases[kinds.LOCOMO]) + len(cases[kinds.ADVERSARIAL]):,} questions with evidence",
        "longmemeval": f"{len(cases[kinds.LONGMEMEVAL])} questions of LongMemEval-S",
    }
    final = Weights(model.fit(), shipped_weights().reranker, {}, {}, (DEFAULT_MODEL,), fitted_on)
    folds = [replace(final, signals=model.fit([fold], start=final.signals)) for fold in FOLDS]

    reranked = None
    if options.reranker:
        fitted, reranked = reranker.cross_validate(cases, folds)
        final = replace(final, reranker=fitted)
    tables.print_locomo(cases, folds, reranked)
    tables.print_longmemeval(cases[kinds.LONGMEMEVAL], folds)
    tables.print_kinds(cases, folds)
    final = replace(final, **calibration.fit_and_print(cases, folds))
    if options.write:
        write(final)
    if not options.no_ablation:
        tables.print_ablation(cases, model, final)


if __name__ == "__main__":
    main()
