"""Ids that let a file be imported twice, and two files that both count from 1 share a namespace."""

from collections import Counter
from itertools import count

from flymem.importers.reading import Entry, digest
from flymem.memory import Memory, Record
from flymem.store import Scratch

# These programs never give two messages one id, though a later export may give a message another time.
_UNIQUE_AT_SOURCE = ("chatgpt:", "claude:", "mem0:")


class IdTakenError(Exception):
    """Another writer took an id after this import had found it free. The import starts over."""


class IdChooser:
    """Keeps what one import has seen on disk, so that RAM holds only the records that a file repeats."""

    def __init__(self, memory: Memory) -> None:
        self.renamed = 0
        self._memory = memory
        self._was_empty = len(memory) == 0
        self._seen = Scratch()
        self._sightings = count()
        self._file = 0
        self._repeats: Counter[str] = Counter()

    def start_file(self) -> None:
        self._file += 1
        self._repeats.clear()

    def choose(self, entry: Entry) -> str | None:
        """None if this import has already met the same entry."""
        content = _content(entry)
        id = entry.id or self._derived(digest(content, entry.metadata))
        if not self._is_new("entry", id, content):
            return None
        return self._kept_apart(id, entry, content) if entry.id else id

    def check_kept(self, stored: Record) -> None:
        """Raise if the id of `stored` was free when it was chosen for an entry that says something else."""
        chosen = stored.namespace == self._memory.namespace and self._has_seen("free", stored.id)
        if chosen and not self._has_seen("entry", stored.id, _content(stored)):
            raise IdTakenError

    def reserve(self, id: str) -> None:
        """Keep later entries off the id of a dumped memory."""
        self._is_new("dumped", id)

    def close(self) -> None:
        self._seen.close()

    def _derived(self, id: str) -> str:
        """A file's second "ok" is another memory than its first, and the same as at the last import."""
        if self._is_new("in file", self._file, id):
            return id
        self._repeats[id] += 1
        return f"{id}-{self._repeats[id] + 1}"

    def _kept_apart(self, id: str, entry: Entry, content: str) -> str:
        """The file's own id, unless that belongs to a memory which never said this."""
        qualified = f"{id}~{content[:8]}"
        if not self._was_empty and qualified in self._memory:
            return qualified
        versions = [] if self._was_empty else self._memory.history(id)
        if id.startswith(_UNIQUE_AT_SOURCE) and any(version.text == entry.text for version in versions):
            return id
        if content in map(_content, versions):
            return id
        if not versions and not self._has_seen("dumped", id) and self._is_new("free", id):
            return id
        self.renamed += 1
        return qualified

    def _has_seen(self, *key: object) -> bool:
        return self._seen.holds(repr(key))

    def _is_new(self, *key: object) -> bool:
        sighting = next(self._sightings).to_bytes(8)
        return self._seen.computed([repr(key)], lambda unseen: [sighting] * len(unseen)) == [sighting]


def _content(memory: Entry | Record) -> str:
    at = memory.at and memory.at.timestamp()
    return digest(memory.text, memory.speaker, memory.session, at)
