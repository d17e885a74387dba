"""The stores that flymem is fitted on. All allow commercial use, and none is LoCoMo or derived from it."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.quality import load_set
from flymem.evaluation.datasets import Conversation, Question, load_dataset
from flymem.text.questions import is_foreign
from flymem.text.speakers import Speakers

FOLDER = Path(__file__).parent

Stores = dict[str, list[Conversation]]


def training_stores(data: Path) -> Stores:
    """By source. `facts` are lists of statements with no order."""
    own = {"lived": "lived.jsonl", "written": "stores.jsonl.gz", "facts": "facts.jsonl.gz"}
    stores = {name: list(load_dataset(FOLDER / file)) for name, file in own.items()}
    for name in ("longmemeval", "lifebench", "realmem"):
        stores[name] = load_set(name, data, fitted=True)
    return stores


def halves(stores: Stores) -> list[Stores]:
    return [{name: own[half::2] for name, own in stores.items()} for half in (0, 1)]


def is_english(store: Conversation) -> bool:
    return 2 * sum(is_foreign(question.text.lower()) for question in store.questions) < len(store.questions)


def as_embedded(store: Conversation, questions: Sequence[Question]) -> list[str]:
    speakers = Speakers().changed({turn.speaker: 1 for turn in store.turns if turn.speaker})
    return [speakers.named_in(question.text).first_person for question in questions]
