"""Slack's export: a folder for each channel with a file for each day, beside lists of users and channels."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from flymem.errors import InputError
from flymem.importers.messages import storable, texts_within
from flymem.importers.reading import Entry, Json, Reading, hashed_id
from flymem.importers.source import Files, Glance

NAME = "slack"

_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json")
_TIME = re.compile(r"\d{9,10}\.\d+")
_LISTS = ("users.json", "org_users.json", "channels.json", "groups.json", "dms.json", "mpims.json")
_SERVICE = re.compile(r"(channel|group)_\w+|bot_(?!message)\w+|(un)?pinned_item|huddle_thread|reminder_add")
_MARKUP = re.compile(r"<([@#!]|(?=[a-z]+:))([^<>|]+)(?:\|([^<>]*))?>")


def claims(glance: Glance) -> bool:
    first = glance.first
    return "type" in first and isinstance(first.get("ts"), str) and bool(_TIME.fullmatch(first["ts"]))


def passed_over(files: Files) -> set[str]:
    """In an export, all but the days."""
    days = {name for name, source in files.items() if _DAY.fullmatch(source.path.name)}
    roots = {PurePosixPath(name).parent.parent for name in days}
    roots = {root for root in roots if any(str(root / name) in files for name in _LISTS)}
    return {name for name in files.keys() - days if not roots.isdisjoint(PurePosixPath(name).parents)}


def read(reading: Reading) -> Iterator[Entry]:
    path, names = reading.source.path, _names(reading)
    folder = path.parent.name if _DAY.fullmatch(path.name) else reading.source.stem
    channel = names.get(folder, folder) or NAME  # Direct messages are filed under an id.
    metadata = {"source": NAME}
    with reading.json() as stream:
        for _ in stream.places():
            message = reading.take(stream)
            kind = message.get("subtype")
            if kind == "message_changed":
                message = message.get("message") or message | {"ts": message.get("original", message)["ts"]}
            if kind in ("message_deleted", "tombstone"):
                reading.skip("deleted messages")
            elif kind and _SERVICE.fullmatch(kind):
                reading.skip("service messages")
            elif written := _written(message, reading):
                user, thread = message.get("user"), message.get("thread_ts")
                speaker = names.get(user) or _name_in(message) or user or message.get("bot_id")
                id, at = hashed_id(NAME, message["ts"], written), reading.time(float(message["ts"]))
                own = metadata | {"thread": thread} if thread else metadata
                yield Entry(_plain(written, names), id, speaker, channel, at, own, hashed=True)


def _written(message: Json, reading: Reading) -> str:
    """The text in Slack's markup, with what a bot or a shared message has in blocks and attachments."""
    lines = [message.get("text") or (message.get("comment") or {}).get("comment") or ""]
    for block in message.get("blocks") or ():
        if block["type"] != "rich_text" or not lines[0]:  # A rich text repeats `text`.
            lines += texts_within(block)
    for attached in message.get("attachments") or ():
        if ("from_url" in attached or "original_url" in attached) and not attached.get("is_share"):
            reading.skip("previews of links")
            continue
        said = [attached.get(key) for key in ("pretext", "author_name", "title", "text")]
        said += [f"{field.get('title')}: {field.get('value')}" for field in attached.get("fields") or ()]
        said += texts_within(attached.get("blocks"))
        lines += [f"> {line}" for line in list(filter(None, said)) or [attached.get("fallback")] if line]
    text = storable("\n".join(dict.fromkeys(lines)))
    if files := message.get("files"):
        reading.skip("attachments", len(files))
    elif not text:
        reading.skip("messages with no text")
    return text


def _plain(text: str, names: dict[str, str]) -> str:
    def spelled(found: re.Match[str]) -> str:
        sign, target, shown = found.groups()
        if sign == "!":
            return shown or f"@{target}"
        if sign:
            return sign + (names.get(target) or shown or target)
        return f"{shown} ({target})" if shown and not target.endswith(shown) else shown or target

    text = _MARKUP.sub(spelled, text) if "<" in text else text
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _names(reading: Reading) -> dict[str, str]:
    """Names by id, from the export's lists if they are at hand, and otherwise from the messages."""
    source = reading.source
    root = source.path.parent.parent
    known = reading.shared.names.get(str(root)) if _DAY.fullmatch(source.path.name) else {}
    if known is None:
        known = reading.shared.names[str(root)] = {}
        for listing in filter(None, (source.find(root / name) for name in _LISTS)):
            try:
                with Reading(listing, reading.times, reading.shared).json() as stream:
                    for item in stream:
                        members = ", ".join(known.get(member, member) for member in item.get("members") or ())
                        known[item["id"]] = _name_of(item) or members
            except InputError as error:
                raise InputError(f"the names in {listing.name} cannot be read: {error}") from error
    if known:
        return known
    with reading.json() as stream:
        return {m["user"]: name for m in stream if m.get("user") and (name := _name_in(m))}


def _name_in(message: Json) -> str | None:
    profile = message.get("user_profile") or message.get("bot_profile") or {}
    return _name_of(profile) or message.get("username")


def _name_of(user: Json) -> str | None:
    return user.get("real_name") or (user.get("profile") or {}).get("real_name") or user.get("name")
