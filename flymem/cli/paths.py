"""Arguments that name files. Only these are expanded, so that a memory's text is stored as it was typed."""

import glob
import os
import sys
from typing import Any

from flymem.files import StrPath, checked_path

FILE_PARAMETERS = {
    "store",
    "files",
    "questions",
    "out",
    "dataset",
    "data",
    "contexts",
    "causal",
    "prompt",
    "judge_prompt",
}


def expand_file_arguments(group: Any) -> None:
    """In every command, have the `FILE_PARAMETERS` expanded and checked as they are parsed."""
    for command in group.commands.values():
        for parameter in command.params:
            if parameter.name in FILE_PARAMETERS:
                parameter.callback = _expand


def _expand(_context: object, _parameter: object, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [type(path)(match) for path in value for match in _matches(_expanded(path))]
    return value and type(value)(_expanded(value))


def _expanded(path: StrPath) -> str:
    name = os.fspath(path)
    if "://" in name:
        return name
    # Programs that start flymem there, such as MCP clients, leave %APPDATA% to it.
    return checked_path(os.path.expandvars(name) if sys.platform == "win32" else name)


def _matches(name: str) -> list[str]:
    """The files that a pattern such as *.csv stands for, which the shells of Windows do not look up."""
    found = [] if os.path.lexists(name) else glob.glob(name, recursive=True)  # noqa: PTH207
    return sorted(found) or [name]
