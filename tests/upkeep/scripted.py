import json
import re

from flymem.upkeep.examiner import Examiner
from flymem.upkeep.known_cases import CASES, first_mistake

EAST, WEST = "The inn is east of the mountain", "The inn is west of the mountain"


def checker(premise, claim):
    """A premise entails what it contains, and east contradicts west. It also knows the known cases."""
    ended = claim.removeprefix("It is no longer true that ")
    if ended != claim:
        return checker(premise, ended)[1], 0
    for case in CASES:
        if (case.premise, case.claim) == (premise, claim) and case.answer:
            return (1, 0) if case.question is Examiner.supports else (0, 1)
    opposite = claim.replace("east", "west") if "east" in claim else claim.replace("west", "east")
    return (1, 0) if claim in premise else (0, 1) if opposite in premise else (0, 0)


def judge(prompt):
    """The checker as a language model, which also rewords and summarises."""
    if "Rewrite" in prompt:
        return WEST
    if "Summarise" in prompt:
        return "Ada waters the roses in the garden"
    found = checker(*map(json.loads, re.findall(r'"(?:[^"\\]|\\.)*"', prompt)[:2]))
    answer = [*found, 1].index(1)
    if "OPTIONS" in prompt:
        return ["entailment", "**Contradiction**", "neutral"][answer]
    return ["Yes.", "Answer: no, it does not", "It is not possible to tell."][answer]


def calls_for_known_cases(model=None, checker=None):
    examiner = Examiner(model, checker, 100, None)
    assert first_mistake(examiner) is None
    return examiner.calls


def replying(*replies):
    queue = iter(replies)
    return lambda prompt: next(queue)


def wrong_note(memory, source="A pedlar spoke of lodgings"):
    memory.remember(source, id="source")
    memory.remember(EAST, id="note", kind="inference", sources=["source"], metadata={"run": 1})
    memory.remember(f"{WEST} here", id="log")


def state(memory):
    return [(r.id, r.text, r.status, r.sources, r.derived, r.metadata) for r in memory.list()]
