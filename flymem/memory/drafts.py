"""From what a caller passes to rows that are checked, but have no key or codes yet."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from flymem.errors import InputError, LimitError
from flymem.memory import validation
from flymem.memory.limits import MAX_SOURCES, MAX_TEXT_CHARS
from flymem.memory.messages import read_message
from flymem.memory.options import KINDS, STATUSES, Item
from flymem.memory.times import as_expiry, as_future_expiry, as_instant, clock, instant_and_offset
from flymem.store import Row

Parsers = Mapping[str, tuple[str, Callable[[Any], Any]]]


@dataclass(slots=True)
class Draft:
    namespace: str
    row: Row  # `codes` is empty if it is to be indexed, and None if not
    named: bool  # the caller chose the id, so it may exist
    dated: bool  # the caller gave `at`
    history: tuple[Row, ...] | None  # not None if it comes from a dump
    made: int
    pin_given: bool
    replaces: list[str] | None
    successor: str | None  # what a dump says has replaced it
    codes: bytes = b""


def _ids(value: Any, name: str) -> list[str]:
    ids = validation.checked_names(value, f"an id in {name}") if value is not None else []
    if len(ids) > MAX_SOURCES:
        raise LimitError(f"a memory has {len(ids):,} ids in {name}, and the limit is {MAX_SOURCES:,}")
    return ids


def _optional(check: Callable[..., Any], *arguments: Any) -> Callable[[Any], Any]:
    return lambda value: None if value is None else check(value, *arguments)


def _label(name: str) -> Callable[[Any], str | None]:
    return lambda value: None if value is None or value == "" else validation.checked_name(value, name)


# For each argument, its column and the function that makes the column's value.
REVISABLE: Parsers = {
    "text": ("text", lambda value: validation.checked_text(value, "text", MAX_TEXT_CHARS)),
    "speaker": ("speaker", _label("speaker")),
    "session": ("session", _label("session")),
    "at": ("instant", lambda value: (None, 0) if value is None else instant_and_offset(value, "at")),
    "metadata": ("metadata", validation.checked_metadata),
    "expires": ("expires", as_expiry),
    "index": ("codes", lambda value: b"" if validation.checked_flag(value, "index") else None),
    "kind": ("kind", lambda value: validation.checked_choice(value, "kind", KINDS)),
    "importance": ("importance", _optional(validation.checked_count, "importance", 1, 10)),
    "sources": (
        "sources",
        lambda value: validation.to_json(ids) if (ids := _ids(value, "sources")) else None,
    ),
    "status": ("status", lambda value: validation.checked_choice(value, "status", STATUSES)),
    "derived": ("derived", lambda value: int(validation.checked_flag(value, "derived"))),
    "pinned": ("pinned", lambda value: int(validation.checked_flag(value, "pinned"))),
    "replaces": ("replaces", _optional(_ids, "replaces")),
}
_REMEMBERED: Parsers = {
    **REVISABLE,
    "id": ("id", _optional(validation.checked_name, "id")),
    "expires": ("expires", as_future_expiry),
}
_DUMPED: Parsers = {
    **_REMEMBERED,
    **REVISABLE,  # A dump can hold what has expired since it was taken.
    "namespace": ("namespace", _optional(validation.checked_name, "namespace")),
    "created_at": ("created", lambda value: as_instant(value, "created_at")),
    "updated_at": ("updated", lambda value: as_instant(value, "updated_at")),
    "version": ("version", lambda value: validation.checked_count(value, "version", 1)),
    "uses": ("uses", lambda value: validation.checked_count(value, "uses")),
    "last_used": ("last_used", _optional(as_instant, "last_used")),
    "last_checked": ("last_checked", _optional(as_instant, "last_checked")),
    "replaced_by": ("replaced_by", _optional(validation.checked_name, "replaced_by")),
    "replaced_at": ("replaced", lambda value: None),  # It follows from the successor.
    "revised_at": ("revised", _optional(as_instant, "revised_at")),
    "history": ("history", lambda value: value),
}
_DEFAULTS: dict[str, Any] = dict.fromkeys(Row._fields) | {
    **{"key": -1, "utc_offset": 0, "kind": KINDS[0], "status": STATUSES[0]},
    **{"derived": 0, "pinned": 0, "version": 1, "uses": 0, "codes": b""},
}
_columns = itemgetter(*Row._fields)


def column_values(fields: Mapping[str, Any], parsers: Parsers, values: dict[str, Any]) -> dict[str, Any]:
    """`values` with the columns that `fields` sets."""
    for name, value in fields.items():
        if name not in parsers:
            raise InputError(f"a memory has no field {name!r}; its fields are {', '.join(parsers)}")
        column, parse = parsers[name]
        values[column] = parse(value)
    if "at" in fields:
        values["instant"], values["utc_offset"] = values["instant"]
    return values


def check_text(row: Row) -> None:
    if row.codes is not None and (not row.text or row.text.isspace()):
        raise InputError("text is blank, so nothing could recall it")


def drafts_of(
    items: Iterable[Item], namespace: str, *, dumped: bool = False, session: str | None = None
) -> Iterator[Draft]:
    """Checks each item before pulling the next. A chat message with no text (a tool call) is left out.

    With `dumped`, items can name their namespace and carry what `dump` writes.
    """
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"give a list of memories, not one {type(items).__name__}; `remember` takes one")
    parsers = {**(_DUMPED if dumped else _REMEMBERED), "metadata": ("metadata", _metadata_checker())}
    for item in items:
        fields = _fields_of(item, dumped)
        if fields is not None:
            yield draft_of(fields if session is None else {"session": session, **fields}, namespace, parsers)


def _metadata_checker() -> Callable[[Any], str | None]:
    """Checks a run of equal metadata once, as a conversation's messages have it."""
    last: list[tuple[str, str]] = []
    encoded = None

    def check(value: Any) -> str | None:
        nonlocal last, encoded
        if type(value) is dict and last and list(value.items()) == last:
            return encoded
        encoded = validation.checked_metadata(value)
        # Only text, since 1 equals True and a list can be changed in place.
        last = list(value.items()) if encoded and all(type(v) is str for v in value.values()) else []
        return encoded

    return check


def confined(drafts: Iterable[Draft], own: str, named: Collection[str] | None) -> Iterator[Draft]:
    """Keep drafts in the namespace `own`, or in those that the call has `named`.

    A draft whose item gave no namespace has none yet. Without `named`, one namespace's dump moves in.
    """
    met: set[str] = set()
    for draft in drafts:
        if named is None and draft.namespace:
            met.add(draft.namespace)
            if len(met) > 1:
                raise InputError(
                    f"the memories are of several namespaces, which would be mixed in {own!r}. To keep them "
                    "apart, open the store without a namespace; or else take one namespace at a time"
                )
        if named is None or not draft.namespace:
            draft.namespace = own
        elif draft.namespace != own and draft.namespace not in named:
            raise InputError(f"a memory is of namespace {draft.namespace!r}, which is not among `namespaces`")
        yield draft


def check_memory(item: Item) -> None:
    """Raise what `Memory.ingest` would raise for the form of this item."""
    list(drafts_of([item], "default", dumped=True))


def draft_of(fields: Mapping[str, Any], namespace: str, parsers: Parsers = _REMEMBERED) -> Draft:
    values = _DEFAULTS.copy()
    values["instant"] = values["created"] = values["updated"] = made = clock()
    if "at" not in fields:
        values["utc_offset"] = time.localtime().tm_gmtoff  # So that its day is the user's.
    column_values(fields, parsers, values)
    if values["text"] is None:
        raise InputError("a memory needs `text`, or `role` and `content`")
    named = values["id"] is not None
    if not named:
        values["id"] = os.urandom(8).hex()
    namespace = values.pop("namespace", None) or namespace
    history = (
        _history(values.pop("history", None) or []) if "history" in values or "version" in fields else None
    )
    values["version"] = len(history or ()) + 1
    if history and "revised_at" not in fields:
        values["revised"] = _last_revision(history, values["text"], values["updated"])
    replaces = values.pop("replaces", None)
    successor, values["replaced_by"] = values["replaced_by"], None
    row = Row._make(_columns(values))
    check_text(row)
    return Draft(
        namespace, row, named, "at" in fields, history, made, "pinned" in fields, replaces, successor
    )


def _last_revision(history: tuple[Row, ...], text: str, updated: int) -> int | None:
    """When the text last changed, for a dump that does not say."""
    for version in reversed(history):
        if version.text != text:
            return updated
        updated = version.updated
    return None


def _history(versions: Any) -> tuple[Row, ...]:
    if not isinstance(versions, list) or not all(
        isinstance(v, Mapping) and "history" not in v for v in versions
    ):
        raise InputError("history must be a list of earlier versions, each a mapping with no history")
    return tuple(draft_of(v, "", _DUMPED).row._replace(version=n) for n, v in enumerate(versions, 1))


def _fields_of(item: Item, dumped: bool) -> Mapping[str, Any] | None:
    if isinstance(item, str):
        return {"text": item}
    given = item if isinstance(item, (dict, Mapping)) else {}
    if "text" in given or (message := read_message(item)) is None:
        if given is not item:
            raise InputError(f"a memory is a message, a string or a mapping, not {type(item).__name__}")
        return given
    # A chat API has its own meaning for `status`, and for what a dump calls `created_at` or `version`.
    own = {
        n: v
        for n, v in (given.items() if "role" in given else ())
        if (n in _REMEMBERED and n not in ("status", "id")) or (dumped and n == "namespace")
    }
    return message | own if message["text"].strip() else None
