"""Threads for `nogil` work.

numba's own `parallel=True` can abort under concurrent calls and kills forked children, so kernels are
serial and are threaded from here.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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


def split(count: int, parts: int) -> list[slice]:
    """At most `parts` even slices that cover `range(count)`."""
    parts = max(1, min(parts, count))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
