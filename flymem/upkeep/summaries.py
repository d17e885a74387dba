"""Topic summaries: find observations that belong together, and have a model say them in a third the space."""

from collections.abc import Iterator
from dataclasses import dataclass

from flymem.llm import UnusableReplyError
from flymem.memory import Memory, Record
from flymem.memory.limits import MAX_QUERY_CHARS
from flymem.memory.stream import importance_of
from flymem.upkeep.evidence import current_sources
from flymem.upkeep.examiner import Examiner
from flymem.upkeep.journal import Journal, derived_id, first_expiry, ids_of
from flymem.upkeep.quoting import numbered, passage
from flymem.upkeep.replies import cited_statement, lines_in

MARK = "flymem_summary"

_FEWEST, _MOST = 4, 10  # observations in a topic
_SAME_TOPIC = 0.5
_SEEDS = 500  # the newest observations that a topic can start from
_SHRINKAGE = 3
_LEAST_ROOM_CHARS = 60
_CHARS_PER_WORD = 7
_PROMPT = """{memories}

Summarise these memories in one sentence of at most {words} words."""


@dataclass(frozen=True)
class Topic:
    id: str
    members: list[Record]
    summary: Record | None = None

    @property
    def room(self) -> int:
        return sum(len(passage(member)) for member in self.members) // _SHRINKAGE


def topics_to_summarise(memory: Memory) -> Iterator[Topic]:
    """Summaries that are flagged or have gained observations, and then new topics."""
    summaries = memory.list(kind="inference", where={MARK: True})
    taken = {id for summary in summaries for id in summary.sources}
    for summary in summaries:
        if summary.pinned or summary.replaced_by:
            continue
        members = current_sources(memory, summary)
        taken.update(ids_of(members))
        gained = _neighbours(memory, summary, taken)[: max(_MOST - len(members), 0)]
        # A summary that has outlived a source is all that is left of it.
        if summary.status == "flagged" or (gained and len(members) == len(summary.sources)):
            taken.update(ids_of(gained))
            yield Topic(summary.id, sorted([*members, *gained], key=Record.chronology), summary)
    for seed in reversed(memory.list(offset=max(len(memory) - _SEEDS, 0))):
        if seed.kind == "observation" and seed.indexed and not seed.replaced_by and seed.id not in taken:
            members = sorted(_neighbours(memory, seed, taken)[:_MOST], key=Record.chronology)
            topic = Topic(derived_id("summary", seed), members)
            if len(members) >= _FEWEST and topic.room >= _LEAST_ROOM_CHARS and topic.id not in memory:
                taken.update(ids_of(members))
                yield topic


def summarise(topic: Topic, examiner: Examiner, journal: Journal) -> None:
    members = topic.members
    passages = [passage(member) for member in members]
    reply = examiner.ask(_PROMPT.format(memories=numbered(passages), words=topic.room // _CHARS_PER_WORD))
    text, _ = cited_statement(" ".join(lines_in(reply)), members) or ("", [])
    if not 0 < len(text) <= topic.room:
        raise UnusableReplyError("the summary was too long, or not about its sources")
    if not examiner.supports(" ".join(passages), text):
        raise UnusableReplyError("the summary does not follow from its sources")
    sources = ids_of(members)
    if topic.summary:
        ends = first_expiry([*members, topic.summary])
        journal.revise(
            topic.summary, "summarised", text, members, sources=sources, status="none", expires=ends
        )
        return
    journal.add(
        topic.id,
        "summarised",
        text,
        members,
        kind="inference",
        derived=True,
        sources=sources,
        at=members[-1].at,
        importance=max(map(importance_of, members)),
        metadata={MARK: True},
    )


def _neighbours(memory: Memory, record: Record, taken: set[str]) -> list[Record]:
    hits = memory.recall(record.text[:MAX_QUERY_CHARS], 3 * _MOST, kind="observation")
    return [h for h in hits if h.similarity >= _SAME_TOPIC and h.id not in taken and not h.replaced_by]
