"""The replies so far, appended to a file as each one arrives."""

import json
import threading
from contextlib import suppress
from pathlib import Path

from flymem.files import json_line


class Record:
    """Replies by a hash of the model's identity and the whole prompt, so a change to either is a miss."""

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
