"""LangGraph's `BaseStore` over a `Memory`."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Self

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchOp,
    TTLConfig,
)

from flymem.errors import InputError
from flymem.files import StrPath
from flymem.integrations.langgraph.embeddings import IndexEmbedder
from flymem.integrations.langgraph.items import as_item, as_memory, minutes_to_live, namespace_name, value_of
from flymem.integrations.langgraph.search import Search, list_namespaces
from flymem.memory import Memory, Record


class FlymemStore(BaseStore):
    """Semantic search is on without configuration. `index` may still give `fields`, and an `embed`.

    `location` and `options` are those of `Memory`. An open `Memory` is shared, and stays open.
    """

    supports_ttl = True

    def __init__(
        self,
        location: StrPath | Memory,
        *,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
        **options: Any,
    ) -> None:
        index = index or {}
        if "embed" in index:
            options["embedder"] = IndexEmbedder(index["embed"])
        if not isinstance(location, Memory):
            self.memory = Memory(location, **options)
        elif options:
            raise InputError(f"an open Memory has its own settings, so {', '.join(options)} cannot be set")
        else:
            self.memory = location.scope(location.namespace)
        self.ttl_config = ttl
        self._fields = index.get("fields") or ["$"]

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, reads see the store as it was before the batch's writes."""
        ops = list(ops)
        for op in ops:
            _check_labels(op)
        results = [self._read(op) for op in ops]
        self._write({(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}.values())
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def close(self) -> None:
        self.memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            records = Search(self.memory, op, self._fields).page()
            self._refresh(records if op.refresh_ttl else [])
            return [as_item(record, self.memory) for record in records]
        if isinstance(op, ListNamespacesOp):
            return list_namespaces(self.memory, op)
        if not isinstance(op, PutOp):
            raise InputError(f"{type(op).__name__} is not a store operation")
        return None

    def _get(self, op: GetOp) -> Item | None:
        record = self.memory.scope(namespace_name(op.namespace)).get(op.key) if op.namespace else None
        if record is None:
            return None
        self._refresh([record] if op.refresh_ttl else [])
        return Item(
            namespace=op.namespace,
            key=op.key,
            value=value_of(record, self.memory),
            created_at=record.created_at,
            updated_at=record.updated_at,
        )

    def _refresh(self, records: list[Record]) -> None:
        ids = defaultdict(list)
        for record in records:
            if minutes := minutes_to_live(record):
                ids[record.namespace, minutes].append(record.id)
        for (name, minutes), due in ids.items():
            self.memory.scope(name).set_expiry(due, timedelta(minutes=minutes))

    def _write(self, ops: Iterable[PutOp]) -> None:
        puts, deletes = [], defaultdict(list)
        for op in ops:
            if op.value is not None:
                puts.append(as_memory(op, self._fields))
            elif op.namespace:
                deletes[namespace_name(op.namespace)].append(op.key)
        if puts:
            self.memory.ingest(puts, existing="revise", namespaces={put["namespace"] for put in puts})
        for name, keys in deletes.items():
            self.memory.scope(name).forget(keys)


def _check_labels(op: Op) -> None:
    """`BaseStore` checks in `put` and `get`, but a batch can be called directly."""
    labels = getattr(op, "namespace", None) or getattr(op, "namespace_prefix", ())
    if isinstance(op, ListNamespacesOp):
        labels = tuple(label for condition in op.match_conditions or () for label in condition.path)
    if not all(isinstance(label, str) and label and {".", "\0"}.isdisjoint(label) for label in labels):
        raise InvalidNamespaceError(f"labels must be strings, not empty, with no period or NUL: {labels}")
