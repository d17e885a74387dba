"""The FlyHash paper's headline, mAP on a templated set, with equal storage and compact codes beside it."""

import argparse
import math

import numpy as np

from benchmarks.templated_set import PARAPHRASES, generate, tfidf_svd
from benchmarks.timing import print_table
from flymem import make_retriever
from flymem.arrays import Floats, Ids, Mask

BITS_PER_UNIT = 11  # Names one of 2,000 units.


def average_precisions(relevant: Mask, wanted: int) -> Floats:
    """One for each row of a whole ranking, best first."""
    precisions = np.cumsum(relevant, axis=1) / np.arange(1, relevant.shape[1] + 1)
    return np.asarray((precisions * relevant).sum(axis=1) / wanted, np.float32)


def measure(method: str, memories: Floats, questions: Floats, asked: Ids, seeds: int) -> list[str]:
    means = []
    for seed in range(seeds):
        # Retrievers break ties by id, so random ids make ties fall at random.
        order = np.random.default_rng(seed).permutation(len(memories))
        index = make_retriever(method, seed=seed)
        index.add(np.arange(len(order)), vectors=memories[order])
        ids, _ = index.search(vectors=questions, k=len(order))
        relevant = (ids >= 0) & (order[ids] // PARAPHRASES == asked[:, None])
        means.append(average_precisions(relevant, PARAPHRASES).mean())
    sizes = [f"{index.bytes_per_vector:,.0f}", f"{index.fixed_bytes:,}"]
    return [method, *sizes, f"{np.mean(means):.3f}", f"{np.std(means):.3f}"]


def methods_beside(active_units: int) -> list[str]:
    """The paper's pair, then what else fits in the bytes that FlyHash needs when tightly packed."""
    size = math.ceil(active_units * BITS_PER_UNIT / 8)
    return [f"flyhash-{active_units}", f"simhash-{active_units}", f"simhash-{8 * size}", f"compact-{size}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=150)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--units", type=int, nargs="+", default=[8, 16, 32, 64], help="FlyHash's active units"
    )
    options = parser.parse_args()
    data = generate(options.people)
    memories, questions = tfidf_svd(data.memories, data.questions)
    print(f"{len(memories):,} memories, {len(questions)} questions, {memories.shape[1]} dimensions\n")
    methods = dict.fromkeys(method for units in options.units for method in methods_beside(units))
    print_table(
        ["method", "bytes", "fixed bytes", "mAP", "SD over seeds"],
        (measure(m, memories, questions, np.array(data.asked), options.seeds) for m in [*methods, "dense"]),
    )


if __name__ == "__main__":
    main()
