"""Times calls to a store on PostgreSQL from another process, which may run another checkout of flymem."""

import os
import pickle
import subprocess
import sys
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path

from benchmarks.store import K, Setting, item, read, seconds
from flymem import Memory

# For each row of the table, the method of `Calls` that measures it and in how many rounds.
CALLS = {
    "Bulk add, ms": ("bulk_add", 1),
    "A new worker's first recall, ms": ("first_recall", 3),
    "Recall, ms": ("recall", 15),
    "One add, ms": ("add", 10),
}


class Calls:
    """Each method returns the seconds that one call takes."""

    def __init__(self, url: str, setting: Setting) -> None:
        self.url, self.setting, self.numbers = url, setting, count(setting.size)
        self.memory = Memory(url, embedder=setting.embedder)
        self.memory.scope("empty").warm_up(wait=True)

    def bulk_add(self) -> float:
        return seconds(self.memory.remember_many, list(self.setting.items(self.setting.size)))

    def first_recall(self) -> float:
        self.memory.close()
        self.memory = Memory(self.url, embedder=self.setting.embedder)
        return seconds(self.memory.recall, self.setting.queries[0])

    def recall(self) -> float:
        queries = self.setting.queries
        return seconds(lambda: [read(self.memory.recall(query, K)) for query in queries]) / len(queries)

    def add(self) -> float:
        items = [item(next(self.numbers), text) for text in self.setting.extra[:20]]
        return seconds(lambda: [self.memory.remember(**one) for one in items]) / len(items)


class Caller(AbstractContextManager["Caller"]):
    """`Calls` in another process, which imports flymem from `checkout`, or else from this one."""

    def __init__(self, url: str, setting: Setting, checkout: Path | None) -> None:
        environment = os.environ | {"PYTHONPATH": str(checkout or Path(__file__).parents[1])}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, "-P", __file__], env=environment, **pipes)
        self._ask((url, setting))

    def seconds(self, call: str) -> float:
        return float(self._ask(call))

    def __exit__(self, *_: object) -> None:
        self._process.communicate(pickle.dumps(None))

    def _ask(self, request: object) -> bytes:
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return self._process.stdout.readline()


def main() -> None:
    calls = Calls(*pickle.load(sys.stdin.buffer))
    print("ready", flush=True)
    while call := pickle.load(sys.stdin.buffer):
        print(getattr(calls, call)(), flush=True)
    calls.memory.close()


if __name__ == "__main__":
    main()
