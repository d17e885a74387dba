"""`Memory`, its records, its filters and the contexts that it renders."""

from flymem.memory import limits
from flymem.memory.context import Context, estimate_tokens
from flymem.memory.drafts import check_memory
from flymem.memory.memory import Memory
from flymem.memory.novelty import Novelty
from flymem.memory.options import KINDS, STATUSES, Fields, Filters, Item, Progress, RecallOptions
from flymem.memory.records import Hit, Ingested, Links, Record, Session, Stats
from flymem.memory.stream import Stream
from flymem.memory.why import Why

__all__ = [
    "KINDS",
    "STATUSES",
    "Context",
    "Fields",
    "Filters",
    "Hit",
    "Ingested",
    "Item",
    "Links",
    "Memory",
    "Novelty",
    "Progress",
    "RecallOptions",
    "Record",
    "Session",
    "Stats",
    "Stream",
    "Why",
    "check_memory",
    "estimate_tokens",
    "limits",
]
