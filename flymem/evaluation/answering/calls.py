"""Asking models many prompts at once: each distinct prompt once, and none that the record has answered."""

import json
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flymem.errors import FlymemError, LimitError
from flymem.evaluation.answering.sampling import digest
from flymem.files import json_line
from flymem.llm import LanguageModel

Progress = Callable[[str, int, int | None], None]

# A wrong address, key or model name fails every call, and each failure waits for the SDK's retries.
GIVE_UP_AFTER = 20


@dataclass(frozen=True)
class Failure:
    reason: str


class Record:
    """Replies, appended to a file as they arrive, by a hash of the model's identity and the whole prompt."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self.replies: dict[str, str] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)  # Replies quote memories.
        line = b"\n"
        with path.open("a+b") as file:
            file.seek(0)
            for line in file:
                self._read(line)
            if not line.endswith(b"\n"):
                file.write(b"\n")

    def _read(self, line: bytes) -> None:
        # A line torn by a crash costs one call, which is made again.
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case {"key": str(key), "reply": str(reply)}:
                    self.replies[key] = reply

    def add(self, key: str, model: str, reply: str) -> None:
        with self._lock, self._path.open("ab") as file:
            file.write(json_line({"key": key, "model": model, "reply": reply}))
            self.replies[key] = reply


class Caller:
    """One model in one role. `check` raises on a reply that is of no use, which is then not recorded.

    A model that plays both answering roles is given another `twin` number in each, so that it is asked
    twice instead of agreeing with its own recorded reply.
    """

    def __init__(
        self, model: LanguageModel, record: Record, twin: int = 0, check: Callable[[str], object] = str
    ) -> None:
        self.model = model
        self._record = record
        self._twin = twin
        self._check = check
        self._failures: dict[str, Failure] = {}
        self._has_replied = False
        self._errors = 0

    def unanswered(self, prompts: Sequence[str]) -> list[str]:
        distinct = dict.fromkeys(prompts)
        missing = [prompt for prompt in distinct if self._key(prompt) not in self._record.replies]
        self._has_replied |= len(missing) < len(distinct)
        return missing

    def ask(self, prompt: str) -> None:
        if self._errors >= GIVE_UP_AFTER and not self._has_replied:
            self._failures[prompt] = Failure(
                f"{self.model.name} was not asked, as all its first calls failed"
            )
            return
        try:
            reply = self.model(prompt)
            self._check(reply)
        except Exception as error:  # A user's own callable can raise anything.
            self._errors += not isinstance(error, LimitError)
            kind = "" if isinstance(error, FlymemError) else f"{self.model.name}: {type(error).__name__}: "
            self._failures[prompt] = Failure(f"{kind}{error}")
        else:
            self._has_replied = True
            self._record.add(self._key(prompt), self.model.name, reply)

    def result(self, prompt: str) -> str | Failure:
        return self._failures.get(prompt) or self._record.replies[self._key(prompt)]

    def _key(self, prompt: str) -> str:
        return digest(self.model.identity, self._twin, prompt)


def ask_all(
    callers: Sequence[Caller], prompts: Sequence[str], concurrency: int, stage: str, progress: Progress
) -> None:
    """Each endpoint gets `concurrency` threads. Local models share one, as each call uses every core."""
    local = ThreadPoolExecutor(1)
    pools = [local if caller.model.serial else ThreadPoolExecutor(concurrency) for caller in callers]
    missing = [set(caller.unanswered(prompts)) for caller in callers]
    try:
        futures = [
            pool.submit(caller.ask, prompt)
            for prompt in dict.fromkeys(prompts)
            for caller, pool, wanted in zip(callers, pools, missing, strict=True)
            if prompt in wanted
        ]
        for done, future in enumerate(as_completed(futures), start=1):
            future.result()
            progress(stage, done, len(futures))
    finally:
        # After Ctrl-C, queued calls are dropped, while those under way, already paid for, are recorded.
        for pool in pools:
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown()
