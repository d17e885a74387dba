"""Imports of each chat format: peak memory, and the share of time outside embedding.

python -m benchmarks.importing --data FILE [--count 100000] [--formats NAME ...]

Each message is one sentence, which leaves other work its largest share. Each format is imported at a tenth of
the count too, so that flat memory shows as two like peaks.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.corpus import sentences
from benchmarks.timing import print_table
from flymem import Memory, import_files, load_embedder
from flymem.embedders import TUNED_INT8_MODEL, Embedder

MESSAGES_A_CONVERSATION = 50


class Message(NamedTuple):
    number: int
    conversation: int
    role: str
    name: str
    at: datetime
    text: str


class TimedEmbedder(Embedder):
    def __init__(self) -> None:
        self._model = load_embedder(TUNED_INT8_MODEL)
        self.name, self.seconds = self._model.name, 0.0

    def _embed(self, texts: list[str], query: bool) -> Any:
        start = time.perf_counter()
        vectors = self._model(texts)
        self.seconds += time.perf_counter() - start
        return vectors


def messages_of(texts: list[str]) -> list[Message]:
    start, step = datetime(2020, 1, 13, tzinfo=UTC), timedelta(days=1) / MESSAGES_A_CONVERSATION
    speakers = (("user", "Nora"), ("assistant", "Felix"))
    return [
        Message(n, n // MESSAGES_A_CONVERSATION, *speakers[n % 2], start + n * step, text)
        for n, text in enumerate(texts)
    ]


def conversations(messages: list[Message]) -> Iterator[tuple[str, list[Message]]]:
    return ((f"c{number}", list(group)) for number, group in groupby(messages, lambda m: m.conversation))


def save(path: Path, lines: Iterable[Any], indent: int | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line, indent=indent) + "\n" for line in lines))


def write_chatgpt(folder: Path, messages: list[Message]) -> None:
    def node(m: Message) -> dict[str, Any]:
        content = {"content_type": "text", "parts": [m.text]}
        message = {"author": {"role": m.role}, "create_time": m.at.timestamp(), "content": content}
        return {"parent": f"m{m.number - 1}", "message": message}

    export = [
        {"id": id, "title": "A conversation", "mapping": {f"m{m.number}": node(m) for m in group}}
        for id, group in conversations(messages)
    ]
    save(folder / "conversations.json", [export])


def write_claude(folder: Path, messages: list[Message]) -> None:
    def message(m: Message) -> dict[str, Any]:
        said = {"text": m.text, "content": [{"type": "text", "text": m.text}]}
        return {"uuid": f"m{m.number}", "sender": m.role, "created_at": m.at.isoformat()} | said

    export = [
        {"uuid": id, "name": "A conversation", "chat_messages": list(map(message, group))}
        for id, group in conversations(messages)
    ]
    save(folder / "conversations.json", [export])


def write_claude_code(folder: Path, messages: list[Message]) -> None:
    def line(id: str, m: Message) -> dict[str, Any]:
        place = {"parentUuid": f"m{m.number - 1}", "uuid": f"m{m.number}", "sessionId": id, "cwd": "/app"}
        message = {"role": m.role, "content": [{"type": "text", "text": m.text}]}
        return place | {"type": m.role, "timestamp": m.at.isoformat(), "message": message}

    for id, group in conversations(messages):
        save(folder / "-app" / f"{id}.jsonl", (line(id, m) for m in group))


def write_codex(folder: Path, messages: list[Message]) -> None:
    def lines(m: Message) -> Iterator[dict[str, Any]]:
        item = {"type": "message", "role": m.role, "content": [{"type": "input_text", "text": m.text}]}
        for kind, payload in (("response_item", item), ("event_msg", {"type": "x", "message": m.text})):
            yield {"timestamp": m.at.isoformat(), "type": kind, "payload": payload}

    for id, group in conversations(messages):
        header = {"type": "session_meta", "payload": {"id": id, "cwd": "/app"}}
        save(folder / f"rollout-{id}.jsonl", [header, *(line for m in group for line in lines(m))])


def write_whatsapp(folder: Path, messages: list[Message]) -> None:
    lines = (f"{m.at:%d/%m/%Y, %H:%M} - {m.name}: {m.text}\n" for m in messages)
    (folder / "WhatsApp Chat with Nora.txt").write_text("".join(lines), "utf-8")


def write_telegram(folder: Path, messages: list[Message]) -> None:
    def message(m: Message) -> dict[str, Any]:
        when = {"date": f"{m.at:%Y-%m-%dT%H:%M:%S}", "date_unixtime": f"{m.at.timestamp():.0f}"}
        said = {"text": m.text, "text_entities": [{"type": "plain", "text": m.text}]}
        return {"id": m.number, "type": "message", **when, "from": m.name, "from_id": "user1", **said}

    chat = {"name": "Nora", "type": "personal_chat", "id": 1, "messages": list(map(message, messages))}
    save(folder / "result.json", [chat], indent=1)


def write_slack(folder: Path, messages: list[Message]) -> None:
    save(folder / "users.json", [[{"id": name.upper(), "real_name": name} for name in ("Nora", "Felix")]])
    for _, group in conversations(messages):
        day = [
            {"type": "message", "user": m.name.upper(), "ts": f"{m.at.timestamp():.6f}", "text": m.text}
            for m in group
        ]
        save(folder / "general" / f"{group[0].at:%Y-%m-%d}.json", [day], indent=4)


WRITERS: dict[str, Callable[[Path, list[Message]], None]] = {
    "chatgpt": write_chatgpt,
    "claude": write_claude,
    "claude-code": write_claude_code,
    "codex": write_codex,
    "whatsapp": write_whatsapp,
    "telegram": write_telegram,
    "slack": write_slack,
}


def timed_import(store: Path, export: Path, count: int) -> tuple[float, float, float]:
    """Seconds, their share outside embedding, and peak MB."""
    embedder = TimedEmbedder()
    with Memory(embedder=embedder) as warm:
        warm.remember("Loading the model and kernels is not the import's work.")
    embedder.seconds, start = 0.0, time.perf_counter()
    with Memory(store, embedder=embedder) as memory:
        added = import_files(memory, export).added
    seconds = time.perf_counter() - start
    if added != count:
        raise SystemExit(f"{added:,} of {count:,} messages were imported")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return seconds, 1 - embedder.seconds / seconds, peak


def measure(name: str, messages: list[Message]) -> tuple[float, float, float]:
    """In a new process, so that its peak is its own."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process,
    ):
        (export := Path(folder) / "export").mkdir()
        WRITERS[name](export, messages)
        return process.submit(timed_import, Path(folder) / "agent.db", export, len(messages)).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a LongMemEval file, or the folder of data sets")
    parser.add_argument("--count", type=int, default=100_000, help="messages in each export")
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    options = parser.parse_args()
    messages, tenth = messages_of(sentences(options.data, options.count)), options.count // 10

    def rows() -> Iterator[list[str]]:
        for name in options.formats:
            *_, small_peak = measure(name, messages[:tenth])
            seconds, outside, peak = measure(name, messages)
            yield [name, f"{seconds:.1f}", f"{outside:.1%}", f"{small_peak:.0f}", f"{peak:.0f}"]

    peaks = [f"peak MB at {count:,}" for count in (tenth, options.count)]
    print_table(["format", "seconds", "outside embedding", *peaks], rows())


if __name__ == "__main__":
    main()
