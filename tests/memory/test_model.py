"""Random histories against a dictionary, with segments so small that most steps cross one's border."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from flymem.errors import InputError
from flymem.index.terms import term_of
from tests.memory.helpers import ids, opened, stored_bytes, stored_terms

NAMESPACES = ("foo", "foobar")
AT, NOW = "2026-01-01", "2026-02-01"

handles = st.integers(0, 1)
namespaces = st.sampled_from(NAMESPACES)
names = st.sampled_from("abcdefghijkl")
texts = st.sampled_from(["green tea", "black coffee", "北京", "a long walk. " * 60])
tags = st.integers(0, 2)


@dataclass
class Modelled:
    secret: str  # a word that no other memory has ever held
    versions: list  # every (text, tag), oldest first
    pinned: bool = False
    replaced_by: str | None = None


class Machine(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.location = location
        self.open = [opened(location), opened(location)]
        self.model = {namespace: {} for namespace in NAMESPACES}
        self.secrets = []

    def item(self, namespace, id, text, tag):
        """Note a write in the model, and give its arguments."""
        if id not in self.model[namespace]:
            self.secrets.append(f"secret{len(self.secrets)}zzzzz")
            self.model[namespace][id] = Modelled(self.secrets[-1], [])
        known = self.model[namespace][id]
        text = f"{text} {known.secret}"
        if known.versions[-1:] != [(text, tag)]:
            known.versions.append((text, tag))
        return {"id": id, "text": text, "metadata": {"tag": tag}, "session": f"s{tag}", "at": AT}

    def chain(self, namespace, id):
        return [id, *self.chain(namespace, self.model[namespace][id].replaced_by)] if id else []

    def drop(self, namespace, gone):
        model = self.model[namespace]
        heirs = {id: next((n for n in self.chain(namespace, id)[1:] if n not in gone), None) for id in model}
        self.model[namespace] = {id: known for id, known in model.items() if id not in gone}
        for id, known in model.items():
            known.replaced_by = heirs[id]
        return len(model) - len(self.model[namespace])

    @rule(handle=handles, namespace=namespaces, items=st.lists(st.tuples(names, texts, tags), max_size=6))
    def remember(self, handle, namespace, items):
        self.open[handle].scope(namespace).remember_many([self.item(namespace, *item) for item in items])

    @rule(handle=handles, namespace=namespaces, id=names, text=texts)
    def revise(self, handle, namespace, id, text):
        if known := self.model[namespace].get(id):
            self.open[handle].scope(namespace).revise(
                id, self.item(namespace, id, text, known.versions[-1][1])["text"]
            )

    @rule(handle=handles, namespace=namespaces, data=st.data())
    def replace(self, handle, namespace, data):
        model, scope = self.model[namespace], self.open[handle].scope(namespace)
        if not model:
            return
        old, new = data.draw(st.sampled_from(list(model))), data.draw(names)
        if new in model and old in self.chain(namespace, new):
            with pytest.raises(InputError, match="cycle"):
                scope.revise(new, replaces=old)
            return
        scope.remember(**self.item(namespace, new, "news", 0), replaces=[old])
        last = [id for id in self.chain(namespace, old) if id not in self.chain(namespace, new)][-1]
        model[new].pinned |= model[last].pinned and model[last].replaced_by != new
        for id, known in model.items():
            known.replaced_by = new if id == last else None if known.replaced_by == new else known.replaced_by

    @rule(handle=handles, namespace=namespaces, id=names, pinned=st.booleans())
    def pin(self, handle, namespace, id, pinned):
        if known := self.model[namespace].get(id):
            known.pinned = self.open[handle].scope(namespace).revise(id, pinned=pinned).pinned
            assert known.pinned == pinned

    @rule(handle=handles, namespace=namespaces, id=names)
    def forget(self, handle, namespace, id):
        assert self.open[handle].scope(namespace).forget(id) == self.drop(namespace, {id})
        self.check_erased()

    @rule(handle=handles, namespace=namespaces, tag=tags)
    def forget_where(self, handle, namespace, tag):
        gone = {id for id, known in self.model[namespace].items() if known.versions[-1][1] == tag}
        assert self.open[handle].scope(namespace).forget(where={"tag": tag}) == self.drop(namespace, gone)
        self.check_erased()

    @rule(handle=handles, namespace=namespaces, really=st.integers(0, 3))
    def clear(self, handle, namespace, really):
        if really == 3:
            assert self.open[handle].scope(namespace).clear() == self.drop(namespace, self.model[namespace])
            self.check_erased()

    @rule(handle=handles)
    def reopen(self, handle):
        self.open[handle].close()
        self.open[handle] = opened(self.location)

    @rule(handle=handles, namespace=namespaces, query=texts, tag=st.none() | tags)
    def recall(self, handle, namespace, query, tag):
        options = {"k": 20, "where": None if tag is None else {"tag": tag}, "now": NOW}
        scope, model = self.open[handle].scope(namespace), self.model[namespace]
        hits = scope.recall(query, **options)
        expected = [
            (id, known.versions[-1][0]) for id, known in model.items() if tag in (None, known.versions[-1][1])
        ]
        assert sorted((hit.id, hit.text) for hit in hits) == sorted(expected)
        for rank, hit in enumerate(hits):
            assert self.chain(namespace, hit.id)[-1] not in ids(hits[rank + 1 :])
        with opened(namespace=namespace) as fresh:
            fresh.ingest(scope.dump())
            assert [(hit.id, hit.score) for hit in fresh.recall(query, **options)] == [
                (hit.id, hit.score) for hit in hits
            ]

    def check_erased(self):
        gone = set(self.secrets) - {known.secret for model in self.model.values() for known in model.values()}
        assert stored_terms(self.open[0]).isdisjoint(map(term_of, gone))
        content = stored_bytes(self.location) if isinstance(self.location, Path) else b""
        assert not [secret for secret in gone if secret.encode() in content]

    @invariant()
    def holds_what_the_model_holds(self):
        for namespace, model in self.model.items():
            scope = self.open[0].scope(namespace)
            found = [
                (r.id, [(v.text, v.metadata["tag"]) for v in scope.history(r.id)], r.pinned, r.replaced_by)
                for r in scope.list()
            ]
            assert found == [
                (id, known.versions, known.pinned, known.replaced_by) for id, known in model.items()
            ]
            assert len(scope) == len(scope.recall("tea", k=20)) == len(model)
            leading = [id for id, known in model.items() if known.pinned and not known.replaced_by]
            assert ids(scope.list(pinned=True)) == leading

    def teardown(self):
        for memory in self.open:
            memory.close()


def test_the_store_agrees_with_a_dictionary(new_location, small_segments, monkeypatch):
    monkeypatch.setattr("flymem.index.segment.SEGMENT_BYTES", 3000)
    quick = settings(
        max_examples=25,
        stateful_step_count=50,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(new_location()), settings=quick)
