"""Destroying text: delete in one transaction, then erase what the database still has of it."""

from flymem.errors import InputError
from flymem.index.conditions import Condition, rows_matching
from flymem.memory import rules
from flymem.memory.engine import Engine
from flymem.memory.times import clock
from flymem.store import SCAN_ROWS


def forget(engine: Engine, namespace: str, ids: list[str] | None, condition: Condition | None) -> int:
    if ids is not None:
        count = _forget_ids(engine, namespace, ids, condition)
    elif condition is not None:
        count = _forget_matching(engine, namespace, condition)
    else:
        raise InputError("forget needs ids or a filter that is not empty; `clear()` empties the namespace")
    engine.erase()
    return count


def clear(engine: Engine, namespace: str) -> int:
    with engine.write(namespace) as transaction:
        writer = transaction.writer(namespace)
        count = writer.count(clock())
        writer.clear()
    engine.erase()
    return count


def _forget_ids(engine: Engine, namespace: str, ids: list[str], condition: Condition | None) -> int:
    count = 0
    with engine.write(namespace) as transaction:
        writer = transaction.writer(namespace)
        for start in range(0, len(ids), SCAN_ROWS):
            part = ids[start : start + SCAN_ROWS]
            rows = writer.by_ids(part)
            absent = [] if condition else [id for id in part if id not in rows]
            count += rules.forget(writer, rows_matching(rows.values(), condition), absent)
    return count


def _forget_matching(engine: Engine, namespace: str, condition: Condition) -> int:
    keys, count = engine.select(namespace, condition).tolist(), 0
    with engine.write(namespace) as transaction:
        writer = transaction.writer(namespace)
        for rows in writer.in_batches(keys):
            # Matched again under the lock, because a row can have been revised since it was selected.
            count += rules.forget(writer, rows_matching(rows, condition))
    return count
