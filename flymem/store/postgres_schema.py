"""The tables on PostgreSQL, and the shared SQL in its dialect.

Every statement has exactly one index that can serve it, so that no plan depends on statistics: those lag
behind a bulk write, and mislead where one namespace is far larger than the rest.

Ids and sources are indexed by their hash, because an index entry has no room for a long namespace and a
long id together. Those indexes spell the namespace's collation "POSIX", and the others "C". The two sort
alike, but the planner will not take one for the other.
"""

import re
from functools import lru_cache
from itertools import count

from flymem.store.schema import FORMAT

MARKER = "flymem_profile"  # the index by which a schema is known to be a store

# Widest first, which leaves no padding. Each has the type in which it is sent.
ROW_TYPES = {
    **dict.fromkeys(("key", "instant", "expires", "created", "updated"), "int8"),
    **dict.fromkeys(("uses", "last_used", "last_checked"), "int8"),
    **dict.fromkeys(("utc_offset", "version"), "int4"),
    **dict.fromkeys(("importance", "derived"), "int2"),
    **dict.fromkeys(("namespace", "id", "kind", "status", "speaker", "session"), "text"),
    **dict.fromkeys(("sources", "metadata", "text"), "text"),
    "codes": "bytea",
}
TEXT_AS_BYTES = "text"  # the one column that can hold NUL, which PostgreSQL's type for text refuses

_NAME = 'text COLLATE "C"'
_ROW = ", ".join(
    f"{name} {'bytea' if name == TEXT_AS_BYTES else _NAME if kind == 'text' else kind}"
    for name, kind in ROW_TYPES.items()
)
# ANALYZE would keep samples of these in the catalogue, where `forget` cannot reach them.
_PRIVATE = {
    **dict.fromkeys(("memories", "history"), tuple(n for n, kind in ROW_TYPES.items() if "int" not in kind)),
    **dict.fromkeys(("namespaces", "changes"), ("namespace",)),
    "citations": ("namespace", "source"),
}
CREATE = f"""
    CREATE TABLE profile (
        format int4 CONSTRAINT {MARKER} PRIMARY KEY, epoch int8 NOT NULL,
        embedder text, code text, probes bytea, codec bytea);
    INSERT INTO profile (format, epoch) VALUES ({FORMAT}, 0);
    CREATE TABLE namespaces (
        namespace {_NAME} PRIMARY KEY, version int8 NOT NULL, next_key int8 NOT NULL) WITH (fillfactor = 70);
    CREATE TABLE changes (namespace {_NAME}, version int8, runs bytea, PRIMARY KEY (namespace, version));
    CREATE TABLE memories ({_ROW}, PRIMARY KEY (namespace, key));
    CREATE INDEX named ON memories (namespace COLLATE "POSIX", hashtext(id));
    CREATE INDEX expiring ON memories (expires) WHERE expires IS NOT NULL;
    CREATE TABLE history ({_ROW}, PRIMARY KEY (namespace, key, version));
    CREATE TABLE citations (namespace {_NAME} NOT NULL, key int8 NOT NULL, source {_NAME} NOT NULL);
    CREATE INDEX citing ON citations (namespace, key);
    CREATE INDEX cited ON citations (namespace COLLATE "POSIX", hashtext(source));
""" + "".join(
    f"ALTER TABLE {table} {', '.join(f'ALTER {column} SET STATISTICS 0' for column in columns)};"
    for table, columns in _PRIVATE.items()
)

_LIST = re.compile(r"(\w+) IN \([?,]+\)$")
_BY_NAME = re.compile(r"namespace = (\$\d+) AND (id|source) = (\$\d+|wanted)")
_BY_HASH = r'namespace COLLATE "POSIX" = \1 AND \2 = \3 AND hashtext(\2) = hashtext(\3)'


@lru_cache(maxsize=1024)
def translated(sql: str) -> tuple[str, int | None]:
    """The statement, and how many parameters come before its closing list, which is sent as one array.

    A list becomes one lookup for each value. Given `IN`, the planner may filter a whole namespace instead.
    """
    numbers, before_list = count(1), None
    if listed := _LIST.search(sql):
        start, column = sql[: listed.start()], listed[1]
        before_list, array = start.count("?"), "int8[]" if column == "key" else "text[]"
        values = f"(SELECT DISTINCT unnest(${before_list + 1}::{array}) AS wanted) AS list"
        each = f"LATERAL ({{}}{column} = wanted OFFSET 0) AS found"
        if start.startswith("DELETE"):
            table, condition = start.removeprefix("DELETE FROM ").split(" WHERE ")
            places = each.format(f"SELECT ctid AS place FROM {table} WHERE {condition}")
            sql = f"DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT place FROM {values}, {places}))"
        else:
            sql = f"SELECT found.* FROM {values}, {each.format(start)}"
    return _BY_NAME.sub(_BY_HASH, re.sub(r"\?", lambda _: f"${next(numbers)}", sql)), before_list
