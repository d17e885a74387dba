"""Claude Code's transcripts: a log with a line for each message, tool call and piece of bookkeeping."""

import re
from collections.abc import Iterator
from typing import Any

from flymem.importers.messages import text_of
from flymem.importers.reading import GROWING, Entry, Json, Reading, hashed_id
from flymem.importers.rows import text_key
from flymem.importers.source import Files, Glance

NAME = "claude-code"

_KEYS = {"parentUuid", "leafUuid", "isSidechain", "isSnapshotUpdate"}
_SESSION_FOLDER = re.compile(r"[0-9a-f-]{36}/(tool-results/|subagents/)?")
_TAGS = (
    "system-reminder|task-notification|command-message|ide_(?:opened_file|selection|diagnostics)"
    "|(?:local-command|bash)-(?:input|stdout|stderr|caveat)"
)
_INSERTED = re.compile(rf"(?:^|(?<=>))[ \t]{{0,40}}<({_TAGS})>(?:(?!<\1>).)*?</\1>", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(
    r"<command-name>([^<]*)</command-name>\s*+(?:<command-args>(.*)</command-args>)?", re.DOTALL
)
_INTERRUPTED = re.compile(r"\[Request interrupted by user[\w ]*\]")
# What the user types in answer to a question or to a request for permission comes back as a tool's result.
_ANSWER = re.compile(
    r"The user doesn.t want to proceed.{0,400}?the user said:\n(.+)"
    r"|(?:User has answered your question[s()]*|Your questions have been answered): "
    r"(.+)\. You can now continue",
    re.DOTALL,
)


def claims(glance: Glance) -> bool:
    first = glance.first
    if "type" not in first or "text" in first:
        return False
    if first.keys() & _KEYS or first["type"] in ("file-history-snapshot", "queue-operation"):
        return True
    has_text = "messages" in first or (text_key(first) and not isinstance(first.get("message"), dict))
    return "sessionId" in first and not has_text


def passed_over(files: Files) -> set[str]:
    """A project's index, and the tool output and subagents in the folder that is named for a session."""
    sessions = ((name, _SESSION_FOLDER.search(name)) for name in files)
    side = {
        name
        for name, found in sessions
        if found and (found[1] or f"{name[: found.end() - 1]}.jsonl" in files)
    }
    return side | {name for name in files if name.endswith("sessions-index.json")}


def read(reading: Reading) -> Iterator[Entry]:
    metadata: dict[str, Any] = {"source": NAME}
    with reading.json(GROWING) as stream:
        for line in reading.logged(stream):
            speaker, text = _said(line, reading)
            if text:
                if line.get("cwd") and line["cwd"] != metadata.get("project"):
                    metadata = {"source": NAME, "project": line["cwd"]}
                # A resumed session repeats earlier lines under its own name, but with their uuids.
                id = hashed_id(NAME, line.get("uuid") or line.get("timestamp"), text)
                at = reading.time(line.get("timestamp"))
                yield Entry(text, id, speaker, line.get("sessionId"), at, metadata, hashed=True)


def _said(line: Json, reading: Reading) -> tuple[str, str]:
    """Who spoke, and what. The text is empty for a line that was counted as left out."""
    kind, message = line["type"], line.get("message", {})
    if kind == "attachment" and line["attachment"].get("type") == "queued_command":
        line = {**line, **line["attachment"]}  # Typed while Claude was working, and logged only here.
        kind, message = "user", {"content": line["prompt"]}
    if kind not in ("user", "assistant"):
        reading.skip("lines that are not messages")
    elif line.get("isSidechain"):
        reading.skip("messages of subagents")
    elif _is_generated(line, message):
        reading.skip("texts that the program inserted")
    else:
        content = message["content"]
        return kind, text_of(content, reading) if kind == "assistant" else _typed(content, reading)
    return kind, ""


def _is_generated(line: Json, message: Json) -> bool:
    return bool(
        line.get("isMeta")
        or line.get("isCompactSummary")
        or line.get("isApiErrorMessage")
        or message.get("model") == "<synthetic>"
        or line.get("commandMode") == "task-notification"
        or ("origin" in line and (line["origin"] or {}).get("kind") not in (None, "human"))
    )


def _typed(content: Any, reading: Reading) -> str:
    """A user's message without what the program wrapped around it."""
    text = text_of([_answer_in(part) for part in content] if isinstance(content, list) else content, reading)
    if "<" in text or text.startswith("["):
        text, inserted = _INSERTED.subn("", text)
        text = text.strip()
        if command := _COMMAND.fullmatch(text):
            text = f"{command[1]} {command[2].strip()}" if (command[2] or "").strip() else ""
        text = "" if _INTERRUPTED.fullmatch(text) else text
        reading.skip("texts that the program inserted", bool(inserted or not text))
    return text


def _answer_in(part: Any) -> Any:
    is_result = isinstance(part, dict) and isinstance(part.get("content"), str)
    answer = _ANSWER.match(part["content"]) if is_result else None
    return (answer[1] or answer[2]) if answer else part
