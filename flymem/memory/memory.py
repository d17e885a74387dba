"""The public face: each method checks its arguments and hands over to the module that does the work."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from enum import Enum
from functools import partial
from typing import Any, Self, TypeVar, Unpack

from flymem.arrays import as_texts, positive_int
from flymem.codes import parse_code
from flymem.embedders import Embedder, EmbedFunction, Reranker, load_embedder, load_reranker
from flymem.errors import InputError, StoreError
from flymem.memory import forget, read, reindex, rules, write
from flymem.memory.context import Context, TokenCounter, context, estimate_tokens
from flymem.memory.drafts import REVISABLE, column_values, confined, draft_of, drafts_of
from flymem.memory.engine import Engine
from flymem.memory.filters import parse_filters
from flymem.memory.limits import MAX_NAME_CHARS, MAX_QUERY_CHARS
from flymem.memory.novelty import NEAREST, Novelty, novelty_of, repeated
from flymem.memory.options import Fields, Filters, Item, Progress, RecallOptions, Time
from flymem.memory.recall import Recall
from flymem.memory.records import Hit, Ingested, Links, Record, Session, Stats
from flymem.memory.times import as_expiry, as_instant, clock
from flymem.memory.validation import (
    checked_choice,
    checked_count,
    checked_flag,
    checked_name,
    checked_names,
    checked_text,
)
from flymem.memory.warm_up import warm_up
from flymem.memory.why import Why, why
from flymem.store import InRam, Location, Reader, as_path, open_store
from flymem.threads import in_background

T = TypeVar("T")
Model = str | os.PathLike[str] | EmbedFunction
# The class has a method named `list`, which hides the builtin from its annotations.
Records = list[Record]
Hits = list[Hit]
Sessions = list[Session]
Names = list[str]
HitLists = list[Hits]


class _Unnamed(Enum):
    """No namespace was given. `None` is an error, so that a missing user's id cannot open the whole store."""

    DEFAULT = "default"


class Memory:
    """One namespace of a store. Safe across threads; the store is safe across processes.

    Without a `location` the store is in RAM. `embedder` and `code` default to the store's own.
    `cache_bytes` bounds the RAM of loaded namespaces, of which the least recently used are dropped.
    """

    def __init__(
        self,
        location: Location = InRam.IN_RAM,
        *,
        namespace: str | _Unnamed = _Unnamed.DEFAULT,
        embedder: Model | None = None,
        code: str | None = None,
        reranker: str | Reranker | None = None,
        create: bool = True,
        cache_bytes: int = 2**30,
    ) -> None:
        self._confined = namespace is not _Unnamed.DEFAULT
        self._namespace = checked_name(namespace, "namespace") if self._confined else "default"
        choices = *_choices(embedder, code), None if reranker is None else load_reranker(reranker)
        budget = checked_count(cache_bytes, "cache_bytes")
        self._shared = Engine(open_store(location, create=create), *choices, budget)
        self._is_scope = self._closed = False

    @property
    def namespace(self) -> str:
        return self._namespace

    def scope(self, namespace: str) -> Self:
        """The same store under another namespace, given in full. Closing it leaves this one open."""
        scope = copy.copy(self)
        scope._namespace = checked_name(namespace, "namespace")
        scope._is_scope = scope._confined = True
        return scope

    def remember(
        self, text: str, *, id: str | None = None, skip_duplicates: bool = False, **fields: Unpack[Fields]
    ) -> Record:
        """Durable once it returns. An `id` given again is a revision, or nothing if nothing differs.

        With `skip_duplicates` and no `id`, a mere repeat is not stored, and what it repeats is returned.
        """
        draft = draft_of({"text": text, "id": id, **fields}, self._namespace)
        if checked_flag(skip_duplicates, "skip_duplicates") and id is None and text.strip():
            hits = self.recall(text[:MAX_QUERY_CHARS], NEAREST, speaker=draft.row.speaker)
            if original := repeated(Record(self._namespace, draft.row), fields, hits):
                return original
        return write.remember(self._engine, self._namespace, [draft], None)[0]

    def remember_many(
        self, items: Iterable[Item], *, session: str | None = None, progress: Progress | None = None
    ) -> Records:
        """Strings, mappings of `remember`'s arguments, or chat messages. All are stored, or none.

        `session` is for those that name none.
        """
        drafts = drafts_of(items, self._namespace, session=session)
        return write.remember(self._engine, self._namespace, drafts, progress)

    def ingest(
        self,
        items: Iterable[Item],
        *,
        existing: rules.Existing = "keep",
        namespaces: Iterable[str] | None = None,
        progress: Progress | None = None,
    ) -> Ingested:
        """`remember_many` for a stream of any size, in flat memory, and the inverse of `dump`.

        Ids that exist are left alone, unless `existing="revise"`. A function as `existing` is shown each such
        memory under the write lock, and can call everything off by raising.

        An item goes to the namespace that it names, if `namespaces` lists that or the store was opened with
        none. Otherwise it stays in this one.
        """
        if not callable(existing):
            checked_choice(existing, "existing", ("keep", "revise"))
        if namespaces is None and not self._confined:
            drafts = drafts_of(items, self._namespace, dumped=True)
        else:
            named = None if namespaces is None else set(checked_names(namespaces, "a namespace"))
            drafts = confined(drafts_of(items, "", dumped=True), self._namespace, named)
        return write.ingest(self._engine, drafts, existing, progress)

    def recall(self, query: str, k: int = 10, **options: Unpack[RecallOptions]) -> Hits:
        """The `k` best memories among those that pass the filters, best first."""
        return Recall(self._engine, self._namespace, k, options).hits([query])[0]

    def recall_many(self, queries: Iterable[str], k: int = 10, **options: Unpack[RecallOptions]) -> HitLists:
        return Recall(self._engine, self._namespace, k, options).hits(as_texts(queries))

    def context(
        self,
        query: str | None = None,
        k: int = 10,
        *,
        max_tokens: int | None = 2000,
        count_tokens: TokenCounter = estimate_tokens,
        **options: Unpack[RecallOptions],
    ) -> Context:
        """Text for a prompt, within `max_tokens`: the pinned memories, and the best of `k` hits.

        Without a query, the `k` latest memories take the place of the hits.
        """
        budget = None if max_tokens is None else positive_int(max_tokens, "max_tokens")
        engine = self._engine
        return context(engine, Recall(engine, self._namespace, k, options), query, budget, count_tokens)

    def why(self, query: str, id: str, k: int = 10, **options: Unpack[RecallOptions]) -> Why:
        """Where this recall puts a memory and what made up its score, or what shut it out."""
        row = rules.required_row(self._reader, checked_name(id, "id"))
        return why(Recall(self._engine, self._namespace, k, options), query, self._namespace, row)

    def novelty(self, text: str, k: int = 3, **options: Unpack[RecallOptions]) -> Novelty:
        """How new `text` is against the memories that pass the filters, and the `k` nearest of them."""
        hits = self.recall(text, max(positive_int(k, "k"), NEAREST), **options)
        return novelty_of(text, hits, self._shared.coder.current().embedder, k) if hits else Novelty(1.0, [])

    async def aremember(
        self, text: str, *, id: str | None = None, skip_duplicates: bool = False, **fields: Unpack[Fields]
    ) -> Record:
        return await _in_a_thread(self.remember, text, id=id, skip_duplicates=skip_duplicates, **fields)

    async def arecall(self, query: str, k: int = 10, **options: Unpack[RecallOptions]) -> Hits:
        return await _in_a_thread(self.recall, query, k, **options)

    async def acontext(self, query: str | None = None, k: int = 10, **options: Any) -> Context:
        return await _in_a_thread(self.context, query, k, **options)

    def get(self, id: str) -> Record | None:
        return next(iter(self.get_many([id])), None)

    def get_many(self, ids: Iterable[str]) -> Records:
        """Those that exist, in the order asked."""
        names = checked_names(ids, "id")
        rows = rules.live_rows(self._reader, names)
        return [Record(self._namespace, rows[id]) for id in names if id in rows]

    def history(self, id: str) -> Records:
        """Every version, oldest first and the current one last. Empty if there is no such memory."""
        reader = self._reader
        rows = rules.live_rows(reader, [checked_name(id, "id")])
        return [Record(self._namespace, row) for found in reader.versions([*rows.values()]) for row in found]

    def links(self, id: str) -> Links:
        """A memory's sources, the memories that cite it, and those that it replaces."""
        reader = self._reader
        return read.links(reader, rules.required_row(reader, checked_name(id, "id")))

    def list(
        self,
        limit: int | None = None,
        offset: int = 0,
        *,
        newest_first: bool = False,
        by_time: bool = False,
        pinned: bool = False,
        **filters: Unpack[Filters],
    ) -> Records:
        """Memories in the order remembered, indexed or not, or with `by_time` in the order of their `at`.

        With `pinned`, only those that lead a context.
        """
        limit, offset = _paging(limit, offset)
        backwards, by_time = checked_flag(newest_first, "newest_first"), checked_flag(by_time, "by_time")
        if checked_flag(pinned, "pinned"):
            rows = read.pinned(self._reader, parse_filters(filters), clock())
            if by_time:
                rows.sort(key=lambda row: Record(self._namespace, row).chronology())
            rows = rows[:: -1 if backwards else 1][offset:][:limit]
        elif by_time:
            condition = parse_filters(filters)
            rows = read.page_by_time(self._engine, self._namespace, condition, limit, offset, backwards)
        else:
            rows = read.page(self._engine, self._namespace, filters, limit, offset, backwards)
        return [Record(self._namespace, row) for row in rows]

    def count(self, **filters: Unpack[Filters]) -> int:
        """How many memories pass the filters. It loads the namespace, and is then quicker than `len`."""
        return read.count(self._engine, self._namespace, parse_filters(filters))

    def sessions(self, limit: int | None = None, offset: int = 0) -> Sessions:
        """Each session's name, first and last time, and count of memories. The last to end comes first."""
        return read.sessions(self._engine, self._namespace, *_paging(limit, offset))

    def revise(
        self, id: str, text: str | None = None, *, if_version: int | None = None, **fields: Unpack[Fields]
    ) -> Record:
        """Change what is given and keep the rest. The old version stays in history.

        With `if_version`, raises `ConflictError` unless the memory is still at that version.
        """
        changes = column_values(fields if text is None else {"text": text, **fields}, REVISABLE, {})
        return write.revise(self._engine, self._namespace, checked_name(id, "id"), changes, if_version)

    def set_expiry(self, ids: str | Iterable[str], expires: Time | timedelta | None) -> int:
        """Without a revision. Returns how many of the memories exist."""
        names, instant = checked_names(ids, "id"), as_expiry(expires)
        with self._engine.write(self._namespace) as transaction:
            writer = transaction.writer(self._namespace)
            rows = rules.live_rows(writer, names).values()
            writer.annotate([row._replace(expires=instant) for row in rows])
        return len(rows)

    def record_use(
        self, uses: Mapping[str, int] | None = None, *, checked: Iterable[str] = (), at: Time | None = None
    ) -> None:
        """In one write and without a revision: add to `uses`, and set `last_used` and `last_checked`."""
        when = clock() if at is None else as_instant(at, "at")
        counts = {checked_name(id, "id"): checked_count(n, "uses") for id, n in (uses or {}).items()}
        checks = checked_names(checked, "id")
        with self._engine.write(self._namespace) as transaction:
            writer = transaction.writer(self._namespace)
            writer.record_use((id, count, when, None) for id, count in counts.items())
            writer.record_use((id, 0, None, when) for id in checks)

    def save_uses(self) -> None:
        """Write the uses that the memory stream still holds in RAM. Closing does it too."""
        self._engine.usage.save()

    def forget(self, ids: str | Iterable[str] | None = None, **filters: Unpack[Filters]) -> int:
        """Erase memories, their history and what was derived from them. Returns how many went."""
        if unset := [name for name, value in filters.items() if value is None]:
            raise InputError(
                f"forget got {unset[0]}=None, which would erase more than any value: leave it out"
            )
        names = None if ids is None else checked_names(ids, "id")
        return forget.forget(self._engine, self._namespace, names, parse_filters(filters))

    def clear(self) -> int:
        """Erase the whole namespace. Returns how many memories went."""
        return forget.clear(self._engine, self._namespace)

    def namespaces(self, prefix: str = "") -> Names:
        """Those of the store that hold a memory, sorted."""
        return self._engine.store.namespaces(clock(), checked_text(prefix, "prefix", MAX_NAME_CHARS))

    def stats(self) -> Stats:
        return read.stats(self._engine.store)

    def dump(self, namespaces: Iterable[str] | None = None) -> Iterator[dict[str, Any]]:
        """The memories as they are at this moment, with their history, ready for JSON.

        It covers `namespaces`, or else the namespace that this `Memory` was given, or else the whole store.
        """
        own = [self._namespace] if self._confined else None
        names = own if namespaces is None else checked_names(namespaces, "a namespace")
        return read.dump(self._engine.store, names)

    @property
    def nbytes(self) -> int:
        """Everything held: the whole store, on disk or in RAM, and the indexes that are loaded."""
        return self._engine.store.database.stored_bytes() + self._engine.indexes.nbytes

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the whole store as it is at this moment, codes included, to a file that opens as a store."""
        self._engine.store.database.backup(as_path(path))

    def reindex(
        self, *, embedder: Model | None = None, code: str | None = None, progress: Progress | None = None
    ) -> int:
        """Re-embed every namespace, all or nothing. Returns how many memories are indexed."""
        return reindex.reindex(self._engine, *_choices(embedder, code), progress)

    def warm_up(self, *, wait: bool = False) -> None:
        """Load the model, the kernels and this namespace ahead of the first call that needs them."""
        work = partial(warm_up, self._engine, self._namespace)
        if wait:
            work()
        else:
            in_background(work)

    def close(self) -> None:
        if not self._closed and not self._is_scope:
            self._shared.close()
        self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._reader.count(clock())

    def __bool__(self) -> bool:
        return True

    def __contains__(self, id: str) -> bool:
        return self.get(id) is not None

    def __repr__(self) -> str:
        return f"Memory({self._shared.store.database.location!r}, namespace={self._namespace!r})"

    @property
    def _engine(self) -> Engine:
        if self._closed:
            raise StoreError("this Memory is closed")
        self._shared.tidy()
        return self._shared

    @property
    def _reader(self) -> Reader:
        return self._engine.store.reader(self._namespace)


def _paging(limit: int | None, offset: int) -> tuple[int | None, int]:
    return None if limit is None else checked_count(limit, "limit"), checked_count(offset, "offset")


def _choices(embedder: Model | None, code: str | None) -> tuple[Embedder | None, str | None]:
    if code is not None:
        parse_code(code)
    return None if embedder is None else load_embedder(embedder), code


async def _in_a_thread(call: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
    import asyncio  # A program that awaits has imported it, and the others need not wait for it.

    return await asyncio.to_thread(call, *arguments, **options)
