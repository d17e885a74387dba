"""What mem0's `get_all()` returns, from the library or from the hosted service."""

from collections.abc import Iterator
from datetime import timedelta

from flymem.importers.reading import Entry, Json, Reading, digest
from flymem.importers.rows import entry_of

NAME = "mem0"

_OWN_KEYS = {
    *("hash", "user_id", "agent_id", "run_id", "app_id"),
    *("expiration_date", "categories", "structured_attributes", "immutable", "organization"),
}
_METADATA = ("user_id", "agent_id", "app_id", "role", "categories")
_DEFAULT_LIMITS = (20, 100)  # of `get_all()`, in its current and its earlier releases


def owns(record: Json) -> bool:
    return "memory" in record and "id" in record and "text" not in record and bool(record.keys() & _OWN_KEYS)


def read(record: Json, reading: Reading) -> Iterator[Entry]:
    kept = {key: record[key] for key in _METADATA if record.get(key)}
    row = {
        "id": f"mem0:{digest(record['id'])}",
        "text": record["memory"],
        "speaker": record.get("actor_id") or record.get("attributed_to") or record.get("role"),
        "session": record.get("run_id"),
        "at": record.get("created_at"),
        "expires": record.get("expiration_date"),
        "metadata": {"source": NAME, "mem0_id": record["id"]} | kept | (record.get("metadata") or {}),
    }
    if entry := entry_of(row, reading):
        if entry.expires and len(str(row["expires"])) == len("YYYY-MM-DD"):
            # The memory lasts through the day named.
            entry = entry._replace(expires=entry.expires + timedelta(days=1, seconds=-1))
        yield entry


def warn_if_cut_off(reading: Reading) -> None:
    """Call at the end of a file. The library's answer does not say whether there were more."""
    if reading.format == NAME and reading.record in _DEFAULT_LIMITS and not reading.shared.paged:
        reading.warnings.append(
            f"{reading.source.name} holds exactly {reading.record} memories, which is where mem0's get_all() "
            "stops by default. If there are more, export again with top_k=1000000 (limit= in older releases)."
        )
