"""Ids that let a file be imported twice, and two files that both count from 1 share a namespace."""

import apsw

from flymem.errors import StoreError
from flymem.integrations.importers.reading import Entry, digest
from flymem.memory import Memory, Record


class IdChooser:
    """Keeps what one import has seen in a temporary database, so that RAM does not grow with the file."""

    def __init__(self, memory: Memory) -> None:
        self.renamed = 0
        self._memory = memory
        self._was_empty = len(memory) == 0
        self._seen = apsw.Connection("")
        self._seen.execute(
            """PRAGMA journal_mode = OFF;
            CREATE TABLE claims (id TEXT PRIMARY KEY, content TEXT) WITHOUT ROWID;
            CREATE TABLE repeats (content TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID;
            BEGIN"""
        ).fetchall()

    def start_file(self) -> None:
        self._seen.execute("DELETE FROM repeats")

    def choose(self, entry: Entry) -> str | None:
        """None if this import has already met the same entry."""
        content = _content(entry)
        try:
            id = self._derived(entry, content) if entry.id is None else self._kept_apart(entry.id, content)
            self._seen.execute("INSERT OR IGNORE INTO claims VALUES (?, ?)", (id, content))
        except apsw.Error as error:
            raise StoreError(f"cannot write to the temporary folder: {error}") from error
        return id if self._seen.changes() else None

    def close(self) -> None:
        self._seen.close()

    def _derived(self, entry: Entry, content: str) -> str:
        """A file's second "ok" is another memory than its first, and the same as at the last import."""
        id = digest(content, entry.metadata)
        count = self._seen.execute(
            "INSERT INTO repeats VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count",
            (id,),
        ).get
        return id if count == 1 else f"{id}-{count}"

    def _kept_apart(self, id: str, content: str) -> str:
        """The file's own id, unless that belongs to a memory which never said this."""
        qualified = f"{id}~{content[:8]}"
        if not self._was_empty and qualified in self._memory:
            return qualified
        claimed = self._seen.execute("SELECT content FROM claims WHERE id = ?", (id,)).get
        versions = [] if self._was_empty else self._memory.history(id)
        known = {_content(version) for version in versions} or {claimed or content}
        if content in known:
            return id
        self.renamed += 1
        return qualified


def _content(memory: Entry | Record) -> str:
    at = memory.at and memory.at.timestamp()
    return digest(memory.text, memory.speaker, memory.session, at)
