"""Markdown cut into passages that can be understood alone, without what is not prose."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from flymem.errors import LimitError
from flymem.importers.limits import MAX_TITLE_CHARS, check_length
from flymem.importers.reading import Reading
from flymem.importers.text import Line
from flymem.memory.limits import MAX_TEXT_CHARS

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_PARSED_AT_ONCE = 2**16
_LONGEST_LEAD_IN = 200
_BULLET = re.compile(r"\A\s*([-*+]|\d{1,3}[.)])(\s+|$)")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_DRAWN = {
    *("dataview", "dataviewjs", "tasks", "query", "base", "button", "chart", "tracker", "leaflet"),
    *("mermaid", "plantuml", "excalidraw", "compressed-json"),
}
_COMMENT_ENDS = {"%%": "%%", "<!--": "-->", "<%": "%>"}
_COMMENT_START = re.compile(r"(?<!\S)(%%|<!--|<%)")
_LONGEST_COMMENT = 1000  # blocks
# What Obsidian and Logseq add, which no CommonMark parser knows. Code is matched so that it is left alone.
_INLINE = re.compile(
    r"(?P<code>```(?s:.*?)```|`(?!\$?=\s)[^`\n]+`)|\[\[(?P<note>[^\[\]|]+)(?:\|(?P<alias>[^\[\]]*))?\]\]"
    r"|!\[[^\[\]]*\]\([^()\n]*\)|!\[\[[^\[\]]+\]\]|`\$?=\s[^`\n]+`|\n[ \t]*(?:id|collapsed):: [\w-]+"
    r"|%%(?s:.*?)%%|<!--(?:(?!<!--)(?s:.))*?-->|<%(?:(?!<%)(?s:.))*?%>"
)
_ONLY_MARKUP = re.compile(
    r"(?:\[[ xX]\]|\[\]\([^()]*\)|</?(?:div|br|hr|p|img|center|details|span|iframe)\b[^<>]*>|[\s>*_+\-\\])*+"
)


class _Block(NamedTuple):
    kind: str  # the parser's name for it
    line: int
    text: str
    detail: str  # a heading's tag, the language of code, or the header of a table's row


def passages(lines: Iterable[Line], name: str, reading: Reading) -> Iterator[tuple[int, str]]:
    """(line, text) for each paragraph, list item, table row and code block.

    Each starts with the note's name and its headings, since "peanuts" needs "Nora > Allergies". An item also
    gets the line that leads into its list, such as "Never give the dog:".
    """
    headings = {"": name}
    bare: tuple[int, str] | None = None  # the latest heading, while nothing under it carries it
    lead_in = ""
    for block in _prose(_blocks(lines, reading), reading):
        if block.kind == "heading_open":
            check_length(len(block.text), MAX_TITLE_CHARS, "a heading")
            if bare and block.detail <= max(headings):
                yield bare
            is_name = block.text.casefold() == name.casefold()
            headings = {tag: above for tag, above in headings.items() if tag < block.detail}
            headings[block.detail] = "" if is_name else block.text
            bare, lead_in = (block.line, " > ".join(filter(None, headings.values()))), ""
            continue
        path, text = " > ".join(filter(None, headings.values())), block.text
        if block.kind == "list_item_open":
            text = f"{lead_in} {text}".lstrip()
        else:
            lead_in = (
                text if len(text) <= _LONGEST_LEAD_IN and text.rstrip("*_").endswith((":", "：")) else ""
            )
        bare = None
        yield block.line, f"{path}: {text}" if path else text
    if bare:
        yield bare


def _prose(blocks: Iterable[_Block], reading: Reading) -> Iterator[_Block]:
    for block in _uncommented(blocks, reading):
        text = block.text
        if block.kind != "fence":
            text = _as_shown(text, reading)
        if block.kind == "tr_open":
            text = _row(text, _as_shown(block.detail, reading))
        if _ONLY_MARKUP.fullmatch(text) or (block.kind == "fence" and block.detail in _DRAWN):
            reading.skip("blocks that are not prose")
        else:
            yield block._replace(text=text)


def _uncommented(blocks: Iterable[_Block], reading: Reading) -> Iterator[_Block]:
    """Without the comments that run over several blocks. One that never ends was no comment."""
    held: list[_Block] = []
    before = end = ""
    for block in blocks:
        if held and end in block.text:
            reading.skip("images, embeds and comments")
            yield from [held[0]._replace(text=before)] if before else ()
            held, block = [], block._replace(text=block.text.partition(end)[2])
        if held:
            held.append(block)
            if len(held) > _LONGEST_COMMENT:
                yield from held
                held = []
        elif block.kind != "fence" and (start := _unended_comment(block.text)):
            held, before, end = [block], block.text[: start.start()], _COMMENT_ENDS[start[1]]
        else:
            yield block
    yield from held


def _unended_comment(text: str) -> re.Match[str] | None:
    if not _COMMENT_START.search(text):
        return None
    return _COMMENT_START.search(_INLINE.sub(lambda found: "." * len(found[0]), text))


def _as_shown(text: str, reading: Reading) -> str:
    def shown(found: re.Match[str]) -> str:
        if note := found["note"]:
            note = note.removesuffix("\\")  # In a table, the bar before an alias is escaped.
            return f"{found['alias']} ({note})" if found["alias"] not in (None, "", note) else note
        reading.skip("images, embeds and comments", not found["code"])
        return found["code"] or ""

    return _INLINE.sub(shown, text).strip()


def _row(row: str, header: str) -> str:
    names, cells = (_CELL_BORDER.split(line.strip().removeprefix("|")) for line in (header, row))
    pairs = (
        (name.strip(), cell.strip().replace("\\|", "|"))
        for name, cell in zip_longest(names, cells, fillvalue="")
    )
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell)


def _blocks(lines: Iterable[Line], reading: Reading) -> Iterator[_Block]:
    """Parses a long note in parts. A part's last block may go on, so it is parsed again with the next."""
    held: list[str] = []
    first, chars, enough = 0, 0, _PARSED_AT_ONCE
    for number, line in lines:
        if chars > enough:
            *whole, last = _parsed(held, first) or [_Block("", number, "", "")]
            yield from whole
            # A table's row needs the two lines that start the table.
            header = [last.detail, _rule_under(last.detail)] if last.kind == "tr_open" else []
            held, first = header + held[last.line - first :], last.line - len(header)
            chars = sum(map(len, held)) + len(held)
            if chars > MAX_TEXT_CHARS:
                reading.line = last.line
                raise LimitError(f"a paragraph is longer than {MAX_TEXT_CHARS:,} characters")
            enough = min(4 * chars, MAX_TEXT_CHARS) + _PARSED_AT_ONCE
        first = first or number
        held.append(line)
        chars += len(line) + 1
    yield from _parsed(held, first)


def _rule_under(header: str) -> str:
    return "|-" * len(_CELL_BORDER.split(header.strip().removeprefix("|").removesuffix("|"))) + "|"


def _parsed(lines: list[str], first: int) -> list[_Block]:
    """Blocks keep their own spelling, so that nothing is lost that the parser would not render."""
    blocks, header = [], ""
    tokens = _parser().parse("\n".join(lines))
    for at, token in enumerate(tokens):
        kind, depth = token.type, {"list_item_open": 1, "tr_open": 2}.get(token.type, 0)
        if not token.map or token.level != depth or kind in ("hr", "bullet_list_open", "ordered_list_open"):
            continue
        start, end = token.map
        text, detail = "\n".join(lines[start:end]), token.info.strip().lower()
        if kind == "table_open":
            header = lines[start]
            check_length(len(header), MAX_TITLE_CHARS, "a table's header")
            if end - start > 2:
                continue
            text = header
        elif kind == "tr_open":
            if tokens[at - 1].type == "thead_open":
                continue
            detail = header
        elif kind == "heading_open":
            text, detail = tokens[at + 1].content, token.tag
        elif kind == "list_item_open":
            text = _BULLET.sub("", text)
        blocks.append(_Block(kind, first + start, text.strip(), detail))
    return blocks


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without these rules, footnotes, HTML and indented lines are paragraphs like any other.
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table")
    return parser.disable(["reference", "html_block", "code", "inline", "text_join"])
