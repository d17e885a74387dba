"""The memories that a method retrieves for every question, as JSONL for a model to answer from."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypedDict, Unpack

from flymem.codes.base import checked_seed
from flymem.embedders import Reranker
from flymem.errors import InputError
from flymem.evaluation.corpus import Corpus
from flymem.evaluation.datasets import Dataset, Turn
from flymem.evaluation.indexes import ask_all
from flymem.evaluation.methods import IndexBuilder, Method, Methods, by_label, index_builders
from flymem.evaluation.passes import Model, Progress, corpora, cutoffs
from flymem.files import StrPath, json_line, write_whole


class ExportOptions(TypedDict, total=False):
    seed: int
    center: bool
    ids_only: bool
    embedder: Model
    reranker: str | Reranker | None
    progress: Progress | None


def export_contexts(
    dataset: Dataset, method: Method, k: int, path: StrPath, **options: Unpack[ExportOptions]
) -> int:
    """Write one line for every question, whole or not at all, and return how many."""
    label = method if isinstance(method, str) else "custom"
    return _export(dataset, {label: method}, {(label, cutoffs([k])[0]): Path(path)}, **options)


def export_grid(
    dataset: Dataset,
    methods: Methods,
    k: int | Iterable[int],
    folder: StrPath,
    **options: Unpack[ExportOptions],
) -> list[Path]:
    """Write `<method>-k<k>.jsonl` for each method and k, in one pass over the data."""
    chosen, ks = by_label(methods), cutoffs(k)
    paths = {
        (label, cutoff): Path(folder, f"{label.replace(':', '.')}-k{cutoff}.jsonl")
        for label in chosen
        for cutoff in ks
    }
    for label in chosen:
        if re.search(r"[/\\\0]", label):
            raise InputError(f"the method {label!r} cannot be part of a file's name")
    _export(dataset, chosen, paths, **options)
    return list(paths.values())


def _export(
    dataset: Dataset,
    methods: Mapping[str, Method],
    paths: Mapping[tuple[str, int], Path],
    seed: int = 0,
    center: bool = False,
    ids_only: bool = False,
    embedder: Model | None = None,
    reranker: str | Reranker | None = None,
    progress: Progress | None = None,
) -> int:
    seed = checked_seed(seed)
    if any(path.exists() and path.samefile(dataset.path) for path in paths.values()):
        raise InputError(f"the export would overwrite its own data, {dataset.path}")
    builders = index_builders(methods, reranker)
    ks = sorted({k for _, k in paths})
    count = 0
    with ExitStack() as stack:
        files = {key: stack.enter_context(write_whole(path, binary=True)) for key, path in paths.items()}
        for (corpus,) in corpora(dataset, [embedder], center, progress):
            count += len(corpus.conversation.questions)
            for label, build in builders.items():
                for k, line in _lines(corpus, build, seed, ks, ids_only, dataset.by_session):
                    files[label, k].write(json_line(line | {"method": label, "k": k}))
    return count


def _lines(
    corpus: Corpus, build: IndexBuilder, seed: int, ks: Sequence[int], ids_only: bool, with_session: bool
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each k, with one method's line for each question."""
    turns, questions = corpus.conversation.turns, corpus.conversation.questions
    if not turns:
        yield from ((k, {"qid": question.qid, "memories": []}) for k in ks for question in questions)
        return
    with closing(build(corpus, seed)) as index:
        founds = ask_all(index, corpus, ks, with_confidence=True)
        size = index.size.bytes_per_memory
    for k, found in zip(ks, founds, strict=True):
        for row, question in enumerate(questions):
            hits = zip(found.turns[row].tolist(), found.scores[row].tolist(), strict=True)
            memories = [_memory(turns[at], score, ids_only, with_session) for at, score in hits if at >= 0]
            line: dict[str, Any] = {"qid": question.qid, "memories": memories}
            if row in found.confidence:
                line["confidence"] = found.confidence[row]
            yield k, line | {"bytes_per_memory": None if math.isnan(size) else round(float(size), 1)}


def _memory(turn: Turn, score: float, ids_only: bool, with_session: bool) -> dict[str, Any]:
    memory: dict[str, Any] = {} if ids_only else {"text": turn.line}
    memory |= {"dia_id": turn.id, "score": round(score, 6)}
    return memory | ({"session_id": turn.session} if with_session else {})
