"""Random histories against a dictionary."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.memory.helpers import opened

NAMESPACES = ("foo", "foobar")

handles = st.integers(0, 1)
namespaces = st.sampled_from(NAMESPACES)
names = st.sampled_from("abcde")
texts = st.sampled_from(["green tea", "black coffee", "北京", "a long walk. " * 60])
tags = st.integers(0, 2)


class Machine(RuleBasedStateMachine):
    def __init__(self, location):
        super().__init__()
        self.location = location
        self.open = [opened(location), opened(location)]
        self.model = {namespace: {} for namespace in NAMESPACES}  # id -> every (text, tag), oldest first

    def note(self, namespace, id, version):
        versions = self.model[namespace].setdefault(id, [])
        if versions[-1:] != [version]:
            versions.append(version)

    @rule(handle=handles, namespace=namespaces, items=st.lists(st.tuples(names, texts, tags), max_size=4))
    def remember(self, handle, namespace, items):
        scope = self.open[handle].scope(namespace)
        scope.remember_many({"id": id, "text": text, "metadata": {"tag": tag}} for id, text, tag in items)
        for id, text, tag in items:
            self.note(namespace, id, (text, tag))

    @rule(handle=handles, namespace=namespaces, id=names, text=texts)
    def revise(self, handle, namespace, id, text):
        if versions := self.model[namespace].get(id):
            self.open[handle].scope(namespace).revise(id, text)
            self.note(namespace, id, (text, versions[-1][1]))

    @rule(handle=handles, namespace=namespaces, id=names)
    def forget(self, handle, namespace, id):
        assert self.open[handle].scope(namespace).forget(id) == bool(self.model[namespace].pop(id, None))

    @rule(handle=handles, namespace=namespaces, tag=tags)
    def forget_where(self, handle, namespace, tag):
        before = self.model[namespace]
        self.model[namespace] = kept = {id: all for id, all in before.items() if all[-1][1] != tag}
        assert self.open[handle].scope(namespace).forget(where={"tag": tag}) == len(before) - len(kept)

    @rule(handle=handles, namespace=namespaces)
    def clear(self, handle, namespace):
        assert self.open[handle].scope(namespace).clear() == len(self.model[namespace])
        self.model[namespace] = {}

    @rule(handle=handles)
    def reopen(self, handle):
        self.open[handle].close()
        self.open[handle] = opened(self.location)

    @rule(handle=handles, namespace=namespaces, query=texts, tag=st.none() | tags)
    def recall(self, handle, namespace, query, tag):
        hits = self.open[handle].scope(namespace).recall(query, where=None if tag is None else {"tag": tag})
        current = {id: versions[-1] for id, versions in self.model[namespace].items()}
        expected = [(id, text) for id, (text, its_tag) in current.items() if tag in (None, its_tag)]
        assert sorted((hit.id, hit.text) for hit in hits) == sorted(expected)

    @invariant()
    def holds_what_the_model_holds(self):
        for namespace, expected in self.model.items():
            scope = self.open[0].scope(namespace)
            histories = [
                (r.id, [(v.text, v.metadata["tag"]) for v in scope.history(r.id)]) for r in scope.list()
            ]
            assert histories == list(expected.items())
            assert len(scope) == len(scope.recall("tea")) == len(expected)

    def teardown(self):
        for memory in self.open:
            memory.close()


def test_the_store_agrees_with_a_dictionary(new_location):
    quick = settings(
        max_examples=25,
        stateful_step_count=40,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(new_location()), settings=quick)
