"""A trial is one question with one context."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from flymem.evaluation.contexts import ContextFile
from flymem.evaluation.datasets import Conversation, Dataset, Question
from flymem.evaluation.tracing import Evidence, Traced, Tracer, evidence_status

Arm = Literal["as retrieved", "forced in", "forced out"]


@dataclass(frozen=True)
class Trial:
    file: str
    arm: Arm
    question: Question
    memories: Sequence[str]
    evidence: Evidence
    confidence: float | None = None
    bytes_per_memory: float | None = None

    @property
    def context(self) -> str:
        return "\n".join(self.memories)

    @property
    def category(self) -> str:
        """LongMemEval spreads its unanswerable questions over the others, and here they stand apart."""
        return "adversarial" if self.question.unanswerable else self.question.category


def plan_trials(
    dataset: Dataset,
    files: Sequence[ContextFile],
    sample: Sequence[Question],
    variants: Callable[[Trial, list[Traced], Conversation], Iterable[Trial]] = lambda *_: (),
) -> list[Trial]:
    """File by file, in the sample's order. Each trial is followed by its `variants`."""
    order = {question.qid: position for position, question in enumerate(sample)}
    trials: dict[str, list[Trial]] = {file.name: [] for file in files}
    for conversation in dataset:
        tracer = Tracer(conversation)
        for question in (question for question in conversation.questions if question.qid in order):
            for file in files:
                context, memories = file.contexts[question.qid], tracer.trace_context(file, question.qid)
                texts, status = [memory.text for memory in memories], evidence_status(question, memories)
                trial = Trial(
                    file.name,
                    "as retrieved",
                    question,
                    texts,
                    status,
                    context.confidence,
                    context.bytes_per_memory,
                )
                trials[file.name] += [trial, *variants(trial, memories, conversation)]
    return [
        trial for found in trials.values() for trial in sorted(found, key=lambda t: order[t.question.qid])
    ]
