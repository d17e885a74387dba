"""What a dream and a run of learning share: their models and budget, a journal, and a report."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import ClassVar, Generic, Self, TypeVar

from flymem.errors import ConflictError, ExpiredError, InputError, LimitError, ModelError, NotFoundError
from flymem.llm import Checker, Model, load_checker, load_model
from flymem.memory import Memory, Progress
from flymem.memory.validation import checked_count, checked_flag
from flymem.upkeep.examiner import Examiner, NoMoreCallsError
from flymem.upkeep.journal import Journal
from flymem.upkeep.known_cases import first_mistake
from flymem.upkeep.report import Failure, Report

R = TypeVar("R", bound=Report)


class Run(Generic[R]):
    """Use it in a `with` block, which ends quietly when the calls run out."""

    local_max_tokens: ClassVar[int]

    def __init__(
        self,
        memory: Memory,
        report_type: type[R],
        model: str | Model | None,
        checker: str | Checker | None,
        budget: int,
        dry_run: bool,
        progress: Progress | None,
    ) -> None:
        self.report = report_type(os.urandom(4).hex(), checked_flag(dry_run, "dry_run"))
        self._budget = checked_count(budget, "budget")
        if model is None and checker is None:
            raise InputError("give a language model, or an entailment model as the checker")
        judge = None if checker is None else load_checker(checker)
        writer = None if model is None else load_model(model, local_max_tokens=self.local_max_tokens)
        self.examiner = Examiner(writer, judge, budget, progress)
        self.memory = memory
        self.journal = Journal(memory, self.report)
        self.began = datetime.now(UTC)
        self._tested = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self.report.calls = self.examiner.calls
        if kind is NoMoreCallsError and not self._tested and 0 < self._budget == self.examiner.calls:
            self._distrust(f"a budget of {self._budget} does not cover the known cases that test the model")
        return kind is NoMoreCallsError

    def test_the_judge(self) -> None:
        """Put the known cases to the model, once. It is left until there is work, so an idle run is free."""
        if not self._tested:
            if mistake := first_mistake(self.examiner):
                self._distrust(mistake)
            self._tested = True

    def mark_checked(self, ids: Sequence[str], at: datetime | None = None) -> None:
        if not self.report.dry_run:
            self.memory.record_use(checked=ids, at=at)

    @contextmanager
    def leaving_alone_on_failure(self, *ids: str) -> Iterator[None]:
        try:
            yield
        except (ModelError, LimitError, ConflictError, ExpiredError, NotFoundError) as error:
            self.report.failures += [Failure(id, str(error)) for id in ids]

    def _distrust(self, reason: str) -> None:
        self.report.distrust, self.report.dry_run = reason, True
