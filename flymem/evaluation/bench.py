"""Scoring what methods find in a data set, whether they run here or left their contexts in a file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from flymem.arrays import Ids, positive_int
from flymem.embedders import Reranker
from flymem.errors import DataError, InputError
from flymem.evaluation.contexts import ContextFile, check_known, read_context_files
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Conversation, Dataset, Question
from flymem.evaluation.indexes import RetrieverIndex, Size, ask_all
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
from flymem.evaluation.results import Models, Results
from flymem.evaluation.tracing import Tracer
from flymem.files import StrPath

_FUNCTION = "function"


class _Run(NamedTuple):
    """One method on one conversation."""

    values: Values
    turns: Ids
    size: Size
    models: Models = Models()


class _Tally:
    """Gathers the runs, conversation by conversation."""

    def __init__(self, dataset: Dataset, ks: tuple[int, ...]) -> None:
        self._dataset, self._ks = dataset, ks
        self._questions: list[Question] = []
        self._values: list[Values] = []
        self._rankings: dict[str, dict[str, list[str | None]]] = {}
        self._sizes: list[list[Size]] = []
        self._turn_counts: list[int] = []
        self._models: dict[str, Models] = {}

    def add(self, conversation: Conversation, scorer: Scorer, runs: Mapping[str, _Run]) -> None:
        """With no runs, every method found nothing."""
        values = [run.values for run in runs.values()] or [scorer.score(np.full((len(scorer), 1), -1))]
        self._questions += conversation.questions
        self._values.append(np.stack(values, axis=1))
        ids = np.array([*(turn.id for turn in conversation.turns), None], object)
        for label, run in runs.items():
            qids, ranked = (q.qid for q in conversation.questions), ids[run.turns[:, : self._ks[-1]]].tolist()
            self._rankings.setdefault(label, {}).update(zip(qids, ranked, strict=True))
            self._models[label] = run.models
        if runs:
            self._sizes.append([run.size for run in runs.values()])
            self._turn_counts.append(len(conversation.turns))

    def results(self, seeds: int, center: bool, notes: Iterable[str]) -> Results:
        if not self._sizes:
            raise DataError(
                f"{self._dataset.path} has no question with usable evidence, so there is nothing to score"
            )
        count, table = len(self._models), np.array(self._sizes, np.float64)
        means = np.average(table, axis=0, weights=self._turn_counts)
        means[:, 1] = table[..., 1].mean(axis=0)  # Fixed bytes are those of an index, and not of a memory.
        return Results(
            dataset=self._dataset,
            ks=self._ks,
            seeds=seeds,
            center=center,
            sizes={label: Size(*size) for label, size in zip(self._models, means.tolist(), strict=True)},
            models=self._models,
            questions=self._questions,
            values=np.concatenate([some.repeat(count // some.shape[1], axis=1) for some in self._values]),
            rankings=self._rankings,
            notes=[*_notes(self._questions, self._dataset.by_session), *notes],
        )


def benchmark(
    dataset: Dataset,
    methods: Methods | None = None,
    k: int | Iterable[int] = (5, 10),
    *,
    seeds: int = 10,
    center: bool = False,
    embedder: Model | Sequence[Model] | None = None,
    reranker: str | Reranker | None = None,
    progress: Progress | None = None,
) -> Results:
    """One index for each conversation, method and seed from 0 to `seeds - 1`.

    With a list of embedders, a method that embeds runs with each, under the label `method @ embedder`.
    """
    ks, seeds = cutoffs(k), positive_int(seeds, "seeds")
    chosen = by_label(default_methods(dataset) if methods is None else methods)
    builders, tally, fitted = index_builders(chosen, reranker), _Tally(dataset, ks), Counter[str]()
    embedders = list(dict.fromkeys(embedder)) if isinstance(embedder, list | tuple) else [embedder]
    reranker_name = reranker if isinstance(reranker, str | None) else _FUNCTION
    memories = {label for label, method in chosen.items() if is_memory(method)}
    for alike in corpora(dataset, embedders or [None], center, progress):
        conversation, runs = alike[0].conversation, {}
        scorer = Scorer(conversation, ks, dataset.format)
        for label, build in builders.items() if scorer.worth_searching else ():
            for number, corpus in enumerate(alike, start=1):
                run, embeds = _run(build, corpus, scorer, seeds)
                if not embeds:
                    runs[label] = run
                    break
                used = (label in memories and corpus.memory_embedder) or corpus.embedder
                name = used.name or f"{_FUNCTION} {number}"
                models = Models(name, reranker_name if label in memories else None)
                full = f"{label} @ {name}" if len(alike) > 1 else label
                # Two endpoints that serve one model have one name.
                runs[f"{full} {number}" if full in runs else full] = run._replace(models=models)
        tally.add(conversation, scorer, runs)
        fitted.update(fitted_sets(conversation) if memories else ())
    return tally.results(seeds, center, fitted_notes(fitted))


def _run(build: IndexBuilder, corpus: Corpus, scorer: Scorer, seeds: int) -> tuple[_Run, bool]:
    """The mean over the seeds, with the first one's ranking; and whether the method embeds."""
    scores, rankings = [], []
    for seed in range(seeds):
        with closing(build(corpus, seed)) as index:
            retriever = index if isinstance(index, RetrieverIndex) else None
            # One more than is scored shows a tie across the cut.
            (found,) = ask_all(index, corpus, [scorer.depth + (retriever is not None)])
            size = index.size
        scores.append(scorer.score(found.turns))
        rankings.append(found.turns)
        if retriever is None or not retriever.varies_with_seed(found):
            break
    return _Run(np.mean(scores, axis=0), rankings[0], size), index.embeds


def score_contexts(
    paths: Sequence[StrPath], dataset: Dataset, k: int | Iterable[int] = (5, 10), *, partial: bool = False
) -> Results:
    """What `benchmark` gives, with each file of contexts as a method.

    A question that a file lacks is a miss. With `partial`, only those that every file has are scored.
    """
    ks, files = cutoffs(k), read_context_files(paths)
    shared = set.intersection(*(set(file.contexts) for file in files))
    tally, known, remarks = _Tally(dataset, ks), set(), {file.name: Counter[str]() for file in files}
    for whole in dataset:
        known |= {question.qid for question in whole.questions}
        questions = tuple(q for q in whole.questions if q.qid in shared or not partial)
        if questions:
            conversation = Conversation(whole.id, whole.turns, questions)
            scorer, tracer = Scorer(conversation, ks, dataset.format), Tracer(conversation)
            runs = {f.name: _read_run(f, conversation, scorer, tracer, remarks[f.name]) for f in files}
            tally.add(conversation, scorer, runs if scorer.worth_searching else {})
    check_known(files, known, dataset)
    if not shared and partial:
        raise InputError("the context files have no question in common")
    notes = [f"Left out, as not every file has them: {len(known - shared):,} questions."] * (
        partial and known > shared
    )
    for file in files:
        notes += [f"{file.name}: {remark}: {count:,}." for remark, count in (+remarks[file.name]).items()]
    return tally.results(1, False, notes)


def _read_run(
    file: ContextFile, conversation: Conversation, scorer: Scorer, tracer: Tracer, remarks: Counter[str]
) -> _Run:
    """Each turn that a memory comes from takes a place in the ranking, and so does a memory with none."""
    turns, positions, sizes = np.full((len(scorer), scorer.width), -1), conversation.positions(), []
    for row, question in zip(turns, conversation.questions, strict=True):
        if question.qid not in file.contexts:
            remarks["questions that it lacks, counted as missed (see --partial)"] += 1
            continue
        traced = tracer.trace_context(file, question.qid)
        places = [positions.get(id_, -1) for memory in traced for id_ in memory.turn_ids or ("",)]
        row[: len(places)] = places[: len(row)]
        sizes.append(file.contexts[question.qid].bytes_per_memory)
        remarks["memories that trace to no turn, counted as wrong"] += sum(not m.turn_ids for m in traced)
        remarks["memories that come from several turns, each of which takes a place"] += sum(
            len(m.turn_ids) > 1 for m in traced
        )
        remarks["contexts too short to fill the largest k"] += scorer.is_short(row)
    return _Run(scorer.score(turns), turns, Size(float(np.mean(np.array(sizes or [None], np.float64)))))


def _notes(questions: Sequence[Question], by_session: bool) -> Iterator[str]:
    reasons = Counter(reason_left_out(question, by_session) for question in questions)
    scored = reasons.pop(None, 0)
    why = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
    yield f"Scored {scored:,} of {len(questions):,} questions." + (f" Left out for {why}." if why else "")
    sessions_only = sum(not q.evidence and not reason_left_out(q, by_session) for q in questions)
    if sessions_only:
        rule = "the lenient rule" if by_session else "session"
        yield f"Scored by {rule} only, as no indexed turn is marked as evidence: {sessions_only:,}."
    repaired, unusable = sum(q.repaired_ids for q in questions), sum(q.unusable_ids for q in questions)
    if repaired or unusable:
        yield f"Evidence ids repaired: {repaired:,}; dropped as naming nothing in the file: {unusable:,}."


def fitted_sets(conversation: Conversation) -> list[str]:
    """The names of the data sets through which the shipped weights saw this conversation."""
    from flymem.ranking import shipped_weights

    marks = set(conversation.fingerprints())
    return [name for name, seen in shipped_weights().fitted_on.items() if not marks.isdisjoint(seen.split())]


def fitted_notes(counts: Mapping[str, int]) -> Iterator[str]:
    for name, count in counts.items():
        yield (
            f"Memory's shipped weights were fitted on {count:,} of these stores, as part of {name}, so its "
            "figures are not held out; docs/ranking.md has figures that are."
        )
