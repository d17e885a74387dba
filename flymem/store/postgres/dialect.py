"""The shared SQL as PostgreSQL needs it: with the schema named, and shaped to go by the right index."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from flymem.store.postgres.schema import TABLES

_TABLE = re.compile(rf"\b(FROM|JOIN|INTO|UPDATE)\s+({'|'.join(TABLES)})\b")
_LIST = re.compile(r"(\w+) IN \([?,]+\)$")
_BY_NAME = re.compile(r"namespace = (%\(\d+\)s) AND (id|source|session|replaced_by) = (%\(\d+\)s|wanted)")
_BY_HASH = r'namespace COLLATE "POSIX" = \1 AND \2 = \3 AND hashtext(\2) = hashtext(\3)'


class Statement(NamedTuple):
    sql: str  # with psycopg's placeholders, each named by its position
    before_list: int | None  # how many parameters come before the closing list, if there is one

    def named(self, parameters: Sequence[Any]) -> dict[str, Any]:
        """The value of each placeholder. A list is one array."""
        values = {str(n): value for n, value in enumerate(parameters[: self.before_list])}
        if self.before_list is not None:
            values["list"] = _array(parameters[self.before_list :])
        return values


def _array(values: Sequence[str | int]) -> str:
    """The distinct values in PostgreSQL's notation. psycopg's own takes a tenth of a lookup to write."""
    quoted = (str(value).replace("\\", "\\\\").replace('"', '\\"') for value in dict.fromkeys(values))
    return '{"' + '","'.join(quoted) + '"}'


@lru_cache(maxsize=1024)
def translated(sql: str, schema: str) -> Statement:
    """Rewrites a statement that marks its parameters with `?` and names no schema.

    A list becomes one lookup for each value. Given `IN`, the planner may filter a whole namespace instead.
    """
    sql, before_list = sql.replace("%", "%%"), None
    if listed := _LIST.search(sql):
        start, column = sql[: listed.start()], listed[1]
        before_list = start.count("?")
        values = f"unnest(%(list)t::{'int8' if column == 'key' else 'text'}[]) AS wanted"
        each = f"LATERAL ({{}}{column} = wanted OFFSET 0) AS found"
        if start.startswith("DELETE"):
            table, condition = start.removeprefix("DELETE FROM ").split(" WHERE ")
            places = each.format(f"SELECT ctid AS place FROM {table} WHERE {condition}")
            sql = f"DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT place FROM {values}, {places}))"
        else:
            sql = f"SELECT found.* FROM {values}, {each.format(start)}"
    positions = count()
    sql = _BY_NAME.sub(_BY_HASH, re.sub(r"\?", lambda _: f"%({next(positions)})s", sql))
    return Statement(_TABLE.sub(rf'\1 "{schema}".\2', sql), before_list)
