"""Reading what a model replies: tolerant of dress, strict about content."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from flymem.llm import UnusableReplyError
from flymem.memory import Record
from flymem.text.tokens import tokenize, words

T = TypeVar("T")

_LEAST_GROUNDED = 0.4  # the share of an uncited statement's terms that must stand in its evidence
_LEAD_IN = re.compile(r"^\W*(?:(?:the )?(?:answer|option)(?: is)?\W+)?", re.I)
_CLAUSE_END = re.compile(r"[.,;:!(\n/–—]| - | because\b")
# A leading [1] only numbers the line if a citation follows.
_BULLET = re.compile(r"^\s*(?:[-*•]|\d{1,2}[.)]|\[\d{1,2}\](?=.*[^\s\]] *\[\d))\s+")
_CITATION = re.compile(
    r"\[([^\[\]]*)\]|\(((?:because of|memor(?:y|ies)|#)[^()]*|\d{1,2}(?:, ?\d{1,2})*)\)", re.I
)
_NUMBERS = re.compile(r"(?:because of|memor(?:y|ies)|and|[\s,;#]|\d{1,4}\b)+", re.I)


def choice_in(reply: str, meanings: Mapping[str, T]) -> T:
    """The meaning of the phrase that the reply starts with. "Yes or no" and "No idea" are no answers."""
    reply = _LEAD_IN.sub("", reply)
    _numbers_cited(reply, 0)
    first, second, *_ = (" ".join(words(part)) for part in (*_CLAUSE_END.split(reply), ""))
    if first in meanings and meanings.get(second, meanings[first]) == meanings[first]:
        return meanings[first]
    raise UnusableReplyError("the model's reply was none of the answers offered")


def lines_in(reply: str) -> list[str]:
    """Without bullets, headings and repeats."""
    lines = (_BULLET.sub("", line).strip() for line in reply.splitlines())
    return list(dict.fromkeys(line for line in lines if words(line) and not line.endswith(":")))


def unquoted(text: str) -> str:
    return text[1:-1] if text.count('"') == 2 and text[0] == text[-1] == '"' else text


def cited_statement(line: str, shown: Sequence[Record]) -> tuple[str, list[Record]] | None:
    """The line without its citations, and what it rests on. None if nothing shown bears it out.

    Small models forget to cite, so memories are added until they account for every word that the line shares
    with those shown. That way, no borrowed word outlives the memories that hold it.
    """
    cited = {shown[number - 1].id for number in _numbers_cited(line, len(shown))}
    text = unquoted(re.sub(r" +(?=[.,;]|$)", "", " ".join(_CITATION.sub("", line).split())))
    terms = set(tokenize(text))
    shared = {
        record.id: terms.intersection(tokenize(f"{record.speaker or ''} {record.text}")) for record in shown
    }
    if len(words(text)) < 2 and len(terms) < 3:
        return None
    if not cited and len(set().union(*shared.values())) < _LEAST_GROUNDED * len(terms):
        return None
    borrowed = set().union(*shared.values()).difference(*(shared[id] for id in cited))
    while borrowed:
        lender = max(shared, key=lambda id: len(shared[id] & borrowed))
        cited.add(lender)
        borrowed -= shared[lender]
    return text, [record for record in shown if record.id in cited]


def _numbers_cited(line: str, count: int) -> list[int]:
    citations = [found[1] or found[2] or "" for found in _CITATION.finditer(line)]
    if all(map(_NUMBERS.fullmatch, citations)):
        numbers = [int(number) for citation in citations for number in re.findall(r"\d+", citation)]
        if all(1 <= number <= count for number in numbers):
            return numbers
    raise UnusableReplyError("the model cited a memory that it was not shown")
