"""The tables on PostgreSQL.

Every statement has exactly one index that can serve it, so that no plan depends on statistics: those lag
behind a bulk write, and mislead where one namespace is far larger than the rest.

Ids, sessions and sources are indexed by their hash, because an index entry has no room for a long namespace
and a long id together. Those indexes spell the namespace's collation "POSIX", and the others "C". The two
sort alike, but the planner will not take one for the other.
"""

from collections.abc import Iterable

from flymem.store.schema import UNKNOWN_BYTES, note_revisions

TABLES = ("profile", "namespaces", "changes", "memories", "history", "citations", "segments", "outdated")
MARKER = "flymem_profile"  # the index by which a schema is known to be a store

# Widest first, which leaves no padding. Each has the type in which it is sent.
_FIRST_ROW_TYPES = {
    **dict.fromkeys(("key", "instant", "expires", "created", "updated"), "int8"),
    **dict.fromkeys(("uses", "last_used", "last_checked"), "int8"),
    **dict.fromkeys(("utc_offset", "version"), "int4"),
    **dict.fromkeys(("importance", "derived"), "int2"),
    **dict.fromkeys(("namespace", "id", "kind", "status", "speaker", "session"), "text"),
    **dict.fromkeys(("sources", "metadata", "text"), "text"),
    "codes": "bytea",
}
ROW_TYPES = _FIRST_ROW_TYPES | {
    "replaced": "int8",
    "revised": "int8",
    "pinned": "int2",
    "replaced_by": "text",
}
TEXT_AS_BYTES = "text"  # the one column that can hold NUL, which PostgreSQL's type for text refuses

_NAME = 'text COLLATE "C"'
_ROW = ", ".join(
    f"{name} {'bytea' if name == TEXT_AS_BYTES else _NAME if kind == 'text' else kind}"
    for name, kind in _FIRST_ROW_TYPES.items()
)
_PRIVATE = [name for name, kind in _FIRST_ROW_TYPES.items() if "int" not in kind]


def steps(schema: str) -> tuple[str, ...]:
    """The statements from each format to the next, starting with an empty schema."""
    at = f'"{schema}".'
    return _format_1(at), _format_2(at)


def _format_1(at: str) -> str:
    tables = f"""
        CREATE TABLE {at}profile (
            format int4 CONSTRAINT {MARKER} PRIMARY KEY, epoch int8 NOT NULL,
            embedder text, code text, probes bytea, codec bytea);
        INSERT INTO {at}profile (format, epoch) VALUES (1, 0);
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
    unsampled = _unsampled(at, ["memories", "history"], _PRIVATE) + _unsampled(at, ["citations"], ["source"])
    return tables + unsampled + _unsampled(at, ["namespaces", "changes", "citations"], ["namespace"])


def _format_2(at: str) -> str:
    fields = "ADD replaced int8, ADD revised int8, ADD pinned int2 NOT NULL DEFAULT 0, ADD replaced_by text"
    # `loose_bytes` loses its default, so that writers of format 1 stop. Rows of `citations` outgrow any key,
    # so a publication needs the whole row to carry a delete.
    changes = f"""
        ALTER TABLE {at}namespaces ADD loose_bytes int8 NOT NULL DEFAULT {UNKNOWN_BYTES};
        ALTER TABLE {at}namespaces ALTER loose_bytes DROP DEFAULT;
        ALTER TABLE {at}memories {fields};
        ALTER TABLE {at}history {fields};
        ALTER TABLE {at}citations REPLICA IDENTITY FULL;
        {note_revisions(at)};
        CREATE INDEX by_session ON {at}memories (namespace COLLATE "POSIX", hashtext(session), key)
            WHERE session IS NOT NULL;
        CREATE INDEX pins ON {at}memories (namespace, key) WHERE pinned = 1;
        CREATE INDEX replaced ON {at}memories (namespace COLLATE "POSIX", hashtext(replaced_by))
            WHERE replaced_by IS NOT NULL;
        CREATE TABLE {at}segments (
            first_key int8, end_key int8 NOT NULL, size int8 NOT NULL, stamp int8 NOT NULL, namespace {_NAME},
            filters bytea NOT NULL, search bytea NOT NULL, PRIMARY KEY (namespace, first_key));
        ALTER TABLE {at}segments ALTER filters SET STORAGE EXTERNAL, ALTER search SET STORAGE EXTERNAL;
        CREATE TABLE {at}outdated (key int8, namespace {_NAME}, PRIMARY KEY (namespace, key));
    """
    return (
        changes
        + _unsampled(at, ["memories", "history"], ["replaced_by"])
        + _unsampled(at, ["segments"], ["filters", "search"])
        + _unsampled(at, ["segments", "outdated"], ["namespace"])
    )


def _unsampled(at: str, tables: list[str], columns: list[str]) -> str:
    """Keep ANALYZE from putting samples of these columns in the catalogue, where `forget` cannot reach."""
    settings = ", ".join(f"ALTER {column} SET STATISTICS 0" for column in columns)
    return "".join(f"ALTER TABLE {at}{table} {settings};" for table in tables)


def sharing(schema: str, tables: Iterable[str]) -> str:
    """A query for the statements that give new tables the owner and the grants of `memories`."""
    memories = f"""FROM pg_class WHERE oid = '"{schema}".memories'::regclass"""
    return " UNION ALL ".join(
        f"""SELECT 'ALTER TABLE "{schema}".{table} OWNER TO ' || relowner::regrole {memories} UNION ALL
            SELECT 'GRANT ' || privilege_type || ' ON "{schema}".{table} TO '
                || CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
            FROM aclexplode((SELECT relacl {memories}))"""
        for table in tables
    )
