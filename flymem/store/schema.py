"""The tables, for every database. The namespace leads each key, so that rows can be sharded by it."""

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


def create_statements(blob: str, bytewise: str, clustered: str = "") -> list[str]:
    """Takes the dialect's words for bytes, for sorting text by them, and for keeping rows in their key."""
    return [
        f"""CREATE TABLE profile (
            format INTEGER NOT NULL, epoch BIGINT NOT NULL, embedder TEXT, code TEXT,
            probes {blob}, codec {blob})""",
        f"INSERT INTO profile (format, epoch) VALUES ({FORMAT}, 0)",
        f"""CREATE TABLE namespaces (
            namespace TEXT COLLATE {bytewise} PRIMARY KEY,
            version BIGINT NOT NULL, next_key BIGINT NOT NULL) {clustered}""",
        f"""CREATE TABLE changes (
            namespace TEXT NOT NULL, version BIGINT NOT NULL, runs {blob} NOT NULL,
            PRIMARY KEY (namespace, version)) {clustered}""",
        f"CREATE TABLE memories ({_ROW}, codes {blob}, PRIMARY KEY (namespace, key), UNIQUE (namespace, id))",
        "CREATE INDEX expiring ON memories (expires) WHERE expires IS NOT NULL",
        f"CREATE TABLE history ({_ROW}, codes {blob}, PRIMARY KEY (namespace, key, version))",
        f"""CREATE TABLE citations (
            namespace TEXT NOT NULL, key BIGINT NOT NULL, source TEXT NOT NULL,
            PRIMARY KEY (namespace, key, source)) {clustered}""",
        "CREATE INDEX cited ON citations (namespace, source)",
    ]


def check_format(found: int, location: str) -> None:
    if found != FORMAT:
        raise MismatchError(
            f"{location} is a flymem store of format {found}, and this release reads format {FORMAT}. "
            "Upgrade flymem to open it."
        )
