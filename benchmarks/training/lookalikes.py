"""Stores of records that are worded alike and differ in a name or a number, as logs and lists are.

An embedder takes such records for one another, and each later one for an update. Written stores have few.
"""

import random
from collections.abc import Callable
from dataclasses import replace

from flymem.evaluation.datasets import Conversation, Question, Turn

_SYLLABLES = (
    "bra",
    "dov",
    "el",
    "fen",
    "gar",
    "hal",
    "is",
    "kor",
    "lum",
    "mar",
    "nes",
    "ot",
    "rin",
    "sa",
    "tor",
    "vik",
)
_THINGS = "kettle ladder printer router boiler freezer scanner trailer drill projector heater mower pump van"
_FACTS = (
    *("was signed off", "needs a second look", "is waiting on parts", "was sent back", "got a new owner"),
    *("failed the check", "was moved to Friday", "costs more than planned", "is ready", "was dropped"),
)
_Key = Callable[[random.Random], str]

_KEYS: list[_Key] = [
    lambda rng: "".join(rng.sample(_SYLLABLES, rng.choice([2, 3]))).title(),
    lambda rng: "".join(rng.sample(_SYLLABLES, 2)).title(),
    lambda rng: rng.choice(_THINGS.split()),
    lambda rng: str(rng.randrange(10, 5000)),
    lambda rng: ".".join(str(rng.randrange(4)) for _ in range(3)),
    lambda rng: f"{rng.choice(['OPS', 'QA', 'B'])}-{rng.randrange(100, 140)}",
    lambda rng: f"10.{rng.randrange(3)}.{rng.randrange(3)}.{rng.randrange(1, 9)}",
]
_FORMS = [
    ("Order {} {}.", "What happened with order {}?", "status of {}"),
    ("The {} job {}.", "How did the {} job go?", "any news on {}"),
    ("Firmware {} {}.", "What is different about {}?", "Tell me about {}"),
    ("Our contact for {} is in on Mondays.", "contact for {}", "Who do I ask about {}?"),
    ("Checked {} this morning, it {}.", "What did I find on {}?", "{}"),
    ("The branch at {} opens at nine.", "When does {} open?", "branch {}"),
    ("Ticket for {}: {}.", "Is there a ticket for {}?", "What's up with {}?"),
]


def with_lookalikes(store: Conversation, seed: int) -> Conversation:
    """Some of a store's memories, and a run of such records with questions about them."""
    rng = random.Random(f"{store.id} {seed}")
    key, (form, *asked), last = rng.choice(_KEYS), rng.choice(_FORMS), store.turns[-1]
    keys = list(dict.fromkeys(key(rng) for _ in range(rng.choice([6, 15, 30, 50]))))
    session, one_day = rng.choice(["", "", "log"]), rng.random() < 0.6
    others = [
        replace(t, speaker="", session="") for t in rng.sample(store.turns, rng.randrange(len(store.turns)))
    ]
    records = [
        Turn(
            f"record {k}", "", form.format(k, rng.choice(_FACTS)), session, "", rng.choice(store.turns).at, ""
        )
        for k in keys
    ]
    turns = [replace(turn, at=last.at) if one_day else turn for turn in others + records]
    questions = [
        Question(f"{store.id} {k}", rng.choice(asked).format(k), "stable", None, (f"record {k}",))
        for k in rng.sample(keys, min(len(keys), 6))
    ]
    return replace(store, turns=tuple(sorted(turns, key=lambda turn: turn.at)), questions=tuple(questions))
