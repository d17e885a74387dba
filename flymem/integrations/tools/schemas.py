"""The tools in the form that each maker's API takes."""

from copy import deepcopy
from typing import Literal

from flymem.integrations.tools.definitions import TOOLS, Json, Tool


def openai_tools(api: Literal["chat", "responses"] = "chat", *, strict: bool = True) -> list[Json]:
    """The `tools` argument of OpenAI's Chat Completions API, or of its Responses API."""
    functions = [function | {"strict": strict} for function in _described("parameters", strict)]
    if api == "responses":
        return [{"type": "function", **function} for function in functions]
    return [{"type": "function", "function": function} for function in functions]


def anthropic_tools() -> list[Json]:
    """The `tools` argument of Anthropic's Messages API."""
    return _described("input_schema")


def gemini_tools() -> list[Json]:
    """The `tools` argument of the Gemini API."""
    return [{"function_declarations": _described("parameters")}]


def input_schema(tool: Tool, strict: bool = False) -> Json:
    """A tool's arguments in the part of JSON Schema that every API reads.

    Neither Gemini nor OpenAI's strict mode takes an object with free keys, so that is asked for as text.
    `strict` adds what that mode demands and Gemini refuses: no other keys, and null for what is left out.
    """
    schema = deepcopy(tool.parameters)
    for name, own in schema["properties"].items():
        if own["type"] == "object":
            own["type"] = "string"
        if strict and name not in schema["required"]:
            description = own.pop("description")
            schema["properties"][name] = {"anyOf": [own, {"type": "null"}], "description": description}
    if strict:
        schema |= {"required": list(schema["properties"]), "additionalProperties": False}
    return schema


def _described(schema_key: str, strict: bool = False) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, schema_key: input_schema(tool, strict)}
        for tool in TOOLS.values()
    ]
