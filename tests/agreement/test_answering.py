import json
import re
import subprocess
import sys

import pytest

from flymem.errors import InputError
from flymem.evaluation import answer_contexts, load_dataset
from tests.agreement.conftest import memory, named, read_or
from tests.llm.server import Server


@pytest.fixture
def answer(data, write_contexts, tmp_path):
    def run(model, paths=None, **options):
        dataset = load_dataset("locomo", data)
        return answer_contexts(paths or [write_contexts()], dataset, model, out=tmp_path / "out", **options)

    return run


def test_figures_by_file_and_category(answer, write_contexts):
    whole = write_contexts("whole", lambda index: {"qid": f"c/{index}", "memories": [memory(index)]})
    report = answer(
        read_or("unanswerable"), [write_contexts(), whole], count_tokens=lambda text: len(text.split())
    )
    rows = {
        (row.file, row.category): (row.questions, row.accuracy, row.f1, row.abstained, row.context_tokens)
        for row in report.rows
    }
    assert (rows["half", "overall"], rows["whole", "overall"]) == ((24, 0.5, 0.5, 0.5, 24), (24, 1, 1, 0, 8))
    assert (rows["half", "adversarial"], rows["whole", "temporal"]) == (
        (6, 0.5, 0.5, 0.5, 24),
        (6, 1, 1, 0, 8),
    )


def test_no_phrase_overrules_the_judge(answer):
    report = answer(lambda _: "The minor version is not specified", judge=lambda _: "right")
    assert (report.rows[0].accuracy, report.rows[0].abstained, report.rows[0].f1) == (1, 0, 0)


def test_a_prompt_of_ones_own_is_filled_once_and_asked_anew(answer, write_contexts):
    prompts, path = [], write_contexts("braces", lambda index: {"qid": f"c/{index}", "context": "{question}"})
    model = named("m", lambda _: "blue", prompts)
    for prompt in ('{context} {"a": {b}} {question}', "{question} {context}", "{question} {context}"):
        answer(model, [path], prompt=prompt, per_category=1)
    assert len(prompts) == 10
    assert re.fullmatch(r'"""\n\{question\}\n""" \{"a": \{b\}\} What is on box \d+\?', prompts[0])
    with pytest.raises(InputError, match=r"must hold \{context\}"):
        answer(model, prompt="{question}")


def test_agree_reuses_the_answers_of_its_first_model(answer, check):
    prompts = []
    model = named("a", read_or("blue"), prompts)
    accuracy = answer(model).rows[0].accuracy
    assert (check(a=model).files[0].overall["accuracy_a"].value, len(prompts)) == (accuracy, 30)


def test_the_command_reports_failures_and_resumes(data, write_contexts, tmp_path):
    def respond(request):
        if request.body["model"] == "judge":
            return "wrong" if "blue" in request.prompt else "right"
        return "" if is_flaky and "box 2?" in request.prompt else read_or("blue")(request.prompt)

    def run(*options):
        models = [f"--{role}=openai:{role}@{server.url}" for role in ("model", "judge")]
        arguments = ["answer", write_contexts(), "--dataset=locomo", "--data", data, *models, *options]
        return subprocess.run(
            [sys.executable, "-m", "flymem", *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    with Server(respond) as server:
        is_flaky = True
        first = run()
        is_flaky, before = False, len(server.requests)
        second = run("--json")
    assert (first.returncode, "1 answers are left out" in first.stderr, "context tokens" in first.stdout) == (
        1,
        True,
        True,
    )
    assert (second.returncode, len(server.requests) - before) == (0, 2)
    assert json.loads(second.stdout)["rows"][0]["accuracy"] == 0.5
