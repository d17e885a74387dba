"""A data set in which question i asks for the word in turn i, and models that can read it."""

import json
import re

import pytest

from flymem.evaluation.agreement import check_agreement
from flymem.evaluation.datasets import load_dataset
from flymem.files import write_jsonl
from flymem.llm import LanguageModel

QUESTIONS = 30


def turn_id(index):
    return f"D{index // 10 + 1}:{index % 10 + 1}"


def turn_text(index):
    return f"The label on box {index} reads word{index}."


def memory(index):
    return {"text": f"Ada: {turn_text(index)}", "dia_id": turn_id(index)}


def read_or(guess):
    def answer(prompt):
        box = re.search(r"Question: What is on box (\d+)", prompt)[1]
        return f"word{box}" if turn_text(box) in prompt else guess

    return answer


def named(name, function, prompts=None):
    def complete(prompt):
        if prompts is not None:
            prompts.append(prompt)
        return function(prompt)

    return LanguageModel(name, name, complete)


def context_line(index):
    """Even questions get their evidence, and a higher confidence."""
    found = index % 2 == 0
    memories = [memory(40), memory(index if found else 41), memory(42)]
    return {"qid": f"c/{index}", "memories": memories, "confidence": 0.9 if found else 0.2}


@pytest.fixture
def data(tmp_path):
    conversation = {}
    for index in range(60):
        turn = {"speaker": "Ada", "dia_id": turn_id(index), "text": turn_text(index)}
        conversation.setdefault(f"session_{index // 10 + 1}", []).append(turn)
    questions = [
        {"question": f"What is on box {i}?", "evidence": [turn_id(i)], "category": i // 6 + 1}
        | {"answer" if i < 24 else "adversarial_answer": f"word{i}"}
        for i in range(QUESTIONS)
    ]
    path = tmp_path / "data.json"
    path.write_text(json.dumps([{"sample_id": "c", "conversation": conversation, "qa": questions}]))
    return path


@pytest.fixture
def write_contexts(tmp_path):
    def write(name="half", line=context_line):
        path = tmp_path / f"{name}.jsonl"
        write_jsonl(path, map(line, range(QUESTIONS)))
        return path

    return write


@pytest.fixture
def check(tmp_path, data, write_contexts, monkeypatch):
    # Drawing takes longer than all the rest. The command's tests draw.
    monkeypatch.setattr("flymem.evaluation.agreement.check.save_plot", lambda *_: None)

    def run(paths=None, a=None, b=None, **options):
        a, b = a or named("a", read_or("blue")), b or named("b", read_or("blue"))
        dataset = load_dataset("locomo", data)
        return check_agreement(paths or [write_contexts()], dataset, a, b, out=tmp_path / "out", **options)

    return run


def counts(estimate):
    return estimate.count, estimate.of
