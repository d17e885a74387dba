"""For each reader: every word of a message is stored in its order, or the message is counted as left out.

A writer takes messages, each a list of pieces of text and whether to write it as something that is left out.
"""

import csv
import io
import json
import re
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flymem import Memory, import_files
from tests.fuzzing import quick
from tests.integrations.conftest import word_counts

# What goes between two words: marks that mean something in one format or another.
GAPS = [
    " ",
    "\n",
    "\n\n",
    ": ",
    " - ",
    ", ",
    ";",
    "\t",
    '"',
    "\\",
    " *",
    " <",
    "> ",
    "&",
    "|",
    "\n# ",
    "\n- ",
]
GAPS += [
    "\n1. ",
    "\n```\n",
    " [[",
    "]] ",
    "\n> ",
    "\n---\n",
    "\u200e",
    "\u2028",
    " 北😀 ",
    " (",
    ") ",
    " 9:05 ",
]
MESSAGES = st.lists(st.tuples(st.lists(st.sampled_from(GAPS), max_size=5), st.booleans()), max_size=6)
WORD = re.compile(r"w\d+x")


def lines(records):
    return "\n".join(map(json.dumps, records))


def parts(pieces, kind="text"):
    return [{"type": kind, "text": piece} for piece in pieces]


def chatgpt(messages):
    def node(n, pieces, out):
        author = {"role": "tool" if out else "user"}
        return {"parent": str(n - 1), "message": {"author": author, "content": {"parts": pieces}}}

    return "a.json", [{"id": "c", "mapping": {str(n): node(n, *m) for n, m in enumerate(messages)}}]


def claude(messages):
    listed = [{"sender": "human", "content": parts(p, "thinking" if out else "text")} for p, out in messages]
    return "a.json", [{"uuid": "c", "chat_messages": listed}]


def claude_memories(messages):
    return "a.json", {"project_memories": {str(n): markdown([m])[1] for n, m in enumerate(messages)}}


def openai(messages):
    return "a.json", {
        "messages": [{"role": "tool" if out else "user", "content": parts(p)} for p, out in messages]
    }


def claude_code(messages):
    return "a.jsonl", lines(
        {"parentUuid": None, "type": "user", "uuid": n, "isMeta": out, "message": {"content": parts(pieces)}}
        for n, (pieces, out) in enumerate(messages)
    )


def codex(messages):
    items = [
        {"type": "message", "role": "developer" if out else "user", "content": parts(p)}
        for p, out in messages
    ]
    return "a.jsonl", lines({"type": "response_item", "payload": item} for item in items)


def android(messages):
    said = (f"Nora left {WORD.findall(''.join(p))}" if out else f"Nora: {''.join(p)}" for p, out in messages)
    return "WhatsApp.txt", "".join(f"14/03/2025, 09:00 - {text}\n" for text in said)


def ios(messages):
    said = (f"\u200e{WORD.findall(''.join(pieces))}" if out else "".join(pieces) for pieces, out in messages)
    return "_chat.txt", "".join(f"[3/14/25, 9:00:00 AM] Nora: {text}\r\n" for text in said)


def telegram(messages):
    def message(n, pieces, out):
        text = [{"type": "bold", "text": piece} if at % 2 else piece for at, piece in enumerate(pieces)]
        return {"id": n, "type": "service" if out else "message", "text": text}

    return "a.json", {
        "type": "personal_chat",
        "id": 1,
        "messages": [message(n, *m) for n, m in enumerate(messages)],
    }


def slack(messages):
    def message(n, pieces, out):
        text = "".join(pieces).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return {
            "type": "message",
            "ts": f"{1e9 + n}",
            "text": text,
            "subtype": "channel_join" if out else None,
        }

    return "a.json", [message(n, *m) for n, m in enumerate(messages)]


def mem0(messages):
    return "a.json", [
        {"id": n, "memory": "".join(pieces), "expiration_date": "2001-01-01" if out else None}
        for n, (pieces, out) in enumerate(messages)
    ]


def mcp_memory(messages):
    said = [parts(pieces, "tool") if out else "".join(pieces) for pieces, out in messages]
    return "a.json", {"type": "entity", "name": "Nora", "entityType": "person", "observations": said}


def chroma(messages):
    documents = [None if out else "".join(pieces) for pieces, out in messages]
    return "a.json", {"ids": list(range(len(messages))), "documents": documents}


def rows(messages):
    return "a.jsonl", lines({"body": "".join(p), "role": "system" if out else None} for p, out in messages)


def table(messages):
    written = io.StringIO()
    csv.writer(written).writerows([("text", "role"), *(("".join(p), "system" * out) for p, out in messages)])
    return "a.csv", written.getvalue()


def markdown(messages):
    said = ("".join(pieces) for pieces, out in messages if not out)
    drawn = [f"~~~mermaid\n{''.join(pieces)}\n~~~" for pieces, out in messages if out]
    return "a.md", "\n\n".join([*drawn, *said])


def text(messages):
    return "a.txt", "\n\n".join("".join(pieces) for pieces, out in messages if not out)


WRITERS = [chatgpt, claude, claude_memories, openai, claude_code, codex, android, ios, telegram, slack]
WRITERS += [mem0, mcp_memory, chroma, rows, table, markdown, text]


@pytest.fixture(scope="module")
def scopes():
    with Memory(embedder=word_counts) as memory:
        yield (memory.scope(str(number)) for number in count())


@pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
@quick
@given(drawn=MESSAGES)
def test_every_word_is_stored_or_counted(scopes, write, writer, drawn):
    words = (f"w{number}x" for number in count())
    messages = [
        ([next(words), *(gap + next(words) for gap in gaps)], out) for gaps, out in [([], False), *drawn]
    ]
    memory = next(scopes)
    report = import_files(memory, write(*writer(messages)))

    stored = WORD.findall(" ".join(record.text for record in memory.list()))
    wanted = WORD.findall(" ".join("".join(pieces) for pieces, out in messages if not out))
    if writer in (markdown, claude_memories):  # Headings are repeated, and an alias goes before its note.
        assert set(stored) == set(wanted)
    else:
        assert stored == wanted
    left_out = 0 if writer is text else sum(out for _, out in messages)
    assert sum(report.skipped.values()) == left_out
