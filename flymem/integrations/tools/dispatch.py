"""Runs a model's tool calls on one namespace."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from flymem.errors import FlymemError, InputError, NotFoundError
from flymem.integrations.tools.arguments import checked_arguments
from flymem.integrations.tools.definitions import Json, as_text
from flymem.integrations.tools.remembering import remember
from flymem.integrations.tools.replies import ROOM, fitted, shortened, shown
from flymem.memory import Memory, Record
from flymem.memory.times import as_datetime
from flymem.memory.validation import checked_names

_MOST_NAMED = 3  # of the arguments that were ignored
_MOST_ALTERNATIVES = 100


class MemoryTools:
    """No argument of any tool names a namespace, so a model changes only that of `memory`.

    `recall` also searches the namespaces in `also_read`.
    """

    def __init__(self, memory: Memory, *, also_read: Iterable[str] = ()) -> None:
        self._memory = memory
        self._others = [name for name in checked_names(also_read, "a namespace") if name != memory.namespace]

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> Json:
        """The tool's result, or `{"error": message}` for the model to act on."""
        try:
            checked, ignored = checked_arguments(name, arguments)
            result: Json = getattr(self, f"_{name}")(**checked)
        except FlymemError as error:
            return {"error": str(error)[: ROOM // 6]}
        return result | {"ignored": ignored[:_MOST_NAMED]} if ignored else result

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

    def answer_gemini(self, function_call: Any) -> Json:
        """The part that answers a `function_call`."""
        call = _as_mapping(function_call)
        response = {"name": call["name"], "response": self.call(call["name"], call.get("args"))}
        return {"function_response": response | ({"id": call["id"]} if call.get("id") else {})}

    def _remember(self, text: str, **fields: Any) -> Json:
        self._refuse_read_only(fields.get("replaces", ()))
        return remember(self._memory, text, fields)

    def _recall(self, query: str = "", **options: Any) -> Json:
        options |= _period(options.get("since"), options.get("until"))
        if "where" in options:
            options["where"] = _also_in_lists(options["where"])
        if self._others:
            options["namespaces"] = [self._memory.namespace, *self._others]
        found: Sequence[Record]
        if query.strip():
            found = self._memory.recall(query, **options)
        else:
            context = self._memory.context(max_tokens=None, **options)
            found = [*context.pinned, *context.latest]
        memories = fitted(list(map(self._shown, found)), query)
        return {"memories": memories, "omitted": len(found) - len(memories)}

    def _revise(self, id: str, text: str, **fields: Any) -> Json:
        self._refuse_read_only([id])
        try:
            record = self._memory.revise(id, text, **fields)
        except NotFoundError as error:
            raise NotFoundError(f"no memory has the id {id!r}; `recall` it to find its id") from error
        return shortened({"id": record.id, "text": record.text}, ROOM)

    def _forget(self, ids: list[str]) -> Json:
        self._refuse_read_only(ids)
        found = {record.id for record in self._memory.get_many(ids)}
        return {"forgotten": self._memory.forget(ids), "not_found": [id for id in ids if id not in found]}

    def _shown(self, record: Record) -> Json:
        """Ids repeat across namespaces, so a read-only one is qualified: it must not name one of our own."""
        fields, namespace = shown(record), record.namespace
        if namespace == self._memory.namespace:
            return fields
        ids = {name: f"{namespace}:{fields[name]}" for name in ("id", "replaced_by") if name in fields}
        return fields | ids | {"namespace": namespace}

    def _refuse_read_only(self, ids: Iterable[str]) -> None:
        for id in ids:
            if id.startswith(tuple(f"{name}:" for name in self._others)) and id not in self._memory:
                raise InputError(f"{id!r} is in a namespace that is read-only here, so nothing was changed")


def _period(since: str | None, until: str | None) -> Json:
    """Models ask for one day by giving it as both ends, and now and then swap the ends."""
    if since is None or until is None:
        return {}
    first, end = as_datetime(since, "since"), as_datetime(until, "until")
    if first > end:
        raise InputError("since is after until, so nothing could match")
    one_day = first == end and since.strip() == first.date().isoformat() and first.date() < date.max
    return {"until": first + timedelta(days=1)} if one_day else {}


def _also_in_lists(where: Json) -> Json:
    """The filter, with a plain value also matching a list that holds it: a model cannot see which it is."""
    parts = []
    for key, value in where.items():
        among = value.get("$in") if isinstance(value, dict) and len(value) == 1 else None
        values = value if isinstance(value, list) else among if isinstance(value, dict) else [value]
        if key.startswith("$") or not isinstance(values, list) or not 0 < len(values) <= _MOST_ALTERNATIVES:
            parts.append({key: value})
        else:
            parts.append({"$or" if among else "$and": [{key: {"$contains": each}} for each in values]})
    return {"$and": parts} if parts else {}


def _as_mapping(call: Any) -> Mapping[str, Any]:
    """The makers' SDKs hand over pydantic models; plain HTTP gives dictionaries."""
    return call if isinstance(call, Mapping) else dict(call.model_dump())
