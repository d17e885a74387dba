"""Having a model state the facts in some turns, and checking each against the turns that it cites."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from flymem.llm import UnusableReplyError
from flymem.memory import Record
from flymem.text.pieces import WHOLE_BYTES
from flymem.upkeep.examiner import Examiner
from flymem.upkeep.quoting import numbered, passage, spoken
from flymem.upkeep.replies import cited_statement, lines_in
from flymem.upkeep.turns import Excerpt

MARK = "flymem_learned"

_NUMBER = re.compile(r"\d+")
# What makes sense only inside the conversation: its speakers, a leading pronoun, or a turn merely copied.
_NEEDS_CONTEXT = re.compile(
    r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur|[Yy]our?)\b|^(?:He|His|She|Her|It|Its|They|Their)\b|^\W*\w+: "
)
_PROMPT = """{turns}

Write down the lasting facts that these messages state about people, things and plans.
- Write each fact as one short sentence in the third person, starting with who or what it is about.
- It must make sense alone: put names in place of "I", "you", "she", "it" and "they". Call a speaker by the \
name before the colon.
- Keep numbers and dates as they are written. If something has changed, say what is true now.
- Skip questions, jokes, reactions and small talk. If there are no facts, reply "None".
Put each fact on its own line, followed by the numbers of its messages, in this form:
Odalys's brother keeps 14 goats. [2, 3]"""


@dataclass(frozen=True)
class Fact:
    """A statement and the turns that it rests on, oldest first. It is as old as the last of them."""

    text: str
    turns: list[Record]

    @property
    def at(self) -> datetime | None:
        return self.turns[-1].at


def facts_in(excerpt: Excerpt, examiner: Examiner) -> list[Fact]:
    """What the model makes of the excerpt, unchecked, in the order of the turns."""
    shown = [*excerpt.lead_in, *excerpt.turns]
    reply = examiner.ask(_PROMPT.format(turns=numbered(spoken(turn, turn.text) for turn in shown)))
    facts = []
    for line in lines_in(reply):
        with suppress(UnusableReplyError):  # One line that cites what was not shown spoils no other.
            if (found := cited_statement(line, shown)) and found[1] and found[1][-1] in excerpt.turns:
                facts.append(Fact(*found))
    return sorted(facts, key=lambda fact: fact.turns[-1].chronology())


def is_borne_out(fact: Fact, examiner: Examiner) -> bool:
    """Whether it is one self-contained statement that follows from its turns."""
    if fact.text.endswith("?") or len(fact.text.encode()) > WHOLE_BYTES or _NEEDS_CONTEXT.search(fact.text):
        return False
    said = " ".join(passage(turn, fact.text) for turn in fact.turns)
    # Models that judge entailment are careless about figures.
    if not set(_NUMBER.findall(fact.text)) <= set(_NUMBER.findall(said)):
        return False
    return examiner.supports(said, fact.text)
