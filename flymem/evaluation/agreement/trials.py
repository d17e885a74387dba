"""A trial is one question with one context, put to both models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from flymem.errors import DataError
from flymem.evaluation.agreement.causal import force_evidence
from flymem.evaluation.agreement.contexts import ContextFile
from flymem.evaluation.agreement.evidence import Evidence, Tracer, evidence_status
from flymem.evaluation.datasets import Conversation, Dataset, Question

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


def plan_trials(
    dataset: Dataset, files: Sequence[ContextFile], sample: Sequence[Question], causal: set[str], seed: int
) -> list[Trial]:
    """File by file, in the sample's order. `causal` names the files that also get the causal test."""
    order = {question.qid: position for position, question in enumerate(sample)}
    trials: dict[str, list[Trial]] = {file.name: [] for file in files}
    for conversation in dataset:
        questions = [question for question in conversation.questions if question.qid in order]
        if questions:
            tracer = Tracer(conversation)
            for file in files:
                causal_seed = seed if file.name in causal else None
                for question in questions:
                    trials[file.name] += _trials(file, question, conversation, tracer, causal_seed)
    return [
        trial for found in trials.values() for trial in sorted(found, key=lambda t: order[t.question.qid])
    ]


def _trials(
    file: ContextFile, question: Question, conversation: Conversation, tracer: Tracer, causal_seed: int | None
) -> Iterator[Trial]:
    context = file.contexts[question.qid]
    try:
        memories = [tracer.trace(passage) for passage in context.passages]
    except DataError as error:
        raise DataError(f"{file.name}, question {question.qid}: {error}") from None
    texts, status = [memory.text for memory in memories], evidence_status(question, memories)
    trial = Trial(
        file.name, "as retrieved", question, texts, status, context.confidence, context.bytes_per_memory
    )
    yield trial
    if causal_seed is None or question.unanswerable or status == "unknown":
        return
    if forced := force_evidence(question, memories, conversation.turns, causal_seed):
        yield replace(trial, arm="forced in", memories=forced[0], evidence="retrieved", confidence=None)
        yield replace(trial, arm="forced out", memories=forced[1], evidence="missed", confidence=None)
