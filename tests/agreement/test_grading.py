import pytest

from flymem.errors import ModelError
from flymem.evaluation.answering.grading import abstains, answer_f1, grade_by_f1, token_f1
from flymem.evaluation.answering.prompts import read_grade, read_sameness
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


@pytest.mark.parametrize(
    ("reference", "answer", "right", "abstained"),
    [
        ("unknown", "unknown", False, True),
        (None, "not mentioned", True, True),
        (None, "mentioned", False, False),
        ("No", "No information available", False, True),
        ("7 May 2023", "May", True, False),
        ("7 May 2023", "May or in June", False, False),
        ("Postgres 15", "Postgres 15 (version not specified)", True, False),
        ("Postgres 15", "Postgres 15, minor not specified", True, False),
    ],
)
def test_grades_without_a_judge(reference, answer, right, abstained):
    grade = grade_by_f1(question(reference, "single-hop" if reference else "adversarial"), answer)
    assert (grade.right, grade.abstained) == (right, abstained)


@pytest.mark.parametrize(
    ("reply", "grade"),
    [
        ("Right", "right"),
        ("**CORRECT**", "right"),
        ("Yes, it matches", "right"),
        ('Sure\n```json\n{"label": "WRONG"}\n```', "wrong"),
        ("The answer is not correct.", "wrong"),
        ("Wrong. The right date is 7 May.", "wrong"),
        ("The right date is 7 May, and the answer has 8.\nGrade: incorrect", "wrong"),
        ("No date is given, so it abstains.", "abstains"),
    ],
)
def test_rulings(reply, grade):
    assert read_grade(reply) == grade


def test_a_ruling_that_could_mean_either_is_refused():
    assert (read_sameness("Yes."), read_sameness('{"same": false}')) == (True, False)
    for read, reply in (
        (read_grade, "It may be right or wrong"),
        (read_grade, "Fine"),
        (read_sameness, "I have no idea"),
    ):
        with pytest.raises(ModelError, match="did not reply with"):
            read(reply)
