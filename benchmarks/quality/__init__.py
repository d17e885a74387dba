"""Recall on every data set, for `Memory` beside the plain baselines. Loading, asking and scoring stand apart.

stores = load_set("lived")
rankings = ask_memory(stores, SETS["lived"].depth)
score("lived", stores, rankings)["recall@10", "changed"].mean
"""

from benchmarks.quality.asking import Asked, Ranked, ask_baseline, ask_memory, questions_with_memory
from benchmarks.quality.scoring import Figure, confidence_figures, score
from benchmarks.quality.sets import SETS, load_set

__all__ = [
    "SETS",
    "Asked",
    "Figure",
    "Ranked",
    "ask_baseline",
    "ask_memory",
    "confidence_figures",
    "load_set",
    "questions_with_memory",
    "score",
]
