"""WhatsApp's exported chat: lines that start with a time, spelled as the phone's language has it.

Android writes `14/03/2025, 09:05 - Nora: text`, and iOS `[14/03/2025, 09:05:10] Nora: text`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise

from flymem.errors import InputError
from flymem.importers.limits import check_length
from flymem.importers.reading import Entry, Reading, hashed_id
from flymem.importers.source import Files, Glance, Source
from flymem.memory.limits import MAX_TEXT_CHARS

NAME = "whatsapp"

_MARKS = "\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"  # of writing direction, all invisible
_UNMARKED = dict.fromkeys(map(ord, _MARKS))
_DATE = r"(?P<date>\d{1,4}\u200f?(?P<sign>[/.-]) ?\d{1,2}\u200f?(?P=sign) ?\d{1,4})"
_TIME = r"(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?"
_STARTS = [
    re.compile(
        rf"[{_MARKS}]*+(?P<open>\[)?[{_MARKS}]*+{first}(?P<between>[^\d\n]{{1,16}}){second}"
        r"(?P<after>[^\d\]\n:]{0,20}?)(?P<close>(?(open)\]|(?:\s[-–—]|(?(second):|(?!)))))\s"
    )
    for first, second in ((_DATE, _TIME), (_TIME, _DATE))
]
# A colon inside quotation marks is part of a notice, such as that of a group's new name.
_SENDER = re.compile(r'((?:[^\n"“„«]|["“„«][^\n"“”»:]{0,100}["“”»]){1,100}?)(?::(?:\s|$)|：)')
# The words beside a time, by the first of the twelve hours that they can mean.
_WORDS = {
    0: "am vorm morgens delamañana delamadrugada damanhã damadrugada öö ص fm πμ 上午 早上 清晨 "
    "凌晨 午前 오전",
    6: "mittags delmediodía meiodia 中午",
    12: "pm nachm abends delatarde datarde ös م em μμ 下午 傍晚 午後 오후",
    18: "nachts delanoche danoite meianoite 晚上 半夜",
}
_HALF_DAYS = {word: hour for hour, words in _WORDS.items() for word in words.split()}
_FILLERS = re.compile(r"\(.*?\)|\b(à|às|a las?|alle|at|um|om|klo?|uhr|h|u|hs|ч|г|р|в|o)\b|[\W_]")
_MEDIA = re.compile(
    r"<[^<>\n]{0,30}(m[eéí]d[iy]a|medien|omitted|медиа|媒体|媒體|メディア|미디어|وسائط)[^<>\n]{0,30}>$"
    r"|[A-Z]{3}-\d{8}-WA\d+\.\w+ \(.{1,40}\)$|<attached: .{1,300}>$"
    r"|(image|video|audio|sticker|GIF|document) omitted$"
    r"|.{1,300} \((file attached|Datei angehängt|archivo adjunto|arquivo anexado|fichier joint)\)$",
    re.MULTILINE | re.IGNORECASE,
)
_EDITED = re.compile(r"<[^<>]{0,40}(edited|bearbeitet|edit[óa]|modifi|bewerkt|измен)[^<>]{0,20}>\Z")
_IOS_MEDIA = re.compile(r"\u200e(<[^<>\n]{1,300}>|[^\u200e\n]{1,40})$", re.MULTILINE)
_DELETED = {
    *("This message was deleted", "You deleted this message", "Diese Nachricht wurde gelöscht"),
    *("Du hast diese Nachricht gelöscht", "Se eliminó este mensaje", "Eliminaste este mensaje"),
    *("Ce message a été supprimé", "Vous avez supprimé ce message", "Mensagem apagada"),
}
_NOTICE = re.compile(r"null|Missed (voice|video) call|Messages and calls are end-to-end encrypted\..*")
_FILE_NAME = re.compile(r"_chat\b|.*whatsapp", re.IGNORECASE)


def claims(glance: Glance) -> bool:
    lines = [line for line in glance.head.split("\n") if line.strip()]
    starts = [start for line in lines if (start := _start_of(line))]
    if _FILE_NAME.match(glance.source.stem):
        return bool(starts or (lines and re.match(r"\W*\d.{0,30}\d[:.]\d\d", lines[0])))
    spoken = sum(bool(_SENDER.match(start.string, start.end())) for start in starts)
    return any(map(_start_of, lines[:3])) and 2 * spoken >= len(starts)


def passed_over(files: Files) -> set[str]:
    """The documents that were sent in a chat, and lie beside it in its own zip or folder."""
    chats = {name for name, file in files.items() if file.suffix == ".txt" and _FILE_NAME.match(file.stem)}
    folders = {files[name].path.parent for name in chats if _has_own_folder(files[name])}
    return {name for name in files.keys() - chats if files[name].path.parent in folders}


def is_part(name: str) -> bool:
    return name.lower().endswith(".zip") and bool(_FILE_NAME.match(name.rpartition("/")[2]))


def _has_own_folder(chat: Source) -> bool:
    folder = chat.path.parent.name
    return folder.startswith(chat.stem) or (
        chat.stem == "_chat" and bool(re.search(r"WhatsApp|\.zip$", folder))
    )


def read(reading: Reading) -> Iterator[Entry]:
    source = reading.source
    chat = source.path.parent.name.removesuffix(".zip") if source.stem.startswith("_chat") else source.stem
    chat = re.sub(r" ?\(\d+\)$", "", chat) or NAME  # A second download is numbered.
    metadata = {"source": NAME}
    date, day = "", (0, 0, 0)
    repeats: Counter[str] = Counter()
    days = []
    for start, body in _messages(reading):
        sender = _SENDER.match(body)
        if not sender:
            reading.skip("service messages")
        elif text := _said(body[sender.end() :], start, reading):
            try:
                if start["date"] != date:
                    date, day, repeats = start["date"], _day(start, reading), Counter()
                    days.append(day)
                at = datetime(*day, _hour(start), int(start["minute"]), int(start["second"] or 0), tzinfo=UTC)
            except ValueError as error:
                raise InputError(f"cannot read the time in {start[0]!r} ({error})") from error
            speaker = _unmarked(sender[1]).removeprefix("~").strip()
            # Not from the chat's name, which changes with the file's.
            id = hashed_id(NAME, int(at.timestamp()), speaker, text)
            repeats[id] += 1
            id = f"{id}-{repeats[id]}" if repeats[id] > 1 else id
            yield Entry(text, id, speaker, chat, at, metadata, hashed=True)
    # 25-03-14, 25-03-15 and so on would pass for the 25th of March in one year after another.
    leaps = sum((a[2] == b[2] and a[0] != b[0]) - (a[0] == b[0]) for a, b in pairwise(days))
    if leaps > 0 and not reading.times.given and not re.search(r"\d{4}", date):
        raise InputError(f"{date!r} may start with the year; give --dates ymd or --dates dmy")


def _start_of(line: str) -> re.Match[str] | None:
    return _STARTS[0].match(line) or _STARTS[1].match(line)


def _messages(reading: Reading) -> Iterator[tuple[re.Match[str], str]]:
    """Each message's start and all that follows. Lines pasted in from another kind of phone start none."""
    start, lines, chars = None, [], 0
    for number, line in enumerate(reading.source.lines(), 1):
        found = start.re.match(line) if start else _start_of(line)
        if found and (not start or found["close"][-1] == start["close"][-1]):
            if start:
                yield start, "\n".join(lines)
            start, lines, chars, reading.line = found, [line[found.end() :].rstrip()], len(line), number
        elif start:
            lines.append(line.rstrip())
            check_length(chars := chars + len(line), 2 * MAX_TEXT_CHARS, "a message")
        else:
            reading.skip("lines above the first message", bool(line.strip()))
    if not start:
        raise InputError("no line starts with a time as WhatsApp spells it; --format lines reads it as text")
    yield start, "\n".join(lines)


def _said(body: str, start: re.Match[str], reading: Reading) -> str:
    """The sender's own words. iOS puts a left-to-right mark before WhatsApp's, whatever the language."""
    body, media = body.strip(), 0
    if body.endswith(">") and (edited := _EDITED.search(body, max(0, len(body) - 100))):
        body = body[: edited.start()].rstrip(_MARKS + " ")
    if start["open"] and start[0].startswith("\u200e"):
        body, media = _IOS_MEDIA.subn("", body, 1) if "://" not in body[-50:] or "<" in body else (body, 0)
    is_notice = start["open"] and body.startswith("\u200e") and "\n" not in body and "://" not in body
    text = _unmarked(body).strip()
    if ("<" in text or "(" in text or "omitted" in text) and (found := _MEDIA.match(text)):
        text, media = text[found.end() :].strip(), 1
    if media:
        reading.skip("attachments")
    elif text.removesuffix(".") in _DELETED:
        reading.skip("deleted messages")
        return ""
    elif is_notice or not text or _NOTICE.fullmatch(text):
        reading.skip("service messages")
        return ""
    return text


def _unmarked(text: str) -> str:
    return text if text.isascii() else text.translate(_UNMARKED)


def _day(start: re.Match[str], reading: Reading) -> tuple[int, int, int]:
    first, second, third = map(int, re.findall(r"\d+", start["date"]))
    # Korean has the year first even when it is short.
    if first > 31 or "오" in start["between"] or reading.times.order == "ymd":
        year, month, day = first, second, third
    elif reading.times.is_day_first(
        start["sign"].join(f"{n:02}" for n in (first, second, third)), reading.line
    ):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    return year + 2000 * (year < 100), month, day


def _hour(start: re.Match[str]) -> int:
    hour, earliest = int(start["hour"]), _earliest_hour(start["between"], start["after"])
    return hour if earliest is None or hour > 12 else (earliest + (hour - earliest) % 12) % 24


@lru_cache(maxsize=64)
def _earliest_hour(between: str, after: str) -> int | None:
    """None on a 24-hour clock."""
    beside = f"{between} {after}".lower()
    word = re.sub(r"[\W_]", "", beside)
    word = word if word in _HALF_DAYS else _FILLERS.sub("", beside)
    if word and word not in _HALF_DAYS:
        raise ValueError(f"{word!r} may mean morning or afternoon; export with the phone on 24-hour time")
    return _HALF_DAYS.get(word)
