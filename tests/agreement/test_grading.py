import json

import pytest

from flymem.errors import ModelError
from flymem.evaluation.agreement.grading import abstains, answer_f1, token_f1, verdict_by_f1
from flymem.evaluation.agreement.judging import Hearing, parse_ruling
from flymem.evaluation.datasets import Question


def question(answer, category="single-hop", qid="q"):
    return Question(qid, "What?", category, answer, (), unanswerable=category == "adversarial")


def test_f1_follows_locomo():
    assert token_f1("The Running shoes, and a hat!", "run shoe hat") == 1
    assert token_f1("7 May 2023", "May") == 0.5
    assert token_f1("", "the") == 0
    assert answer_f1("pottery", question("pottery, camping, running, art", "multi-hop")) == 0.25
    assert answer_f1("Yes", question("Yes; she owns many classic books", "open-domain")) == 1


@pytest.mark.parametrize(
    "answer",
    [
        'Unanswerable."',
        "I don’t know.",
        "Not mentioned in the conversation",
        "No information available",
        "The memories do not say.",
        "It cannot be determined",
        "N/A",
    ],
)
def test_abstentions(answer):
    assert abstains(answer)


@pytest.mark.parametrize("answer", ["No", "An unknown artist", "She does not know how to swim", "Not in May"])
def test_answers_that_resemble_abstentions(answer):
    assert not abstains(answer)


def test_abstaining_is_right_only_on_adversarial_questions():
    both = verdict_by_f1(question("unknown"), "unknown", "I don't know")
    assert (both.a.right, both.b.right, both.agree) == (False, False, True)
    one = verdict_by_f1(question(None, "adversarial"), "not mentioned", "mentioned")
    assert (one.a.right, one.b.right, one.agree) == (True, False, False)


def test_half_an_f1_is_enough():
    verdict = verdict_by_f1(question("7 May 2023"), "May", "May or in June")
    assert (verdict.a.right, verdict.b.right, verdict.agree) == (True, False, False)


def test_the_judge_cannot_tell_who_said_what():
    firsts = set()
    for qid in map(str, range(20)):
        asked = question("Oslo", qid=qid)
        hearing = Hearing(asked, "in Norway's capital", "Lyon", 0)
        assert hearing.prompt == Hearing(asked, hearing.b, hearing.a, 0).prompt
        a_first = '"answer_2": "Lyon"' in hearing.prompt
        firsts.add(a_first)
        first, second = ("right", "wrong") if a_first else ("wrong", "right")
        verdict = hearing.verdict(json.dumps({"answer_1": first, "answer_2": second, "same": False}))
        assert (verdict.a.right, verdict.b.right, verdict.agree) == (True, False, False)
    assert firsts == {True, False}


def test_rulings():
    fenced = 'Sure {x}\n```json\n{"answer_1": "Right", "answer_2": "abstains", "same": False}\n```'
    assert parse_ruling(fenced) == ("right", "abstains", False)
    with pytest.raises(ModelError, match="did not reply with the JSON"):
        parse_ruling('{"answer_1": "right", "answer_2": "maybe", "same": true}')
