"""Fits all that flymem ships as weights, and prints how weights that never saw a store do on it.

python -m benchmarks.training --data FOLDER [--ablation] [--write] [--adapter FILE]
"""

import argparse
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from benchmarks.training import tables
from benchmarks.training.adapter import tuned
from benchmarks.training.confidence import fit_confidence
from benchmarks.training.cross_encoder import fit_reranker
from benchmarks.training.data import Stores, training_stores
from benchmarks.training.groups import PLAIN_MODELS, Group, groups, reading_of
from benchmarks.training.scorer import fit_scorer
from flymem.embedders import TUNED_MODEL, CachedEmbedder, load_embedder
from flymem.ranking.scorer import Scorer, WeightedSum
from flymem.ranking.weights import READINGS_FILE, WEIGHTS_FILE, Weights

ABLATIONS = {
    "nothing": (),
    "updates": ("updates",),
    "what is read off the codes": ("tells_of_change", "substance"),
    "neighbours": (
        "answers_question",
        "follows_match",
        "draws_reply",
        "continues_topic",
        "exchange_keywords",
        "window_keywords",
        "window_meaning",
    ),
    "sessions": ("session_meaning", "session_keywords", "session_hits"),
}


def fit_ranker(measured: Sequence[Group], without: Sequence[str] = ()) -> Weights:
    return fit_scorer(
        [(case, group.weight) for group in measured if group.weight for case in group.cases], without
    )


def crossed(measured: Sequence[Group], without: Sequence[str] = ()) -> list[Scorer]:
    """For each half, a scorer that was fitted on the other."""
    return [WeightedSum(fit_ranker([g for g in measured if g.half != half], without)) for half in (0, 1)]


def calibrations(
    measured: Sequence[Group], scorers: Sequence[Scorer]
) -> dict[str, dict[str, dict[str, float]]]:
    return {
        model: fit_confidence(
            [
                (case, 0.3 if group.name == "lifebench" else 1.0, scorers[group.half])
                for group in measured
                for case in group.cases
                if group.model == model and (case.question.evidence or case.question.unanswerable)
            ]
        )
        for model in (TUNED_MODEL, *PLAIN_MODELS)
    }


def write(weights: Weights, stores: Stores) -> None:
    text = json.dumps(asdict(weights), indent=1)
    WEIGHTS_FILE.write_text(re.sub(r"{[^{}]*}", lambda row: json.dumps(json.loads(row[0])), text) + "\n")
    arrays = {
        f"{model}:{name}": value
        for model in (TUNED_MODEL, *PLAIN_MODELS)
        for name, value in asdict(reading_of(model, CachedEmbedder(load_embedder(model)), stores)).items()
    }
    np.savez(READINGS_FILE, **arrays)


def fitted_on(stores: Stores) -> dict[str, str]:
    """By source, a fingerprint of each store, so that `flymem bench` can tell when it is given one."""
    return {
        name: " ".join(next(store.fingerprints()) for store in own if store.questions)
        for name, own in stores.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="holds the public sets")
    parser.add_argument("--ablation", action="store_true", help="also fit without each family of signals")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights and readings")
    parser.add_argument("--adapter", type=Path, metavar="FILE", help="only tune the embedder, and write that")
    options = parser.parse_args()
    stores = training_stores(options.data)
    if options.adapter:
        tuned(stores).export(options.adapter)
        return
    measured = list(groups(stores))
    scorers = crossed(measured)
    tables.print_groups(measured, scorers)
    tables.print_confidence(
        measured, scorers, [calibrations([g for g in measured if g.half != h], scorers) for h in (0, 1)]
    )
    if options.ablation:
        tables.print_ablation(
            measured, {name: crossed(measured, left) if left else scorers for name, left in ABLATIONS.items()}
        )
    if options.write:
        lived = [
            (case, scorers[group.half])
            for group in measured
            if group.name in ("lived", "written", "long chats")
            for case in group.cases[::8]
            if not case.question.stale  # A cross-encoder sees no dates, so it cannot judge an update.
        ]
        rest = {
            "reranker": fit_reranker(lived),
            "confidence": calibrations(measured, scorers),
            "fitted_on": fitted_on(stores),
        }
        write(replace(fit_ranker(measured), **rest), stores)


if __name__ == "__main__":
    main()
