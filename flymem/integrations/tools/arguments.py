"""Reads a call's arguments as clients really send them, and refuses in words that let a model mend it."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from flymem.errors import InputError
from flymem.integrations.tools.definitions import TOOLS, Json

_TYPES = {"string": str, "integer": int, "array": list, "object": dict, "boolean": bool}
# What clients and gateways add to every call, in the form that `_plain` gives.
_FROM_CLIENTS = {
    *("waitforprevious", "toolcallid", "tooluseid", "callid", "requestid", "chatinput", "action", "meta"),
    *("explanation", "taskprogress", "toolaction", "toolsummary", "requestheartbeat"),
}
# Arguments of any tool, and ones that models expect. Passing over one would not do what was asked.
_OURS = [
    *dict.fromkeys(name for tool in TOOLS.values() for name in tool.parameters["properties"]),
    *("namespace", "scope", "project", "kind", "status", "dryrun", "preview"),
]
# Other words for them.
_MEANT = {
    word: ours
    for ours, words in {
        "query": "q question search searchquery keywords",
        "k": "n limit count top topk max maxresults numresults",
        "speaker": "user userid author role who",
        "session": "sessionid conversation conversationid thread threadid",
        "since": "after from start startdate starttime fromdate datefrom",
        "until": "before to end enddate endtime todate dateto",
        "where": "filter filters tag tags topic category labels metadata",
        "text": "content memory fact",
        "at": "date time timestamp when",
        "expires": "ttl expiry expiration",
        "replaces": "supersedes",
        "pinned": "pin",
        "ids": "memoryid memoryids",
    }.items()
    for word in words.split()
}
_MOST_UNKNOWN = 100


def checked_arguments(name: str, arguments: Mapping[str, Any] | str | None) -> tuple[Json, list[str]]:
    """The tool's arguments in their own types, and the names of the others that were passed over."""
    if name not in TOOLS:
        raise InputError(f"there is no tool named {name!r:.80}; the tools are {', '.join(TOOLS)}")
    required, schemas = TOOLS[name].parameters["required"], TOOLS[name].parameters["properties"]
    # Models often fill what they mean to leave out with null or "", and a client may turn null into text.
    given = {
        key: value
        for key, value in _as_object(arguments).items()
        if value not in (None, "") and (value != "null" or key in (*required, "query"))
    }
    ignored = _ignored(name, [str(key) for key in given if key not in schemas])
    if missing := [key for key in required if key not in given]:
        raise InputError(f"{name} needs `{missing[0]}`: {schemas[missing[0]]['description']}")
    return {
        key: _checked(key, value, schemas[key]) for key, value in given.items() if key in schemas
    }, ignored


def _as_object(arguments: Any) -> Mapping[str, Any]:
    try:
        parsed = json.loads(arguments or "{}") if isinstance(arguments, str | None) else arguments
    except (ValueError, RecursionError) as error:
        raise InputError(f"the arguments are not valid JSON: {error}") from error
    if not isinstance(parsed := _decoded(parsed), Mapping):
        raise InputError("the arguments must be one JSON object")
    return parsed


def _ignored(tool: str, unknown: list[str]) -> list[str]:
    """Those that no known client adds. One that looks meant for us is an error."""
    if len(unknown) > _MOST_UNKNOWN:
        raise InputError(f"{tool} got {len(unknown):,} arguments that it does not take")
    takes, ignored = TOOLS[tool].parameters["properties"], []
    from_n8n = not {"toolCallId", "chatInput"}.isdisjoint(unknown)  # It adds its own chat's `sessionId`.
    for key in unknown:
        plain = _plain(key)
        if plain in _FROM_CLIENTS or (from_n8n and key == "sessionId"):
            continue
        if plain in _MEANT or get_close_matches(plain, _OURS, 1, 0.75):
            meant = get_close_matches(plain, takes, 1) or [
                name for name in takes if name == _MEANT.get(plain)
            ]
            hint = f" Did you mean `{meant[0]}`?" if meant else ""
            raise InputError(f"{tool} has no argument {key!r:.80}; it takes {', '.join(takes)}.{hint}")
        ignored.append(key[:40].encode(errors="replace").decode())
    return ignored


def _plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key[:80].lower())


def _checked(key: str, value: Any, schema: Json) -> Any:
    kind = schema["type"]
    value = _converted(value, kind)
    if isinstance(value, bool) != (kind == "boolean") or not isinstance(value, _TYPES[kind]):
        raise InputError(f"`{key}` must be a JSON {kind}, not {value!r:.80}")
    if "maximum" in schema and not schema["minimum"] <= value <= schema["maximum"]:
        raise InputError(f"`{key}` must be from {schema['minimum']} to {schema['maximum']}")
    if isinstance(value, list):
        if len(value) < schema.get("minItems", 0):
            raise InputError(f"`{key}` must not be empty")
        return [_checked(f"{key}[{i}]", item, schema["items"]) for i, item in enumerate(value)]
    return value


def _converted(value: Any, kind: str) -> Any:
    """Undoes what clients do to a value: writing it as JSON text, or reading digits as a number."""
    if kind == "string":
        return str(value) if type(value) is int and abs(value) < 10**100 else value
    if kind == "array" and not (isinstance(value, str) and value.lstrip().startswith(("[", '"'))):
        return [value] if type(value) in (str, int) else value
    value = _decoded(value.lower() if kind == "boolean" and isinstance(value, str) else value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _decoded(value: Any) -> Any:
    """What a string of JSON holds, also if it was encoded twice. Anything else is returned as it is."""
    with suppress(ValueError, RecursionError):
        for _ in range(2):
            value = json.loads(value) if isinstance(value, str) else value
    return value
