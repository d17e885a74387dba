"""The page: one function for each view or action. A GET never changes anything."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from flymem.errors import ConflictError, FlymemError, InputError, NotFoundError
from flymem.integrations.server.access import Grant, RefusedError
from flymem.integrations.server.guard import form_of
from flymem.integrations.server.rendering import problem, render
from flymem.memory import Memory, Record, estimate_tokens

T = TypeVar("T")

PAGE_ROWS = 50
HITS = 20

_ASKED = ("namespace", "id", "version", "session", "day", "page", "q", "tokens", "name", "done")
_STATUSES = {InputError: 400, NotFoundError: 404, ConflictError: 409}


@dataclass(frozen=True)
class Visit:
    """One request, with the only `Memory` that it reaches."""

    memory: Memory
    grant: Grant
    path: str
    asked: dict[str, str]
    form: dict[str, str]

    @property
    def may_change(self) -> bool:
        return self.grant.may_change(self.memory.namespace)

    def url(self, path: str, **values: Any) -> str:
        """An address in the same namespace, unless `values` name another."""
        values = {"namespace": self.memory.namespace} | values
        return f"{path}?{urlencode({name: value for name, value in values.items() if value})}"

    def page_url(self, page: int) -> str:
        return self.url(self.path, **{**self.asked, "page": page, "done": None})

    def number(self, name: str, default: int) -> int:
        text = self.asked.get(name, str(default))
        if not text.isdecimal() or len(text) > 12 or not int(text):
            raise InputError(f"{name} must be a whole number of at least 1")
        return int(text)

    def record(self) -> Record:
        if (record := self.memory.get(self.asked.get("id", ""))) is None:
            raise NotFoundError("There is no such memory. It may have been forgotten, or have expired.")
        return record

    def paged(self, read: Callable[[int, int], Sequence[T]]) -> dict[str, Any]:
        """The page asked for, from a function of a limit and an offset."""
        page = self.number("page", 1)
        rows = read(PAGE_ROWS + 1, (page - 1) * PAGE_ROWS)
        return {"rows": rows[:PAGE_ROWS], "page": page, "more": len(rows) > PAGE_ROWS}

    def show(self, template: str, status: int = 200, **values: Any) -> Response:
        return render(template, status, visit=self, **values)

    def done(self, what: str, path: str = "/memory", **values: Any) -> Response:
        return RedirectResponse(self.url(path, done=what, **values), 303)


def timeline(visit: Visit) -> Response:
    memory, session = visit.memory, visit.asked.get("session")
    total = memory.count(session=session)
    if not total and not visit.asked and visit.grant.namespace is None and (names := memory.namespaces()):
        return RedirectResponse(visit.url("/", namespace=names[0]) if len(names) == 1 else "/namespaces", 303)
    # A session reads as a conversation does, from its start.
    read = partial(
        memory.list,
        by_time=True,
        newest_first=not session,
        session=session,
        until=_end_of(visit.asked.get("day")),
    )
    return visit.show("timeline", total=total, session=session, **visit.paged(read))


def pinned(visit: Visit) -> Response:
    return visit.show("pinned", **visit.paged(partial(visit.memory.list, pinned=True, newest_first=True)))


def sessions(visit: Visit) -> Response:
    paged = visit.paged(visit.memory.sessions)
    openings = [visit.memory.list(1, session=session.name) for session in paged["rows"]]
    return visit.show("sessions", openings=openings, **paged)


def namespaces(visit: Visit) -> Response:
    grant, wanted = visit.grant, visit.asked.get("name", "").casefold()
    names = visit.memory.namespaces() if grant.namespace is None else [grant.namespace, *grant.also_read]
    names = [name for name in dict.fromkeys(names) if wanted in name.casefold()]
    return visit.show("namespaces", **visit.paged(lambda limit, offset: names[offset : offset + limit]))


def search(visit: Visit) -> Response:
    if not (query := visit.asked.get("q", "").strip()):
        return RedirectResponse(visit.url("/"), 303)
    return visit.show("search", query=query, hits=visit.memory.recall(query, HITS))


def context(visit: Visit) -> Response:
    query, budget, own = (
        visit.asked.get("q", "").strip(),
        visit.number("tokens", 2000),
        visit.memory.namespace,
    )
    names = [own, *(visit.grant.also_read if visit.may_change else ())]
    found = visit.memory.context(query or None, max_tokens=budget, namespaces=names)
    return visit.show(
        "context", query=query, budget=budget, context=found, tokens=estimate_tokens(found.text)
    )


def one_memory(visit: Visit) -> Response:
    record, memory = visit.record(), visit.memory
    successor = memory.get(record.replaced_by) if record.replaced_by else None
    history = memory.history(record.id)[::-1]
    return visit.show(
        "memory",
        record=record,
        links=memory.links(record.id),
        successor=successor,
        **visit.paged(lambda limit, offset: history[offset : offset + limit]),
    )


def whole_text(visit: Visit) -> Response:
    record = visit.record()
    version = visit.number("version", record.version)
    for found in [record] if version == record.version else visit.memory.history(record.id):
        if found.version == version:
            return Response(found.text, media_type="text/plain")
    raise NotFoundError("This memory has no such version.")


def correction_form(visit: Visit) -> Response:
    record = visit.record()
    return visit.show("correct", record=record, text=record.text, changed=False, error=None)


def correct(visit: Visit) -> Response:
    """A mistake is revised, and a fact that has changed is replaced. On a failure, the typing is kept."""
    record, changed = visit.record(), visit.form.get("how") == "changed"
    text = visit.form.get("text", "").replace("\r\n", "\n")  # Browsers send every line break so.
    if text == record.text.replace("\r\n", "\n").replace("\r", "\n"):
        return visit.done("unchanged", id=record.id)
    try:
        if (seen := visit.number("version", record.version)) != record.version:
            raise ConflictError
        if changed:
            kept: dict[str, Any] = {
                name: getattr(record, name) for name in ("speaker", "metadata", "importance")
            }
            return visit.done("replaced", id=visit.memory.remember(text, replaces=[record.id], **kept).id)
        return visit.done("corrected", id=visit.memory.revise(record.id, text, if_version=seen).id)
    except ConflictError:
        status, error = 409, "This memory was changed while you were typing. Compare the two, and save again."
    except FlymemError as failure:
        status, error = _status(failure), f"Not saved: {failure}"
    return visit.show("correct", status, record=visit.record(), text=text, changed=changed, error=error)


def pin(visit: Visit) -> Response:
    wanted = visit.form.get("pinned") == "yes"
    record = visit.memory.revise(visit.record().id, pinned=wanted)
    return visit.done("pinned" if wanted else "unpinned", id=record.id)


def forgetting_form(visit: Visit) -> Response:
    record = visit.record()
    return visit.show("forget", record=record, links=visit.memory.links(record.id))


def forget(visit: Visit) -> Response:
    visit.memory.forget(visit.record().id)
    return visit.done("forgotten", "/")


_VIEWS = {
    "/": timeline,
    "/pinned": pinned,
    "/sessions": sessions,
    "/namespaces": namespaces,
    "/search": search,
    "/context": context,
    "/memory": one_memory,
    "/text": whole_text,
    "/correct": correction_form,
    "/forget": forgetting_form,
}
_ACTIONS = {"/correct": correct, "/pin": pin, "/forget": forget}


def routes(store: Memory) -> list[Route]:
    def route(path: str, method: str, handler: Callable[[Visit], Response]) -> Route:
        async def endpoint(request: Request) -> Response:
            grant, visit = request.state.grant, None
            asked = {name: request.query_params[name] for name in _ASKED if request.query_params.get(name)}
            try:
                memory = store.scope(grant.checked(asked.get("namespace"), change=path in _ACTIONS))
                visit = Visit(memory, grant, path, asked, await form_of(request) if method == "POST" else {})
                return await asyncio.to_thread(handler, visit)
            except FlymemError as error:
                return problem(_status(error), str(error), visit=visit)

        return Route(path, endpoint, methods=[method])

    return [
        route(path, method, handler)
        for method, handlers in (("GET", _VIEWS), ("POST", _ACTIONS))
        for path, handler in handlers.items()
    ]


def _status(error: FlymemError) -> int:
    if isinstance(error, RefusedError):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)


def _end_of(day: str | None) -> datetime | None:
    """The midnight after a day, in the server's time zone."""
    try:
        return (
            datetime.combine(date.fromisoformat(day) + timedelta(days=1), time()).astimezone()
            if day
            else None
        )
    except (ValueError, OverflowError, OSError):
        raise InputError("A day is written as 2026-05-08.") from None
