"""Pays the one-off costs of a process before a caller is waiting on them."""

from flymem.index.layer import checked_layer
from flymem.index.segment import LAYERS, SEARCH
from flymem.memory import write
from flymem.memory.drafts import drafts_of
from flymem.memory.engine import Engine
from flymem.memory.recall import Recall
from flymem.store import InRam, open_store

_SAMPLE = {"text": "A first memory, to load the model and the kernels.", "speaker": "Ada", "session": "one"}


def warm_up(engine: Engine, namespace: str) -> None:
    """Rehearses on a store in RAM, so that it works for an empty store too, and writes nothing to it."""
    profile = engine.store.profile()
    embedder = engine.coder.embedder_for(profile)
    rehearsal = Engine(open_store(InRam.IN_RAM), embedder, profile.code, engine.reranker, 0)
    try:
        for filters in ({}, {"speaker": "Ada"}):
            write.remember(rehearsal, namespace, drafts_of([_SAMPLE], namespace), None)
            Recall(rehearsal, namespace, 10, filters).hits(["What did Ada say last time, and today?"])
        # A remember or a forget may read a stored segment and change it.
        view = rehearsal.indexes.view(namespace, LAYERS)
        checked_layer(view.builder.patched(view.segments[0], [0], [])[0].layers[SEARCH].buffer.data)
    finally:
        rehearsal.close()
    Recall(engine, namespace, 1, {}).hits([_SAMPLE["text"]])
