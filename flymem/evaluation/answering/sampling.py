"""A seeded sample of questions, balanced by category and the same for every file. Or else all of them."""

import hashlib
import json
from collections.abc import Sequence

from flymem.errors import DataError, InputError
from flymem.evaluation.contexts import ContextFile, check_known
from flymem.evaluation.datasets import Dataset, Question


def digest(*parts: object) -> str:
    """Serves as a key, and as a random order that no Python release or order of lines can change."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def draw_sample(
    dataset: Dataset,
    files: Sequence[ContextFile],
    categories: Sequence[str],
    per_category: int | None,
    seed: int,
) -> tuple[list[Question], list[str]]:
    """The questions, and notes on why there are fewer than asked for. A larger sample holds a smaller one."""
    wanted = _category_names(dataset, categories)
    questions = dataset.questions()
    check_known(files, {question.qid for question in questions}, dataset)
    shared = set.intersection(*(set(file.contexts) for file in files))
    gradable = (q for q in questions if q.qid in shared and (q.answer is not None or q.unanswerable))
    shuffled = sorted(gradable, key=lambda question: digest(seed, question.qid))
    drawn = {name: [q for q in shuffled if q.category == name][:per_category] for name in wanted}
    if not any(drawn.values()):
        raise DataError(f"the context files share no question with an answer in {', '.join(wanted)}")
    notes = []
    if dropped := len({qid for file in files for qid in file.contexts} - shared):
        notes.append(f"Left out of the draw, because not every file has them: {dropped:,} questions.")
    if short := [
        f"{name} has {len(found)}" for name, found in drawn.items() if len(found) < (per_category or 0)
    ]:
        notes.append(f"Fewer than {per_category} questions to draw from: {', '.join(short)}.")
    return [question for found in drawn.values() for question in found], notes


def _category_names(dataset: Dataset, given: Sequence[str]) -> list[str]:
    """Categories are given by name, or by LoCoMo's numbers."""
    known = {str(number): name for number, name in enumerate(dataset.categories, start=1)}
    known |= {name.lower(): name for name in dataset.categories}
    names = {known.get(str(category).lower(), str(category).lower()) for category in given}
    if unknown := names - set(dataset.categories):
        raise InputError(f"unknown category {min(unknown)!r}; choose from {', '.join(dataset.categories)}")
    return [name for name in dataset.categories if name in names or not names]
