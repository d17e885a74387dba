"""Threads for `nogil` work.

numba's own `parallel=True` can abort under concurrent calls and kills forked children, so kernels are
serial and are threaded from here.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Thread
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def available_cores() -> int:
    """The cores that this process may run on, or its container's CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores)


@cache
def cpu_quota() -> int | None:
    """The tightest quota of this process's control group and those above it, in cores, rounded up."""
    quotas = []
    for folder, files in _cpu_groups():
        with suppress(OSError, ValueError):  # No such file, or a quota of "max".
            quota, period = map(int, " ".join((folder / file).read_text() for file in files).split())
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _cpu_groups() -> Iterator[tuple[Path, list[str]]]:
    """Each group's folder, with the files that give its quota and period under cgroup v2 or v1."""
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text(errors="surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            # A container may be told its path on the host, and yet see its own group at the top.
            for group in (own, *own.parents):
                if not controllers:
                    yield _CGROUPS / group, ["cpu.max"]
                elif "cpu" in controllers.split(","):
                    yield _CGROUPS / "cpu" / group, ["cpu.cfs_quota_us", "cpu.cfs_period_us"]


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool a process: a pool inherited through `fork` has no threads."""
    return ThreadPoolExecutor(available_cores(), thread_name_prefix="flymem")


def _start(work: Callable[[Item], Result], item: Item) -> Future[Result] | None:
    try:
        return _pool(os.getpid()).submit(work, item)
    except RuntimeError:  # The interpreter is exiting, and an `atexit` handler still has work for us.
        return None


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` on each item. The caller takes the first, and any that a busy pool has not begun."""
    futures = [None, *(_start(work, item) for item in items[1:])]
    return [
        work(item) if future is None or future.cancel() else future.result()
        for item, future in zip(items, futures, strict=False)
    ]


class _Workers:
    """`with workers:` marks a thread as busy, so that others leave it its share of the cores."""

    def __init__(self) -> None:
        self._busy: list[None] = []  # Appending and popping are atomic, and cheaper than a lock.

    def __enter__(self) -> None:
        self._busy.append(None)

    def __exit__(self, *_: object) -> None:
        self._busy.pop()

    def share_of(self, cores: int) -> int:
        return max(1, cores // max(len(self._busy), 1))


workers = _Workers()


def in_background(work: Callable[[], object]) -> Thread:
    """Start work that a later call would otherwise do. That call meets any failure again, and reports it."""

    def quietly() -> None:
        with suppress(Exception):
            work()

    # Not a daemon: one that is stopped inside ONNX Runtime or LLVM at exit aborts the process.
    thread = Thread(target=quietly, name="flymem-warm-up", daemon=False)
    with suppress(RuntimeError):  # The interpreter is exiting.
        thread.start()
    return thread


def split(count: int, parts: int) -> list[slice]:
    """At most `parts` even slices that cover `range(count)`."""
    parts = max(1, min(parts, count))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
