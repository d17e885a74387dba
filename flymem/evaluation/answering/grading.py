"""Grading without a judge: LoCoMo's token F1 (Maharana et al., ACL 2024), and a list of ways to abstain."""

import re
import string
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

import Stemmer

from flymem.evaluation.datasets import Question

MIN_F1 = 0.5

_PUNCTUATION = str.maketrans("", "", string.punctuation + "‘’“”")
_UNCOUNTED = {"a", "an", "the", "and"}
_SOURCE = r"(memor(y|ies)|context|conversations?|excerpts?|text)"
_ABSTENTION = re.compile(
    r"^(unknown|na|no answer|not? answerable|not (known|available|sure))$"
    r"|^(the answer is |this is |it is )?(unanswerable|not (mentioned|specified|stated|provided))\b"
    r"|\b(is|are) unanswerable\b|\bunanswerable$|\bnot (mentioned|specified|stated|provided)$"
    r"|^(sorry |im sorry )?(but )?i (do not|dont|cannot|cant) (know|tell|say|answer|find|determine)\b"
    r"|^(there is |theres |i have )?(no|not enough|insufficient) (information|mention)\b"
    r"|\bi (do not|dont) have (enough |that |any )?information\b"
    r"|\b(cannot|cant) be (determined|answered)\b"
    rf"|\bnot ((mentioned|specified|stated|found) )?in (the )?(provided |given )?{_SOURCE}\b"
    rf"|^(the )?(provided |given )?{_SOURCE} (do not|does not|dont|doesnt) "
    r"(say|mention|hold|contain|specify|state|provide)\b"
)


@dataclass(frozen=True)
class Grade:
    right: bool
    abstained: bool


def abstains(answer: str) -> bool:
    """An aside in brackets, on what else is not known, does not make an answer an abstention."""
    return bool(_ABSTENTION.search(" ".join(_words(re.sub(r"\([^()]*\)", " ", answer)) or _words(answer))))


def token_f1(first: str, second: str) -> float:
    one, other = _stems(first), _stems(second)
    shared = (one & other).total()
    return 2 * shared / (one.total() + other.total()) if shared else 0.0


def answer_f1(answer: str, question: Question) -> float:
    """As LoCoMo scores: a multi-hop list item by item, an open-domain answer without its reasons."""
    reference = question.answer or ""
    if question.category == "multi-hop":
        parts = answer.split(",")
        return fmean(max(token_f1(part, item) for part in parts) for item in reference.split(","))
    return token_f1(answer, reference.split(";")[0] if question.category == "open-domain" else reference)


def grade(question: Question, *, abstained: bool, matches: bool) -> Grade:
    """Abstaining is right on unanswerable questions, and only there."""
    return Grade(question.unanswerable if abstained else matches and question.answer is not None, abstained)


def grade_by_f1(question: Question, answer: str) -> Grade:
    reference = "" if question.unanswerable or abstains(question.answer or "") else question.answer or ""
    # A reference such as "no" or "not sure" can be among the words of a mere abstention.
    gives_it = bool(wanted := _stems(reference)) and wanted <= _stems(
        _ABSTENTION.sub("", " ".join(_words(answer)))
    )
    return grade(
        question, abstained=abstains(answer) and not gives_it, matches=answer_f1(answer, question) >= MIN_F1
    )


def _words(text: str) -> list[str]:
    return text.lower().translate(_PUNCTUATION).split()


def _stems(text: str) -> Counter[str]:
    return Counter(Stemmer.Stemmer("porter").stemWords([w for w in _words(text) if w not in _UNCOUNTED]))
