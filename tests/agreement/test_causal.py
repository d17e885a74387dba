import random

from flymem.evaluation.agreement.causal import force_evidence
from flymem.evaluation.contexts import Passage
from flymem.evaluation.datasets import load_dataset
from flymem.evaluation.tracing import Tracer, evidence_status


def test_the_two_contexts_differ_only_in_the_evidence(public_data):
    conversation = next(iter(load_dataset("locomo", public_data / "locomo10.json")))
    tracer, rng = Tracer(conversation), random.Random(0)
    for question in (question for question in conversation.questions if question.evidence):
        evidence = [turn for turn in conversation.turns if turn.id in question.evidence]
        retrieved = list(
            dict.fromkeys(rng.sample(evidence, rng.randint(0, 1)) + rng.sample(conversation.turns, 9))
        )
        memories = [tracer.trace(Passage(turn.line)) for turn in retrieved]
        forced_in, forced_out = force_evidence(question, memories, conversation.turns, 0)
        assert len(forced_in) == len(forced_out) == max(len(memories), len(evidence))
        changed = {line for line, other in zip(forced_in, forced_out, strict=True) if line != other}
        assert changed == {turn.line for turn in evidence}
        assert not any(line in "\n".join(forced_out) for line in changed)
        assert abs(len("".join(forced_out)) / len("".join(forced_in)) - 1) < 0.04
        if evidence_status(question, memories) == "retrieved":
            assert forced_in == [turn.line for turn in retrieved]
