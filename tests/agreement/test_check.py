import threading
from collections import Counter

import pytest

from flymem.errors import DataError, InputError
from flymem.evaluation.answering.calls import GIVE_UP_AFTER
from tests.agreement.conftest import context_line, counts, memory, named, read_or


def test_figures_by_evidence_category_and_confidence(check):
    (result,) = check().files
    assert counts(result.overall["wrong_when_agreed"]) == (12, 24)
    assert result.overall["phi"].value == 1
    assert counts(result.by_evidence["retrieved"]["wrong_when_agreed"]) == (0, 12)
    assert counts(result.by_evidence["missed"]["wrong_when_agreed"]) == (12, 12)
    assert counts(result.by_category["temporal"]["accuracy_a"]) == (3, 6)
    assert counts(result.by_category["adversarial"]["accuracy_a"]) == (0, 6)
    strict = result.thresholds[-1]
    assert (strict.threshold, counts(strict.figures["wrong_when_agreed"])) == (0.9, (0, 12))
    assert (counts(strict.agreed_answers_kept), counts(strict.right_agreed_answers_kept)) == (
        (12, 24),
        (12, 12),
    )


def test_shared_abstentions_are_counted_apart(check):
    (result,) = check(a=read_or("unanswerable"), b=read_or("I don't know")).files
    assert counts(result.overall["wrong_when_agreed"]) == (0, 12)
    assert counts(result.overall["wrong_when_agreed_with_abstentions"]) == (12, 24)
    assert counts(result.by_category["adversarial"]["accuracy_b"]) == (3, 6)


def reshaped(shape):
    return lambda index: {"qid": f"c/{index}", **shape(context_line(index)["memories"])}


SHAPES = {
    "no ids": lambda found: {"memories": [{"text": m["text"]} for m in found]},
    "strings": lambda found: {"memories": [m["text"] for m in found]},
    "ids only": lambda found: {"memories": [{"dia_id": m["dia_id"]} for m in found]},
    "string": lambda found: {"context": "Notes:\n" + "\n".join(m["text"] for m in found)},
    "labelled": lambda found: {"context": "\n".join(f"[{m['dia_id']}]\n{m['text']}" for m in found)},
    "one line": lambda found: {"context": " ".join(m["text"] for m in found)},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_file_gives_the_same_figures(check, write_contexts, shape):
    other = write_contexts("other", reshaped(SHAPES[shape]))
    ours, theirs = check([write_contexts(), other], causal=[other]).files
    assert (theirs.overall, theirs.by_evidence) == (ours.overall, ours.by_evidence)
    assert theirs.minus_first_file["both_wrong"].value == 0
    assert counts(theirs.causal.forced_in["both_wrong"]) == (0, 24)
    assert counts(theirs.causal.forced_out["both_wrong"]) == (24, 24)
    assert theirs.causal.characters_out == pytest.approx(theirs.causal.characters_in, rel=0.1)
    assert (ours.causal, theirs.thresholds) == (None, [])


def test_summaries_are_not_taken_for_misses(check, write_contexts):
    path = write_contexts("summary", reshaped(lambda _: {"context": "Ada labels her boxes."}))
    report = check([path], causal=[path])
    assert (list(report.files[0].by_evidence), report.files[0].causal) == (["unknown"], None)
    assert "24 questions" in report.notes[-1]


def test_the_sample_is_balanced_seeded_and_grows_by_adding(check):
    small = check(per_category=2).questions
    assert Counter(int(qid[2:]) // 6 for qid in small) == dict.fromkeys(range(5), 2)
    assert small == check(per_category=2).questions != check(per_category=2, seed=1).questions
    assert set(small) < set(check(per_category=3).questions)
    assert check(per_category=2, categories=["1", "Temporal"]).questions == small[:4]


def test_only_questions_that_every_file_has_are_drawn(check, write_contexts):
    report = check([write_contexts(), write_contexts("few", lambda index: context_line(index % 3))])
    assert sorted(report.questions) == ["c/0", "c/1", "c/2"]
    assert "27 questions" in report.notes[0]


def test_the_record_serves_only_the_same_model_and_context(check, write_contexts, tmp_path):
    prompts = []
    a = named("a", read_or("blue"), prompts)
    first = check([write_contexts(), write_contexts("copy")], a)
    assert len(prompts) == 30
    record = tmp_path / "out" / "calls.jsonl"
    record.write_bytes(record.read_bytes() + b'{"key": "torn')
    assert check(a=a).files[0] == first.files[0]
    assert len(prompts) == 30
    changed = write_contexts(line=lambda i: context_line(i) | ({"memories": [memory(1)]} if i == 1 else {}))
    for _ in range(2):
        check([changed], a)
        assert len(prompts) == 31
    check(a=named("another", read_or("blue"), prompts))
    assert len(prompts) == 61


def test_bare_callables_are_never_served_from_the_record(check):
    assert check(a=lambda _: "blue").files[0].overall["agreement"].value == 0.5
    assert check(a=lambda _: "green").files[0].overall["agreement"].value == 0


def test_one_model_in_both_roles_is_asked_twice(check):
    prompts = []
    model = named("same", read_or("blue"), prompts)
    check(a=model, b=model)
    assert len(prompts) == 60


def test_failed_calls_count_nowhere_and_are_retried(check):
    report = check(a=named("a", read_or("")))
    assert (report.failures, report.files[0].failed_trials) == ({"a gave an empty reply": 15}, 15)
    assert counts(report.files[0].overall["accuracy_a"]) == (12, 12)
    prompts = []
    assert not check(a=named("a", read_or("blue"), prompts)).failures
    assert len(prompts) == 15


def test_a_model_that_never_replies_is_given_up_on(check):
    prompts = []
    report = check(a=named("a", lambda _: 1 / 0, prompts), concurrency=1)
    assert len(prompts) == GIVE_UP_AFTER
    assert report.files[0].overall["accuracy_a"].value is None


def test_calls_run_concurrently(check):
    barrier = threading.Barrier(6, timeout=30)

    def meet(_):
        return str(barrier.wait())

    assert not check(a=meet, b=meet, concurrency=3).failures


def test_the_judge_overrules_f1_and_its_nonsense_is_a_failure(check):
    assert check(judge=named("j", lambda _: "Both are fine")).files[0].failed_trials == 30
    (result,) = check(b=read_or("green"), judge=named("j", lambda _: "Yes")).files
    assert counts(result.overall["wrong_when_agreed"]) == (0, 24)
    assert counts(result.by_category["adversarial"]["accuracy_a"]) == (0, 6)


def test_the_judge_cannot_tell_who_said_what(check):
    asked = [], []
    models = named("a", read_or("blue")), named("b", read_or("green"))
    for number, prompts in enumerate(asked):
        check(None, *models[:: 1 - 2 * number], judge=named(f"j{number}", lambda _: "no", prompts))
    assert sorted(asked[0]) == sorted(asked[1])
    assert {'First answer: "blue"' in prompt for prompt in asked[0] if "First" in prompt} == {True, False}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (7, "line 1: each line must be a JSON object"),
        ({"memories": []}, "'qid'"),
        ({"qid": "c/0"}, "'memories' or a string 'context'"),
        ({"qid": "c/0", "memories": [{"score": 1}]}, "needs a string 'text'"),
        ({"qid": "c/0", "memories": [{"dia_id": "D9:9"}]}, "no turn 'D9:9'"),
        ({"qid": "c/0", "context": "", "confidence": "high"}, "finite number"),
        ({"qid": "other/0", "context": ""}, "another data set"),
    ],
)
def test_a_bad_file_is_refused_before_any_call(check, write_contexts, tmp_path, line, message):
    with pytest.raises(DataError, match=message):
        check([write_contexts(line=lambda _: line)])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "options",
    [{"per_category": 0}, {"seed": -1}, {"categories": ["6"]}, {"causal": ["x"]}, {"concurrency": 0}],
)
def test_bad_options(check, options):
    with pytest.raises(InputError):
        check(**options)
