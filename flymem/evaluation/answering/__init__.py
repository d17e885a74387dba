"""One model answers questions from contexts, and its answers are graded."""

from flymem.evaluation.answering.report import AnswerReport, answer_contexts

__all__ = ["AnswerReport", "answer_contexts"]
