import json
import re

EAST, WEST = "The inn is east of the mountain", "The inn is west of the mountain"


def judge(prompt):
    """A premise entails what it contains, and east contradicts west."""
    if "Rewrite" in prompt:
        return WEST
    if "Summarise" in prompt:
        return "Ada waters the roses in the garden"
    premise, claim = map(json.loads, re.findall(r'"(?:[^"\\]|\\.)*"', prompt)[:2])
    opposite = claim.replace("east", "west") if "east" in claim else claim.replace("west", "east")
    answer = 0 if claim in premise else 1 if opposite in premise else 2
    if "OPTIONS" in prompt:
        return ["entailment", "**Contradiction**", "neutral"][answer]
    return ["Yes.", "Answer: no, it does not", "It is not possible to tell."][answer]


def replying(*replies):
    queue = iter(replies)
    return lambda prompt: next(queue)


def wrong_note(memory, source="A pedlar spoke of lodgings"):
    memory.remember(source, id="source")
    memory.remember(EAST, id="note", kind="inference", sources=["source"], metadata={"run": 1})
    memory.remember(f"{WEST} here", id="log")


def state(memory):
    return [(r.id, r.text, r.status, r.sources, r.derived, r.metadata) for r in memory.list()]
