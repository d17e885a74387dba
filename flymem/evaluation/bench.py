"""Running methods over a data set and scoring what they find."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from flymem.arrays import positive_int
from flymem.embedders import Reranker
from flymem.errors import DataError
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Dataset, Question
from flymem.evaluation.indexes import Size, ask_all
from flymem.evaluation.methods import (
    IndexBuilder,
    Methods,
    by_label,
    default_methods,
    index_builders,
    is_memory,
)
from flymem.evaluation.metrics import Scorer, Values, reason_left_out
from flymem.evaluation.passes import Model, Progress, corpora, cutoffs
from flymem.evaluation.results import Results


def benchmark(
    dataset: Dataset,
    methods: Methods | None = None,
    k: int | Iterable[int] = (5, 10),
    *,
    seeds: int = 10,
    center: bool = False,
    embedder: Model | None = None,
    reranker: str | Reranker | None = None,
    progress: Progress | None = None,
) -> Results:
    """One index for each conversation, method and seed from 0 to `seeds - 1`."""
    ks, seeds = cutoffs(k), positive_int(seeds, "seeds")
    chosen = by_label(default_methods(dataset) if methods is None else methods)
    builders = index_builders(chosen, reranker)
    questions: list[Question] = []
    values, sizes, turn_counts = [], [], []
    for corpus in corpora(dataset, embedder, center, progress):
        questions += corpus.conversation.questions
        scorer = Scorer(corpus.conversation, ks, dataset.format)
        if scorer.worth_searching:
            runs = [_run(build, corpus, scorer, seeds) for build in builders.values()]
            values.append(np.stack([scores for scores, _ in runs], axis=1))
            sizes.append([size for _, size in runs])
            turn_counts.append(len(corpus.conversation.turns))
        else:
            nothing_found = np.full((len(corpus.conversation.questions), 1), -1)
            values.append(np.stack([scorer.score(nothing_found)] * len(builders), axis=1))
    if not sizes:
        raise DataError(f"{dataset.path} has no question with usable evidence, so there is nothing to score")
    notes = list(_notes(questions, dataset.by_session))
    if any(map(is_memory, chosen.values())):
        notes += ["The memory methods take no seed, and ran once.", *fitted_notes(dataset.name)]
    mean_sizes = dict(zip(builders, _mean_sizes(sizes, turn_counts), strict=True))
    return Results(dataset, ks, seeds, center, mean_sizes, questions, np.concatenate(values), notes)


def _run(build: IndexBuilder, corpus: Corpus, scorer: Scorer, seeds: int) -> tuple[Values, Size]:
    scores = []
    for seed in range(seeds):
        with closing(build(corpus, seed)) as index:
            # One more than is scored shows a tie across the cut.
            (found,) = ask_all(index, corpus, [scorer.depth + 1])
            size = index.size
            scores.append(scorer.score(found.turns))
            if not index.varies_with_seed(found):
                break
    return np.mean(scores, axis=0), size


def _mean_sizes(sizes: list[list[Size]], turn_counts: list[int]) -> list[Size]:
    """Bytes a memory are averaged over memories, and fixed bytes over indexes."""
    table = np.array(sizes, np.float64)
    per_memory = np.average(table[..., 0], axis=0, weights=turn_counts)
    return list(map(Size, per_memory.tolist(), table[..., 1].mean(axis=0).tolist()))


def _notes(questions: Sequence[Question], by_session: bool) -> Iterator[str]:
    reasons = Counter(reason_left_out(question, by_session) for question in questions)
    scored = reasons.pop(None, 0)
    why = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
    yield f"Scored {scored:,} of {len(questions):,} questions." + (f" Left out for {why}." if why else "")
    sessions_only = sum(not q.evidence and not reason_left_out(q, by_session) for q in questions)
    if sessions_only:
        yield f"Scored by session only, as no indexed turn is marked as evidence: {sessions_only:,}."
    repaired, unusable = sum(q.repaired_ids for q in questions), sum(q.unusable_ids for q in questions)
    if repaired or unusable:
        yield f"Evidence ids repaired: {repaired:,}; dropped as naming nothing in the file: {unusable:,}."


def fitted_notes(dataset_name: str) -> Iterator[str]:
    """A warning for each data set that the shipped weights were fitted on, and that this name mentions."""
    from flymem.ranking import shipped_weights

    words = re.split(r"[\W_]+", dataset_name.lower())
    for name, seen in shipped_weights().fitted_on.items():
        if name in words:
            # A name cannot prove that the file is the published one.
            yield (
                f"Memory's shipped weights were fitted on {name} ({seen}). If those questions are among "
                "these, its figures are not held out; docs/ranking.md has figures that are."
            )
