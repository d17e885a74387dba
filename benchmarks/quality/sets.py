"""The data sets: where each one lies, which of its questions count, and how it is measured."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from flymem.errors import DataError
from flymem.evaluation.datasets import Conversation, Format, Question, load_dataset

LIVED_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class QualitySet:
    title: str
    pattern: str
    """Matches its files in the data folder."""
    format: Format
    metrics: tuple[str, ...]
    """As `flymem bench` names them."""
    counts: Callable[[Question], bool] = lambda question: True
    k: int = 10
    depth: int = 10
    """How many hits to ask for."""
    held_out: int | None = None
    """How many of its stores, from the first, no fit may see. None where the set is not divided."""


SETS = {
    "lived": QualitySet("Lived stores", "held-out.jsonl.gz", "flymem", ("recall", "first", "stale-first")),
    "locomo": QualitySet(
        "LoCoMo, categories 1-4",
        "locomo10.json",
        "locomo",
        ("recall",),
        lambda question: bool(question.evidence) and not question.unanswerable,
    ),
    "longmemeval": QualitySet(
        "LongMemEval-S, user turns",
        "longmemeval_s*.json*",
        "longmemeval",
        ("session_recall_all", "lenient_session_recall_all"),
        lambda question: not question.unanswerable,
        k=5,
        depth=40,
    ),
    "lifebench": QualitySet(
        "LifeBench, questions with at most 10 evidence",
        "lifebench.jsonl*",
        "flymem",
        ("recall",),
        lambda question: len(question.evidence) <= 10,
        held_out=2,
    ),
    "realmem": QualitySet("RealMem", "realmem.jsonl*", "flymem", ("recall", "session-recall"), held_out=2),
}


def files_of(name: str, data: Path | None = None) -> list[Path]:
    """The files of a set. `data` is the folder of public sets, which `lived` does not need."""
    folder = LIVED_FOLDER if name == "lived" else data
    if folder is None:
        raise DataError(f"{name} is not part of this repository; give the folder that holds it with --data")
    if not (files := sorted(folder.glob(SETS[name].pattern))):
        raise DataError(f"{folder} has no {SETS[name].pattern}, which the set {name} is read from")
    return files


def load_set(name: str, data: Path | None = None, *, fitted: bool = False) -> list[Conversation]:
    """A set's stores, each with the questions that count: those held out, or else those `fitted` on."""
    chosen, files = SETS[name], files_of(name, data)
    datasets = [load_dataset(f) if chosen.format == "flymem" else load_dataset(name, f) for f in files]
    stores = [store for dataset in datasets for store in dataset]
    if chosen.held_out:
        stores = stores[chosen.held_out :] if fitted else stores[: chosen.held_out]
    stores = [replace(store, questions=tuple(filter(chosen.counts, store.questions))) for store in stores]
    return [store for store in stores if store.questions]
