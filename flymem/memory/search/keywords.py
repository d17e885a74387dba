"""The words of a query that are worth matching.

Questions are put in the infinitive ("did I buy") and answered in the past ("bought"), which a stemmer
does not connect. And the words that frame a question are rare in answers, so BM25 would prize them.
"""

from typing import NamedTuple

import numpy as np

from flymem.arrays import Ids
from flymem.retrievers.tokens import STOP_WORDS, tokenize, words

NAME = -1

_FRAMING = STOP_WORDS | frozenset(
    """after ago before between both can during ever kind kinds many mention mentioned might much often please
    remind sort type types will""".split()
)
_IRREGULAR = """
    become/became begin/began/begun bite/bit/bitten blow/blew/blown break/broke/broken bring/brought
    build/built buy/bought catch/caught choose/chose/chosen come/came deal/dealt dig/dug draw/drew/drawn
    drink/drank/drunk drive/drove/driven eat/ate/eaten fall/fell/fallen feed/fed feel/felt fight/fought
    find/found fly/flew/flown forget/forgot/forgotten freeze/froze/frozen get/got/gotten give/gave/given
    go/went/gone grow/grew/grown hang/hung hear/heard hide/hid/hidden hold/held keep/kept know/knew/known
    lead/led learn/learnt leave/left lend/lent lose/lost make/made mean/meant meet/met pay/paid
    ride/rode/ridden run/ran say/said see/saw/seen seek/sought sell/sold send/sent shoot/shot sing/sang/sung
    sit/sat sleep/slept speak/spoke/spoken spend/spent stand/stood steal/stole/stolen swim/swam/swum
    take/took/taken teach/taught tear/tore/torn tell/told think/thought throw/threw/thrown wake/woke/woken
    wear/wore/worn win/won write/wrote/written child/children person/people man/men woman/women foot/feet
    tooth/teeth mouse/mice wife/wives knife/knives
"""
_FORMS = {form: group.split("/") for group in _IRREGULAR.split() for form in group.split("/")}
_BASES = {term: forms[0] for form, forms in _FORMS.items() for term in tokenize(form)}


class Keywords(NamedTuple):
    text: str
    with_names: str
    groups: Ids
    """For each distinct term of `with_names`: the number of the keyword that it is a form of, or NAME."""


def keywords_of(topic: str, names: str) -> Keywords:
    written = words(topic)
    kept = [word for word in written if word not in _FRAMING]
    text = " ".join([form for word in kept for form in _FORMS.get(word, (word,))] or written)
    numbers: dict[str, int] = {}
    groups = {term: numbers.setdefault(_BASES.get(term, term), len(numbers)) for term in tokenize(text)}
    with_names = f"{text} {names}"
    terms = dict.fromkeys(tokenize(with_names)) if names else groups
    return Keywords(text, with_names, np.array([groups.get(term, NAME) for term in terms], np.int64))
