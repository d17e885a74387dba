"""The tables, as SQLite has them. `postgres/schema.py` gives the same columns other types and indexes."""

from flymem.errors import MismatchError
from flymem.store.rows import Row

FORMAT = 1
MAX_NAME_CHARS = 512

COLUMNS = ", ".join(Row._fields)
LIVE = "(expires IS NULL OR expires > ?)"

_ROW = """
    namespace TEXT NOT NULL, key BIGINT NOT NULL, id TEXT NOT NULL, text TEXT NOT NULL,
    speaker TEXT, session TEXT, instant BIGINT, utc_offset INTEGER NOT NULL, metadata TEXT,
    kind TEXT NOT NULL, importance INTEGER, sources TEXT, status TEXT NOT NULL, derived INTEGER NOT NULL,
    expires BIGINT, created BIGINT NOT NULL, updated BIGINT NOT NULL, version INTEGER NOT NULL,
    uses BIGINT NOT NULL, last_used BIGINT, last_checked BIGINT
"""


def create_statements() -> list[str]:
    return [
        """CREATE TABLE profile (
            format INTEGER NOT NULL, epoch BIGINT NOT NULL, embedder TEXT, code TEXT,
            probes BLOB, codec BLOB)""",
        f"INSERT INTO profile (format, epoch) VALUES ({FORMAT}, 0)",
        """CREATE TABLE namespaces (
            namespace TEXT PRIMARY KEY,
            version BIGINT NOT NULL, next_key BIGINT NOT NULL) WITHOUT ROWID""",
        """CREATE TABLE changes (
            namespace TEXT NOT NULL, version BIGINT NOT NULL, runs BLOB NOT NULL,
            PRIMARY KEY (namespace, version)) WITHOUT ROWID""",
        f"CREATE TABLE memories ({_ROW}, codes BLOB, PRIMARY KEY (namespace, key), UNIQUE (namespace, id))",
        "CREATE INDEX expiring ON memories (expires) WHERE expires IS NOT NULL",
        f"CREATE TABLE history ({_ROW}, codes BLOB, PRIMARY KEY (namespace, key, version))",
        """CREATE TABLE citations (
            namespace TEXT NOT NULL, key BIGINT NOT NULL, source TEXT NOT NULL,
            PRIMARY KEY (namespace, key, source)) WITHOUT ROWID""",
        "CREATE INDEX cited ON citations (namespace, source)",
    ]


def check_format(found: int, location: str) -> None:
    if found != FORMAT:
        raise MismatchError(
            f"{location} is a flymem store of format {found}, and this release reads format {FORMAT}. "
            "Upgrade flymem to open it."
        )
