"""Reflection as in Generative Agents: from recent memories to questions, and from those to insights."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from flymem.arrays import positive_int
from flymem.errors import ExpiredError, NotFoundError
from flymem.llm import Model, UnusableReplyError, load_model
from flymem.memory import Memory, Record, Stream
from flymem.memory.context import quoted
from flymem.memory.derivation import COPY
from flymem.memory.options import Time
from flymem.memory.stream import importance_of
from flymem.memory.validation import checked_count
from flymem.text.tokens import words
from flymem.upkeep.evidence import IN_DOUBT
from flymem.upkeep.journal import first_expiry
from flymem.upkeep.quoting import numbered, passage
from flymem.upkeep.replies import cited_statement, lines_in

MARK = "flymem_reflection"

_PAGE = 256
_INSIGHTS_PER_QUESTION = 2
# Relevance leads, or each question would be answered from the same few important memories.
_EVIDENCE_RANKING = Stream(relevance=3, candidates=50, record=False)
_QUESTIONS = """{memories}

What would you like to know about the people and events above? Ask up to {count} short questions that start \
with "What", "Why" or "Who", one on each line."""
_INSIGHTS = """{memories}

Question: {question}
What can be concluded from the memories? Answer in one full sentence, then give the numbers of the memories \
that show it in square brackets."""


def reflect(
    memory: Memory,
    model: str | Model,
    *,
    threshold: int = 150,
    questions: int = 3,
    recent: int = 20,
    evidence: int = 8,
    now: Time | None = None,
) -> list[Record]:
    """The new insights, or none while the importance remembered since the last ones is below `threshold`.

    The `recent` most important new memories raise the questions, and each recalls `evidence` memories.
    """
    checked_count(threshold, "threshold")
    for name, value in {"questions": questions, "recent": recent, "evidence": evidence}.items():
        positive_int(value, name)
    new = list(_since_last_reflection(memory))
    if not new or sum(map(importance_of, new)) < threshold:
        return []
    ask = load_model(model, local_max_tokens=96)
    salient = sorted(sorted(new, key=importance_of, reverse=True)[:recent], key=Record.chronology)
    reply = ask(_QUESTIONS.format(memories=numbered(map(passage, salient)), count=questions))
    insights: dict[str, dict[str, Any]] = {}
    for question in [line for line in lines_in(reply) if "?" in line or "？" in line][:questions]:
        hits = memory.recall(question, evidence, stream=_EVIDENCE_RANKING, now=now)
        if shown := [hit for hit in hits if hit.status not in IN_DOUBT and not hit.replaced_by]:
            listed = numbered(passage(hit, question) for hit in shown)
            answer = ask(_INSIGHTS.format(memories=listed, question=quoted(question)))
            insights = _insights_in(answer, list(shown)) | insights
    return _stored(memory, list(insights.values()), now)


def _since_last_reflection(memory: Memory) -> Iterator[Record]:
    """Newest first. What flymem derived is no news."""
    for end in range(len(memory), 0, -_PAGE):
        for record in reversed(memory.list(min(_PAGE, end), max(end - _PAGE, 0))):
            if MARK in record.metadata:
                return
            if not record.derived:
                yield record


def _insights_in(reply: str, shown: list[Record]) -> dict[str, dict[str, Any]]:
    """By wording. One that only repeats a memory is no insight."""
    known = [words(record.text) for record in shown]
    try:
        statements = [cited_statement(line, shown) for line in lines_in(reply.replace("\n[", " ["))]
    except UnusableReplyError:
        return {}
    fresh = [(text, sources) for text, sources in filter(None, statements) if words(text) not in known]
    return {
        " ".join(words(text)): {
            "text": text,
            "sources": [source.id for source in sources],
            "importance": max(map(importance_of, sources)),
            "expires": first_expiry(sources),
        }
        for text, sources in fresh[:_INSIGHTS_PER_QUESTION]
        if not text.endswith("?")
    }


def _stored(memory: Memory, insights: list[dict[str, Any]], now: Time | None) -> list[Record]:
    shared = {"kind": "inference", "derived": True, "metadata": {MARK: True, COPY: True}} | (
        {"at": now} if now else {}
    )
    stored = []
    for insight in insights:
        # Its evidence can have been forgotten, or have expired, while the model was thinking.
        with suppress(NotFoundError, ExpiredError):
            stored += memory.remember_many([insight | shared])
    return stored
