"""The `remember` tool: store a fact unless it is there already, and point out what it may outdate."""

import threading
from collections.abc import Sequence

from flymem.integrations.tools.definitions import Json
from flymem.integrations.tools.replies import shortened, shown
from flymem.memory import Hit, Memory, Record
from flymem.memory.drafts import draft_of
from flymem.memory.limits import MAX_QUERY_CHARS
from flymem.memory.novelty import repeated

MOST_OUTDATED = 3
ALIKE = 0.35
"""The similarity from which a memory is pointed out. Unrelated text reaches about 0.3."""

_NEAREST = 20
_SHOWN_CHARS = 600
# Models make calls in parallel, and two with one text must not both find it new.
_BY_TEXT = [threading.Lock() for _ in range(64)]


def remember(memory: Memory, text: str, fields: Json) -> Json:
    new = Record(memory.namespace, draft_of({"text": text, **fields}, memory.namespace).row)
    with _BY_TEXT[hash((memory.namespace, text)) % len(_BY_TEXT)]:
        hits = memory.recall(text.strip()[:MAX_QUERY_CHARS], _NEAREST)
        known = _known(memory, new, fields, hits)
        record = _updated(memory, known, fields) if known else memory.remember(text, **fields)
    settled = {record.id, *fields.get("replaces", ())}
    alike = [
        hit
        for hit in sorted(hits, key=lambda hit: -hit.similarity)
        if hit.similarity >= ALIKE
        and hit.id not in settled
        and not hit.replaced_by
        and not (hit.at and new.at and hit.at > new.at)
    ]
    return {
        "id": record.id,
        "stored": known is None,
        "may_outdate": [shortened(shown(hit), _SHOWN_CHARS, text) for hit in alike[:MOST_OUTDATED]],
    }


def _known(memory: Memory, new: Record, fields: Json, hits: Sequence[Hit]) -> Record | None:
    """The memory that already says this, and is later than all that the new one is to replace.

    Each hit is judged alone. `skip_duplicates` takes a repeat after any similar memory for a change back,
    which would store a tenth of an agent's facts anew in each session. Here the model is asked instead.
    """
    stated = {name: value for name, value in fields.items() if name not in ("pinned", "replaces")}
    replaced = [old.chronology() for old in memory.get_many(fields.get("replaces", ()))]
    for hit in sorted(hits, key=Hit.chronology, reverse=True):
        if all(old < hit.chronology() for old in replaced) and repeated(new, stated, [hit]):
            return hit
    return None


def _updated(memory: Memory, known: Record, fields: Json) -> Record:
    changes: Json = {"pinned": True} if fields.get("pinned") else {}
    if replaces := fields.get("replaces"):
        changes["replaces"] = [*(old.id for old in memory.links(known.id).replaces), *replaces]
        if "pinned" in fields:  # Or it would take over the pin of what it replaces.
            changes["pinned"] = fields["pinned"] or known.pinned
    return memory.revise(known.id, **changes) if changes else known
