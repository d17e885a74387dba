"""The keyword arguments that several of `Memory`'s methods share."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, TypedDict

from flymem.memory.stream import Stream

KINDS = ("observation", "inference", "plan")
STATUSES = ("none", "flagged", "confirmed", "unsupported", "disputed")

Time = datetime | date | str
Item = str | Mapping[str, Any] | object  # The object is a message of a chat API or a framework.
Progress = Callable[[int], object]  # called with the number of items just finished


class Fields(TypedDict, total=False):
    speaker: str | None
    session: str | None
    at: Time | None  # left out it is now, and None means undated
    metadata: Mapping[str, Any] | None
    expires: Time | timedelta | None
    index: bool  # False stores a memory that `recall` will not find
    kind: str
    importance: int | None
    sources: Sequence[str]  # ids of the memories that this one rests on
    status: str
    derived: bool  # True has it erased when any of its sources is forgotten
    pinned: bool  # True has it lead every `context`
    replaces: str | Sequence[str] | None  # ids of memories that were true until this one's `at`


class Filters(TypedDict, total=False):
    where: Mapping[str, Any] | None
    speaker: str | Sequence[str] | None
    session: str | Sequence[str] | None
    kind: str | Sequence[str] | None
    since: Time | None  # inclusive
    until: Time | None  # exclusive


class RecallOptions(Filters, total=False):
    now: Time | None  # what "last week" in a query counts from
    namespaces: Sequence[str] | None  # search these in place of the scope's own
    min_similarity: float | None  # leave out hits that are less like the query
    stream: Stream | bool | None  # also rank by importance and by recency of use
