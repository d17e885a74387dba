"""How well `Memory.novelty` tells paraphrases of stored facts from new facts, on the templated set.

One paraphrase of half the facts is stored, so every new fact has a known person and a known template.
"""

import argparse

import numpy as np

from benchmarks.templated_set import PARAPHRASES, Fact, generate
from benchmarks.timing import print_table
from flymem import Memory

PARAPHRASE = "paraphrase"


def auroc(new: list[float], known: list[float]) -> float:
    gaps = np.subtract.outer(new, known)
    return float(((gaps > 0) + 0.5 * (gaps == 0)).mean())


def probes(
    stored: list[tuple[Fact, int]], unstored: list[Fact], count: int, seed: int
) -> dict[str, list[str]]:
    """`stored` pairs a fact with its stored wording. The last two kinds keep that wording word for word."""
    rng = np.random.default_rng(seed)
    values: dict[str, set[str]] = {}
    strangers: dict[str, list[str]] = {}
    for fact, _ in stored:
        values.setdefault(_topic(fact), set()).add(fact.value)
    for fact in unstored:
        strangers.setdefault(_topic(fact), []).append(fact.person)
    rows = []
    for at in rng.permutation(len(stored))[:count]:
        fact, wording = stored[at]
        text, topic = fact.paraphrases[wording], _topic(fact)
        rows.append(
            (
                fact.paraphrases[(wording + rng.integers(1, PARAPHRASES)) % PARAPHRASES],
                unstored[rng.integers(len(unstored))].paraphrases[rng.integers(PARAPHRASES)],
                text.replace(fact.person, rng.choice(strangers[topic])),
                text.replace(fact.value, rng.choice(sorted(values[topic] - {fact.value}))),
            )
        )
    kinds = PARAPHRASE, "same person, another fact", "same words, another person", "same words, another value"
    return {kind: [row[column] for row in rows] for column, kind in enumerate(kinds)}


def _topic(fact: Fact) -> str:
    return fact.question.replace(fact.person, "")


def main(people: int, count: int, seed: int) -> None:
    rng = np.random.default_rng([seed, 1])
    facts = generate(people, seed).facts
    facts = [facts[at] for at in rng.permutation(len(facts))]
    stored = [(fact, int(rng.integers(PARAPHRASES))) for fact in facts[::2]]
    texts = probes(stored, facts[1::2], count, seed)
    with Memory() as memory:
        memory.remember_many(fact.paraphrases[wording] for fact, wording in stored)
        ours = {kind: [memory.novelty(text).score for text in texts[kind]] for kind in texts}
        plain = {
            kind: [1 - max(hit.similarity for hit in hits) for hits in memory.recall_many(texts[kind])]
            for kind in texts
        }
    new = [kind for kind in texts if kind != PARAPHRASE]
    rows = []
    for name, kinds in ({kind: [kind] for kind in new} | {"all": new}).items():
        areas = [auroc([s for kind in kinds for s in by[kind]], by[PARAPHRASE]) for by in (ours, plain)]
        median = np.median([ours[kind] for kind in kinds])
        rows.append((name, *(f"{area:.3f}" for area in areas), f"{median:.2f}"))
    print(f"{len(stored)} memories, {len(ours[PARAPHRASE])} probes of each kind.")
    print(f"Median novelty of a paraphrase: {np.median(ours[PARAPHRASE]):.2f}\n")
    print_table(("New facts", "AUROC of novelty", "AUROC of 1 - similarity", "Median novelty"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=150, help="at least 20")
    parser.add_argument("--probes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    main(arguments.people, arguments.probes, arguments.seed)
