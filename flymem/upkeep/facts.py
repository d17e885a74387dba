"""Having a model state the facts in some turns, and checking each against the turns that it cites."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from flymem.llm import UnusableReplyError
from flymem.memory import Record
from flymem.text.pieces import WHOLE_BYTES
from flymem.text.tokens import tokenize
from flymem.upkeep.examiner import Examiner
from flymem.upkeep.quoting import numbered, passage, spoken
from flymem.upkeep.replies import cited_statement, lines_in
from flymem.upkeep.turns import Excerpt

MARK = "flymem_learned"

_NUMBER = re.compile(r"\d+")
_MID_SENTENCE = re.compile(r"(?<=[\w,] )[^\W\d]+")
# What makes sense only inside the conversation: its speakers, a leading pronoun, or a turn merely copied.
_NEEDS_CONTEXT = re.compile(
    r"\b(?:I|[Mm]y|me|[Ww]e|[Oo]ur|[Yy]our?)\b|^(?:He|His|She|Her|It|Its|They|Their)\b|^\W*\w+: "
)
_PROMPT = """{turns}

Write down the lasting facts that these messages state about people, things and plans.
- Write each fact as one short sentence in the third person, starting with who or what it is about.
- It must make sense alone: put names in place of "I", "you", "she", "it" and "they". "I" is the speaker, \
who is named before the colon.{user}
- Keep numbers and dates as they are written. If something has changed, say what is true now.
- Skip questions, jokes, reactions and small talk. If there are no facts, reply "None".
Put each fact on its own line, followed by the numbers of its messages in square brackets."""
# Small models use any name that a prompt mentions, so this is said only where it applies.
_USER = ' If that is "user" or missing, write "the user".'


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
    listed = numbered(spoken(turn, turn.text) for turn in shown)
    unnamed = any((turn.speaker or "user").lower() == "user" for turn in shown)
    reply = examiner.ask(_PROMPT.format(turns=listed, user=_USER if unnamed else ""))
    facts = []
    for line in (line.removeprefix("Fact: ") for line in lines_in(reply)):
        with suppress(UnusableReplyError):  # One line that cites what was not shown spoils no other.
            if (found := cited_statement(line, shown)) and found[1] and found[1][-1] in excerpt.turns:
                facts.append(Fact(*found))
    return sorted(facts, key=lambda fact: fact.turns[-1].chronology())


def is_borne_out(fact: Fact, examiner: Examiner) -> bool:
    """Whether it is one self-contained statement that follows from its turns."""
    if fact.text.endswith("?") or len(fact.text.encode()) > WHOLE_BYTES or _NEEDS_CONTEXT.search(fact.text):
        return False
    said = " ".join(passage(turn, fact.text) for turn in fact.turns)
    # Models that judge entailment are careless about figures and names.
    names = {word for word in _MID_SENTENCE.findall(fact.text) if word.istitle() and word != "User"}
    return (
        set(_NUMBER.findall(fact.text)) <= set(_NUMBER.findall(said))
        and all(set(tokenize(name)) <= set(tokenize(said)) or name in said for name in names)
        and examiner.supports(said, fact.text)
    )
