"""The tables on PostgreSQL.

Every statement has exactly one index that can serve it, so that no plan depends on statistics: those lag
behind a bulk write, and mislead where one namespace is far larger than the rest.

Ids and sources are indexed by their hash, because an index entry has no room for a long namespace and a
long id together. Those indexes spell the namespace's collation "POSIX", and the others "C". The two sort
alike, but the planner will not take one for the other.
"""

from flymem.store.schema import FORMAT

TABLES = ("profile", "namespaces", "changes", "memories", "history", "citations")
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


def create_script(schema: str) -> str:
    """The statements that make a store in an empty schema."""
    at = f'"{schema}".'
    tables = f"""
        CREATE TABLE {at}profile (
            format int4 CONSTRAINT {MARKER} PRIMARY KEY, epoch int8 NOT NULL,
            embedder text, code text, probes bytea, codec bytea);
        INSERT INTO {at}profile (format, epoch) VALUES ({FORMAT}, 0);
        CREATE TABLE {at}namespaces (
            namespace {_NAME} PRIMARY KEY, version int8 NOT NULL, next_key int8 NOT NULL)
            WITH (fillfactor = 70);
        CREATE TABLE {at}changes (
            namespace {_NAME}, version int8, runs bytea, PRIMARY KEY (namespace, version));
        CREATE TABLE {at}memories ({_ROW}, PRIMARY KEY (namespace, key));
        CREATE INDEX named ON {at}memories (namespace COLLATE "POSIX", hashtext(id));
        CREATE INDEX expiring ON {at}memories (expires) WHERE expires IS NOT NULL;
        CREATE TABLE {at}history ({_ROW}, PRIMARY KEY (namespace, key, version));
        CREATE TABLE {at}citations (namespace {_NAME} NOT NULL, key int8 NOT NULL, source {_NAME} NOT NULL);
        CREATE INDEX citing ON {at}citations (namespace, key);
        CREATE INDEX cited ON {at}citations (namespace COLLATE "POSIX", hashtext(source));
    """
    unsampled = "".join(
        f"ALTER TABLE {at}{table} {', '.join(f'ALTER {column} SET STATISTICS 0' for column in columns)};"
        for table, columns in _PRIVATE.items()
    )
    return tables + unsampled + replica_identity(schema)


def replica_identity(schema: str) -> str:
    """The statement that lets a publication carry deletes from `citations`, whose rows outgrow any key."""
    return f'ALTER TABLE "{schema}".citations REPLICA IDENTITY FULL'
