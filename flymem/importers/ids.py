"""Ids that let a file be imported twice, and two files that both count from 1 share a namespace."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice

from flymem.importers.reading import Entry, digest
from flymem.importers.released import Span
from flymem.memory import Memory, Record
from flymem.store import Scratch

# These programs never give two messages one id, though a later export may give a message another time.
_UNIQUE_AT_SOURCE = ("chatgpt:", "claude:", "mem0:")
_UNCLAIMED = b""
_AT_ONCE = 1024


class IdTakenError(Exception):
    """Another writer took an id after this import had found it free. The import starts over."""


class IdChooser:
    """Keeps what one import has seen on disk, so that RAM holds only the records that a file repeats.

    `renamed` counts entries whose own id was taken, and `outdated` those that the store has in an earlier
    release's reading.
    """

    def __init__(self, memory: Memory) -> None:
        self.renamed = self.outdated = 0
        self._memory = memory
        self._was_empty = not memory.list(limit=1)
        self._seen = Scratch()
        self._serials = count()
        self._repeats: Counter[str] = Counter()
        self._scope = ""
        self._earlier: Iterator[tuple[int, int, Record]] = iter(())
        self._span: tuple[int, int, Record | None] = (0, -1, None)

    def start_file(self, scope: str, earlier: Iterable[Span]) -> None:
        """Equal entries in one `scope` are repeats, and in two are one memory."""
        if scope != self._scope:
            self._repeats.clear()
        self._scope, self._span = scope, (0, -1, None)
        self._earlier = iter(()) if self._was_empty else self.stored_earlier(earlier)

    def choose(self, entries: Sequence[Entry], positions: Sequence[int]) -> list[tuple[str, Entry]]:
        """The entries that the store lacks, each with its id."""
        ids = self._ids_of(entries, self._scope, self._repeats)
        stored = self._stored(ids)
        wanted = [
            (id, entry)
            for id, entry, position in zip(ids, entries, positions, strict=True)
            if self._was_empty or entry.dumped or not self._is_present(entry, stored.get(id), position)
        ]
        # Only an id that the file chose can be wanted for two different texts.
        own = [(id, entry) for id, entry in wanted if entry.id and not entry.hashed]
        claims = [_UNCLAIMED if entry.dumped or id in stored else _claim(id, entry) for id, entry in own]
        winners = iter(self._first([f"own {id}" for id, _ in own], claims))
        chosen = []
        for id, entry in wanted:
            if entry.id and not entry.hashed and next(winners) != _claim(id, entry) and not entry.dumped:
                id = _suffixed(id, entry)
                if id in self._memory or not self._is_new(f"suffixed {id}"):
                    continue
                self.renamed += 1
            chosen.append((id, entry))
        return chosen

    def check_kept(self, stored: Record) -> None:
        """Raise if the id of `stored` was free when it was chosen for an entry that says something else."""
        if stored.namespace == self._memory.namespace:
            [claim] = self._first([f"own {stored.id}"], [_UNCLAIMED])
            if claim not in (_UNCLAIMED, _claim(stored.id, stored)):
                raise IdTakenError

    def stored_earlier(self, spans: Iterable[Span]) -> Iterator[tuple[int, int, Record]]:
        """The memories that an earlier release made of a file, with the positions that each covers."""
        spans, scope, repeats = iter(spans), f"earlier {next(self._serials)}", Counter[str]()
        while batch := list(islice(spans, _AT_ONCE)):
            entries = [entry for _, _, entry in batch]
            ids = self._ids_of(entries, scope, repeats)
            suffixed = {
                id: _suffixed(id, e) for id, e in zip(ids, entries, strict=True) if e.id and not e.hashed
            }
            stored = self._stored([*ids, *suffixed.values()])
            for (first, last, entry), id in zip(batch, ids, strict=True):
                record = stored.get(id)
                if id in suffixed and not (record and self._ever_said(record, entry)):
                    record = stored.get(_suffixed(id, entry))
                # A row whose other cells have since been edited differs through no doing of that release.
                if record and (id not in suffixed or record.version > 1 or record.metadata == entry.metadata):
                    yield first, last, record

    def close(self) -> None:
        self._seen.close()

    def _ids_of(self, entries: Sequence[Entry], scope: str, repeats: Counter[str]) -> list[str]:
        """A file's second "ok" is another memory than its first, and the same as at the last import."""
        ids = [e.id or digest(_content(e), (e.metadata or {}) if e.key is None else e.key) for e in entries]
        derived = [at for at, entry in enumerate(entries) if not entry.id]
        serials = [next(self._serials).to_bytes(8) for _ in derived]
        firsts = self._first([f"{scope} {ids[at]}" for at in derived], serials)
        for at, serial, first in zip(derived, serials, firsts, strict=True):
            if first != serial:
                repeats[ids[at]] += 1
                ids[at] += f"-{repeats[ids[at]] + 1}"
        return ids

    def _is_present(self, entry: Entry, record: Record | None, position: int) -> bool:
        if record and (not entry.id or entry.hashed):
            return True
        is_own = record is not None and self._ever_said(record, entry)
        if record and is_own and (entry.key is None or record.metadata == entry.metadata):
            return True
        if earlier := self._earlier_at(position):
            self.outdated += is_untouched(earlier) and fingerprint(earlier) != fingerprint(entry)
        return is_own or earlier is not None

    def _earlier_at(self, position: int) -> Record | None:
        """That release made one memory of equal lines in two files. It stands for the first of them."""
        while self._span[1] < position:
            self._span = next(self._earlier, (2**62, 2**62, None))
            if (
                (record := self._span[2])
                and self._span[1] >= position
                and not self._is_new(f"met {record.id}")
            ):
                self._span = (*self._span[:2], None)
        return self._span[2] if self._span[0] <= position else None

    def _ever_said(self, record: Record, entry: Entry) -> bool:
        versions = self._memory.history(record.id) if record.version > 1 else [record]
        return any(_claim(record.id, version) == _claim(record.id, entry) for version in versions)

    def _stored(self, ids: Sequence[str]) -> dict[str, Record]:
        return {} if self._was_empty else {record.id: record for record in self._memory.get_many(ids)}

    def _is_new(self, key: str) -> bool:
        serial = next(self._serials).to_bytes(8)
        return self._first([key], [serial]) == [serial]

    def _first(self, keys: Sequence[str], values: Sequence[bytes]) -> list[bytes]:
        """For each key, the value that it had when this import first met it."""
        given = dict(zip(reversed(keys), reversed(values), strict=True))
        return self._seen.computed(keys, lambda new: [given[key] for key in new]) if keys else []


def is_untouched(record: Record) -> bool:
    return record.version == 1 and not record.pinned and not record.replaced_by


def fingerprint(memory: Entry | Record) -> str:
    return digest(_content(memory), memory.metadata or {})


def _claim(id: str, memory: Entry | Record) -> bytes:
    """What must be equal for two memories with this id to be one. It holds only within a process."""
    if id.startswith(_UNIQUE_AT_SOURCE):
        return hash(memory.text).to_bytes(8, signed=True)
    said = (memory.text, memory.speaker, memory.session, memory.at and memory.at.timestamp())
    return hash(repr(said)).to_bytes(8, signed=True)


def _suffixed(id: str, entry: Entry) -> str:
    return f"{id}~{_content(entry)[:8]}"


def _content(memory: Entry | Record) -> str:
    at = memory.at and memory.at.timestamp()
    return digest(memory.text, memory.speaker, memory.session, at)
