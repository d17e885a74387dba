"""The tables, as the steps from each format to the next. A new store takes them all, from format 0.

These are SQLite's steps. `postgres/schema.py` gives the same columns other types and indexes. A released
step never changes: a new format is one more step in each file.
"""

from collections.abc import Callable, Sequence

from flymem.errors import MismatchError
from flymem.store.rows import Row

FORMAT = 2
MAX_NAME_CHARS = 512
UNKNOWN_BYTES = 2**40  # The size of a tail that has not been measured, which has it sealed.
RESTORED = "its tables have changed, as when a backup of an older format is restored: open the store again"

COLUMNS = ", ".join(Row._fields)
LIVE = "(expires IS NULL OR expires > ?)"

_ROW = """
    namespace TEXT NOT NULL, key BIGINT NOT NULL, id TEXT NOT NULL, text TEXT NOT NULL,
    speaker TEXT, session TEXT, instant BIGINT, utc_offset INTEGER NOT NULL, metadata TEXT,
    kind TEXT NOT NULL, importance INTEGER, sources TEXT, status TEXT NOT NULL, derived INTEGER NOT NULL,
    expires BIGINT, created BIGINT NOT NULL, updated BIGINT NOT NULL, version INTEGER NOT NULL,
    uses BIGINT NOT NULL, last_used BIGINT, last_checked BIGINT
"""


def note_revisions(at: str = "") -> str:
    """The statement that reads `revised` off each memory's history. `at` comes before a table's name."""
    own = "namespace = m.namespace AND key = m.key"
    last_other = f"(SELECT max(version) FROM {at}history WHERE {own} AND text <> m.text)"
    return f"""UPDATE {at}memories AS m SET revised = coalesce(
                   (SELECT updated FROM {at}history WHERE {own} AND version = {last_other} + 1), updated)
               WHERE version > 1 AND {last_other} IS NOT NULL"""


# Format 1 checks the format only when it opens a store. Its writers stop at `loose_bytes`, as each write
# starts by giving `namespaces` three values. Later formats check in every write.
STEPS = (
    f"""
    CREATE TABLE profile (
        format INTEGER NOT NULL, epoch BIGINT NOT NULL, embedder TEXT, code TEXT, probes BLOB, codec BLOB);
    INSERT INTO profile (format, epoch) VALUES (1, 0);
    CREATE TABLE namespaces (
        namespace TEXT PRIMARY KEY, version BIGINT NOT NULL, next_key BIGINT NOT NULL) WITHOUT ROWID;
    CREATE TABLE changes (
        namespace TEXT NOT NULL, version BIGINT NOT NULL, runs BLOB NOT NULL,
        PRIMARY KEY (namespace, version)) WITHOUT ROWID;
    CREATE TABLE memories ({_ROW}, codes BLOB, PRIMARY KEY (namespace, key), UNIQUE (namespace, id));
    CREATE INDEX expiring ON memories (expires) WHERE expires IS NOT NULL;
    CREATE TABLE history ({_ROW}, codes BLOB, PRIMARY KEY (namespace, key, version));
    CREATE TABLE citations (
        namespace TEXT NOT NULL, key BIGINT NOT NULL, source TEXT NOT NULL,
        PRIMARY KEY (namespace, key, source)) WITHOUT ROWID;
    CREATE INDEX cited ON citations (namespace, source);
    """,
    "".join(
        f"ALTER TABLE {table} ADD {column};"
        for table in ("memories", "history")
        for column in (
            "pinned INTEGER NOT NULL DEFAULT 0",
            "replaced_by TEXT",
            "replaced BIGINT",
            "revised BIGINT",
        )
    )
    + f"""
    {note_revisions()};
    CREATE INDEX by_session ON memories (namespace, session, key) WHERE session IS NOT NULL;
    CREATE INDEX pins ON memories (namespace, pinned, key) WHERE pinned = 1;
    CREATE INDEX replaced ON memories (namespace, replaced_by) WHERE replaced_by IS NOT NULL;
    ALTER TABLE namespaces ADD loose_bytes BIGINT NOT NULL DEFAULT {UNKNOWN_BYTES};
    CREATE TABLE segments (
        namespace TEXT NOT NULL, first_key BIGINT NOT NULL, end_key BIGINT NOT NULL, size BIGINT NOT NULL,
        stamp BIGINT NOT NULL, filters BLOB NOT NULL, search BLOB NOT NULL,
        PRIMARY KEY (namespace, first_key));
    CREATE TABLE outdated (
        namespace TEXT NOT NULL, key BIGINT NOT NULL, PRIMARY KEY (namespace, key)) WITHOUT ROWID;
    """,
)


def check_format(found: int, location: str) -> None:
    """Refuse a store that a later release has written."""
    if not 0 <= found <= FORMAT:
        raise MismatchError(
            f"{location} is a flymem store of format {found}, and this release reads up to format {FORMAT}. "
            "Upgrade flymem to open it."
        )


def migrate(found: int, steps: Sequence[str], run: Callable[[str], object], at: str = "") -> None:
    """Bring a store from the format `found` to ours. The caller's transaction makes it all or nothing."""
    if found < FORMAT:
        run(f"{''.join(steps[found:])} UPDATE {at}profile SET format = {FORMAT}")
