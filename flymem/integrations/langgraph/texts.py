"""From a LangGraph value to the text that is searched, and from a revised text back into the value."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from langgraph.store.base import get_text_at_path

PROSE_KEYS = ("text", "content", "memory", "data", "value")

Path = tuple[str | int, ...]


class _Part(NamedTuple):
    """A value, or something within it."""

    path: Path
    value: Any

    @property
    def key(self) -> str:
        return next((step for step in reversed(self.path) if isinstance(step, str)), "")

    @property
    def label(self) -> str:
        """Makes `food preference: pizza`, which embeds better than JSON's braces and quotes."""
        return "" if self.key in ("", *PROSE_KEYS) else f"{self.key.replace('_', ' ')}: "

    @property
    def nested(self) -> bool:
        return isinstance(self.value, Mapping | list | tuple)

    def children(self) -> list["_Part"]:
        if not self.nested:
            return []
        pairs = self.value.items() if isinstance(self.value, Mapping) else enumerate(self.value)
        return [_Part((*self.path, step), inner) for step, inner in pairs if inner is not None]

    def descendants(self) -> Iterator["_Part"]:
        for child in self.children():
            yield child
            yield from child.descendants()

    def leaves(self) -> list["_Part"]:
        return [part for part in self.descendants() if not part.nested]

    def lines_among(self, lines: set[str]) -> set[str]:
        """Those of `lines` that spell this part. Empty unless it is there in full."""
        bare = get_text_at_path(self.value, "$")[0] if self.nested else str(self.value)
        spellings = (bare, self.label + bare)
        return set().union(*(own for own in map(_lines, spellings) if own <= lines))

    def sources(self, lines: set[str]) -> Iterator["_Part"]:
        """The parts within this one that `lines` were made from."""
        for child in self.children():
            yield from [child] if child.lines_among(lines) else child.sources(lines)


def text_of(value: Mapping[str, Any], fields: Sequence[str]) -> str:
    def texts_at(field: str) -> list[str]:
        if field == "$":
            return [f"{leaf.label}{leaf.value}" for leaf in _Part((), value).leaves()]
        return get_text_at_path(dict(value), field)

    return "\n".join(text for field in fields for text in texts_at(field)).strip()


def is_made_from(text: str, value: Mapping[str, Any]) -> bool:
    """Whether some choice of fields gives every line of the text."""
    lines = _lines(text)
    return lines == set().union(*(part.lines_among(lines) for part in _Part((), value).descendants()))


def main_field(value: Mapping[str, Any], text: str) -> str | None:
    """The dotted path of the field that would take a revision of the text."""
    main = _main_part(value, text)
    return main and ".".join(map(str, main.path))


def with_revision(value: dict[str, Any], old_text: str, new_text: str) -> dict[str, Any]:
    """The value that says `new_text` where it said `old_text`.

    Fields that the new text repeats stay. The rest of it goes to the main field, or else to "text", in which
    case it stands for the fields that it does not repeat. A field that it states anew is out of date too.
    """
    main, new_lines = _main_part(value, old_text), _lines(new_text)
    new_labels = {"".join(line.partition(": ")[:2]) for line in new_lines}
    repeated: set[str] = set()
    outdated = []
    for part in _Part((), value).sources(_lines(old_text)):
        if main and part.path == main.path:
            continue
        if lines := part.lines_among(new_lines):
            repeated |= lines
        elif main is None or part.label in new_labels:
            outdated.append(part.path)
    rest = "\n".join(line for line in new_text.split("\n") if line.strip() not in repeated)
    revised = copy.deepcopy(value)
    if main:
        _holder(revised, main.path)[main.path[-1]] = rest.removeprefix(main.label)
    for path in reversed(outdated):  # Backwards, so that the positions in a list hold.
        del _holder(revised, path)[path[-1]]
    return revised | {"text": rest} if rest and not main else revised


def _main_part(value: Mapping[str, Any], text: str) -> _Part | None:
    """The only field that the text was made from, or else the only prose among them."""
    whole = _Part((), value)
    parts = list(whole.sources(_lines(text)) if text else whole.leaves())
    choices = [part for part in parts if part.key in PROSE_KEYS] or parts
    return choices[0] if len(choices) == 1 and isinstance(choices[0].value, str) else None


def _holder(value: Any, path: Path) -> Any:
    return reduce(getitem, path[:-1], value)


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.split("\n")} - {""}
