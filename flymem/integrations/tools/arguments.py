"""Checks a model's arguments against a tool's schema, in words that let it correct its call."""

import json
from collections.abc import Mapping
from typing import Any

from flymem.errors import InputError
from flymem.integrations.tools.definitions import TOOLS, Json

_TYPES = {"string": str, "integer": int, "array": list, "object": dict, "boolean": bool}


def checked_arguments(name: str, arguments: Mapping[str, Any] | str | None) -> Json:
    if name not in TOOLS:
        raise InputError(f"there is no tool named {name!r}; the tools are {', '.join(TOOLS)}")
    schema = TOOLS[name].parameters
    given = _as_object(arguments)
    if unknown := [key for key in given if key not in schema["properties"]]:
        raise InputError(f"{name} has no argument {unknown[0]!r}; it takes {', '.join(schema['properties'])}")
    # Models often fill what they mean to leave out with null or "".
    given = {key: value for key, value in given.items() if value not in (None, "")}
    if missing := [key for key in schema["required"] if key not in given]:
        raise InputError(f"{name} needs `{missing[0]}`: {schema['properties'][missing[0]]['description']}")
    return {key: _checked(key, value, schema["properties"][key]) for key, value in given.items()}


def _as_object(arguments: Mapping[str, Any] | str | None) -> Mapping[str, Any]:
    try:
        parsed = json.loads(arguments or "{}") if isinstance(arguments, str | None) else arguments
    except (ValueError, RecursionError) as error:
        raise InputError(f"the arguments are not valid JSON: {error}") from error
    if not isinstance(parsed, Mapping):
        raise InputError("the arguments must be one JSON object")
    return parsed


def _checked(key: str, value: Any, schema: Json) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) != (schema["type"] == "boolean") or not isinstance(
        value, _TYPES[schema["type"]]
    ):
        raise InputError(f"`{key}` must be a JSON {schema['type']}, not {value!r:.80}")
    if "maximum" in schema and not schema["minimum"] <= value <= schema["maximum"]:
        raise InputError(f"`{key}` must be from {schema['minimum']} to {schema['maximum']}")
    if isinstance(value, list):
        if len(value) < schema.get("minItems", 0):
            raise InputError(f"`{key}` must not be empty")
        return [_checked(f"{key}[{i}]", item, schema["items"]) for i, item in enumerate(value)]
    return value
