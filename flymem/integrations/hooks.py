"""Claude Code's hooks: context at the start of a session and for each prompt, and its transcript kept."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from flymem.errors import InputError, NotFoundError, NothingKeptError
from flymem.memory import Memory
from flymem.memory.limits import MAX_QUERY_CHARS

CONTEXT_EVENTS = ("SessionStart", "UserPromptSubmit")
IMPORT_EVENTS = ("SessionEnd", "PreCompact", "Stop")
# Claude Code passes on 10,000 characters of a hook's context, and a token counts for at most four.
MOST_TOKENS = 2500


def answer(
    event: Mapping[str, Any],
    open_memory: Callable[..., Memory],
    also_read: Sequence[str],
    max_tokens: int,
    min_similarity: float | None,
) -> dict[str, Any] | None:
    """Act on a hook's input, and return its output if it has any. `open_memory` is given `create`."""
    name = event.get("hook_event_name")
    if name in IMPORT_EVENTS:
        _import_transcript(Path(_field(event, "transcript_path")).expanduser(), open_memory)
        return None
    if name not in CONTEXT_EVENTS:
        known = ", ".join(CONTEXT_EVENTS + IMPORT_EVENTS)
        raise InputError(f"hook_event_name is {name!r:.80}, and flymem answers {known}")
    prompt = "" if name == "SessionStart" else _field(event, "prompt")
    # JavaScript can cut a character in half, which no text holds.
    query = prompt.strip()[:MAX_QUERY_CHARS].encode(errors="replace").decode()
    try:
        memory = open_memory(create=False)
    except NotFoundError:  # The first session has not ended yet.
        return None
    with memory:
        text = memory.context(
            query or None,
            max_tokens=min(max_tokens, MOST_TOKENS),
            min_similarity=min_similarity,
            namespaces=[memory.namespace, *also_read],
        ).text
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}} if text else None


def _import_transcript(path: Path, open_memory: Callable[..., Memory]) -> None:
    from flymem.importers import Import  # A prompt need not wait for the readers.

    # A session in which nothing was said has no transcript, or one of bookkeeping alone.
    if not path.exists() or not path.stat().st_size:
        return
    try:
        transcript = Import(path, format="claude-code")
    except NothingKeptError:
        return
    with transcript, open_memory(create=True) as memory:
        transcript.into(memory)


def _field(event: Mapping[str, Any], name: str) -> str:
    if not isinstance(value := event.get(name), str) or (name == "transcript_path" and not value):
        raise InputError(f"the input of a {event['hook_event_name']} hook needs `{name}`")
    return value
