"""Runs a model's tool calls on one namespace."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from flymem.errors import FlymemError, NotFoundError
from flymem.integrations.tools.arguments import checked_arguments
from flymem.integrations.tools.definitions import Json

if TYPE_CHECKING:
    from flymem.memory import Hit, Memory

# About 15,000 tokens. Clients cut or refuse longer replies, and imported chats hold very long messages.
REPLY_CHARS = 60_000


class MemoryTools:
    """No argument of any tool names a namespace, so a model reaches only that of `memory`."""

    def __init__(self, memory: "Memory") -> None:
        self._memory = memory

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Json:
        """The tool's result, or `{"error": message}` for the model to act on."""
        try:
            checked = checked_arguments(name, arguments)
            result: Json = getattr(self, f"_{name}")(**checked)
        except FlymemError as error:
            return {"error": str(error)}
        return result

    def answer_openai(self, tool_call: Any) -> Json:
        """The reply to an item of `message.tool_calls`, or to a `function_call` of the Responses API."""
        call = _as_mapping(tool_call)
        function = call.get("function", call)
        output = as_text(self.call(function["name"], function.get("arguments")))
        if call.get("type") == "function_call":
            return {"type": "function_call_output", "call_id": call["call_id"], "output": output}
        return {"role": "tool", "tool_call_id": call["id"], "content": output}

    def answer_anthropic(self, tool_use: Any) -> Json:
        """The `tool_result` block that answers a `tool_use` block."""
        use = _as_mapping(tool_use)
        result = self.call(use["name"], use["input"])
        return {
            "type": "tool_result",
            "tool_use_id": use["id"],
            "content": as_text(result),
            "is_error": "error" in result,
        }

    def _remember(self, text: str, **fields: Any) -> Json:
        return {"id": self._memory.remember(text, **fields).id}

    def _recall(self, query: str, **options: Any) -> Json:
        hits = self._memory.recall(query, **options)
        memories: list[Json] = []
        room = REPLY_CHARS
        for shown in map(_shown, hits):
            size = len(as_text(shown))
            if size <= room or not memories:
                memories.append(shown)
                room -= size
        return {"memories": memories, "omitted": len(hits) - len(memories)}

    def _revise(self, id: str, text: str, **fields: Any) -> Json:
        try:
            record = self._memory.revise(id, text, **fields)
        except NotFoundError as error:
            raise NotFoundError(f"no memory has the id {id!r}; `recall` it to find its id") from error
        return {"id": record.id, "text": record.text}

    def _forget(self, ids: list[str]) -> Json:
        not_found = [id for id in ids if self._memory.get(id) is None]
        return {"forgotten": self._memory.forget(ids), "not_found": not_found}


def as_text(result: Json) -> str:
    return json.dumps(result, ensure_ascii=False)


def _shown(hit: "Hit") -> Json:
    known = {
        "speaker": hit.speaker,
        "session": hit.session,
        "at": hit.at and hit.at.isoformat(timespec="seconds"),
        "revised_at": hit.revised_at and hit.revised_at.isoformat(timespec="seconds"),
        "replaced_by": hit.replaced_by,
        "replaced_at": hit.replaced_at and hit.replaced_at.isoformat(timespec="seconds"),
        "pinned": hit.pinned and hit.holds(),
        "metadata": hit.metadata,
    }
    shown = {"id": hit.id, "text": hit.text, "similarity": round(hit.similarity, 3)}
    return shown | {key: value for key, value in known.items() if value}


def _as_mapping(call: Any) -> Mapping[str, Any]:
    """Both makers' SDKs hand over pydantic models; plain HTTP gives dictionaries."""
    return call if isinstance(call, Mapping) else dict(call.model_dump())
