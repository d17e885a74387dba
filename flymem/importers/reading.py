"""What every reader shares: the entries that it yields, and where in its file it stands."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from flymem.importers.sources import Source
from flymem.importers.times import TimeReader


@dataclass(slots=True)
class Entry:
    """A memory as a file gives it. With no `id`, one is derived from the rest."""

    text: str
    id: str | None = None
    speaker: str | None = None
    session: str | None = None
    at: datetime | None = None
    expires: datetime | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Dumped:
    """A line of `flymem dump`, which the store takes back as it is."""

    fields: dict[str, Any]


@dataclass
class Reading:
    """One pass over one source. Readers keep `line` current, so that any error can name it."""

    source: Source
    times: TimeReader
    columns: Mapping[str, str]
    line: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    fields_met: set[str] = field(default_factory=set)

    @property
    def place(self) -> str:
        return f"{self.source.name}, line {self.line}" if self.line else self.source.name

    def time(self, value: object) -> datetime | None:
        return self.times.read(value, self.line)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] += count


def digest(*parts: object) -> str:
    """The same for the same content wherever its file lies, and short enough to type."""
    encoded = json.dumps(parts, sort_keys=True, default=str).encode()
    return hashlib.blake2b(encoded, digest_size=8).hexdigest()
