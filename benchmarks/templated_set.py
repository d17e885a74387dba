"""A templated set in the shape of the FlyHash paper's: people x 10 facts x 4 paraphrases.

The paper gives the shape and not the wording, so the names, values and templates here are our own.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from flymem.arrays import Floats, unit_rows
from flymem.extras import require

PARAPHRASES = 4

_FIRST_NAMES = (
    "Amara Bruno Chloe Dmitri Elif Farid Greta Hiro Imani Jonas Keira Luis Mei Nikhil Olga Pablo Quinn "
    "Rosa Samir Tessa Umar Vera Wen Ximena Yusuf Zoe Aiden Bianca Cyrus Delia Emeka Freya Gustav Hana "
    "Idris Jolene Kofi Leila Marco Noor"
)
_LAST_NAMES = (
    "Abbott Baptiste Castillo Dang Eriksen Fontaine Gupta Haddad Ivanov Jensen Kowalski Lindqvist Mensah "
    "Nakamura Okafor Petrov Quiroga Rossi Silva Tanaka Usman Varga Whitaker Xu Yilmaz Zielinski Adeyemi "
    "Brandt Chowdhury Duarte Esposito Fischer Gallagher Horvat Ito Jovanovic Kaplan Larsen Moreau Novak"
)


class Topic(NamedTuple):
    question: str
    statements: str
    """Paraphrases with `|` between them. {0} is the person and {1} the value."""
    values: str


_TOPICS = (
    Topic(
        "Which city does {0} live in?",
        "{0} lives in {1}|{0} has a home in {1}|The city where {0} resides is {1}|{0} is based in {1}",
        "Lisbon Osaka Nairobi Denver Krakow Lima Perth Montreal Jaipur Bergen Accra Seville",
    ),
    Topic(
        "What is the job of {0}?",
        "{0} works as a {1}|The job of {0} is {1}|{0} earns a living as a {1}|By profession {0} is a {1}",
        "nurse plumber teacher pilot baker lawyer chemist florist tailor dentist journalist carpenter",
    ),
    Topic(
        "What pet does {0} have?",
        "{0} has a pet {1}|{0} keeps a {1} at home|The pet of {0} is a {1}|{0} looks after a {1}",
        "dog cat parrot rabbit hamster tortoise ferret goldfish gecko pony canary snake",
    ),
    Topic(
        "What food does {0} like most?",
        "The favourite food of {0} is {1}|{0} loves eating {1}|{0} always orders {1}|"
        "No food beats {1} for {0}",
        "sushi pizza tacos curry dumplings falafel ramen paella lasagne pancakes risotto goulash",
    ),
    Topic(
        "What hobby does {0} have?",
        "The hobby of {0} is {1}|{0} spends weekends on {1}|{0} relaxes with {1}|{0} took up {1} as a hobby",
        "pottery chess knitting gardening photography origami fishing painting astronomy hiking birding judo",
    ),
    Topic(
        "What is {0} allergic to?",
        "{0} is allergic to {1}|{0} has an allergy to {1}|{0} must avoid {1}|{0} reacts badly to {1}",
        "peanuts shellfish pollen penicillin latex sesame eggs dust soy wasps gluten nickel",
    ),
    Topic(
        "Which instrument does {0} play?",
        "{0} plays the {1}|The instrument of {0} is the {1}|{0} practises the {1}|{0} performs on the {1}",
        "piano violin cello flute guitar trumpet harp clarinet drums oboe banjo saxophone",
    ),
    Topic(
        "Which language is {0} learning?",
        "{0} is learning {1}|{0} takes {1} lessons|The language {0} studies is {1}|{0} wants to speak {1}",
        "Spanish Korean Swahili German Arabic Finnish Hindi Greek Turkish Welsh Thai Polish",
    ),
    Topic(
        "What car does {0} drive?",
        "{0} drives a {1}|The car of {0} is a {1}|{0} owns a {1} car|{0} commutes in a {1}",
        "Toyota Volvo Fiat Honda Skoda Ford Kia Renault Mazda Subaru Peugeot Nissan",
    ),
    Topic(
        "In which month was {0} born?",
        "{0} was born in {1}|The birthday of {0} is in {1}|{0} gets a year older each {1}|"
        "The birth month of {0} is {1}",
        "January February March April May June July August September October November December",
    ),
)


class Fact(NamedTuple):
    person: str
    value: str
    question: str
    paraphrases: tuple[str, ...]


class TemplatedSet(NamedTuple):
    facts: list[Fact]
    asked: list[int]
    """For each person, the position of the one fact that is asked about."""

    @property
    def memories(self) -> list[str]:
        """Memory `i` states fact `i // PARAPHRASES`."""
        return [text for fact in self.facts for text in fact.paraphrases]

    @property
    def questions(self) -> list[str]:
        return [self.facts[position].question for position in self.asked]


def generate(people: int = 150, seed: int = 0) -> TemplatedSet:
    rng = np.random.default_rng(seed)
    names = [" ".join(name) for name in product(_FIRST_NAMES.split(), _LAST_NAMES.split())]
    if not 0 < people <= len(names):
        raise ValueError(f"people must be from 1 to {len(names)}")
    facts = []
    for person, topic in product(rng.choice(names, people, replace=False).tolist(), _TOPICS):
        value = str(rng.choice(topic.values.split()))
        paraphrases = tuple(f"{text.format(person, value)}." for text in topic.statements.split("|"))
        facts.append(Fact(person, value, topic.question.format(person), paraphrases))
    asked = np.arange(people) * len(_TOPICS) + rng.integers(len(_TOPICS), size=people)
    return TemplatedSet(facts, asked.tolist())


def tfidf_svd(memories: list[str], questions: list[str], dimensions: int = 256) -> tuple[Floats, Floats]:
    """The paper's vectors: TF-IDF reduced by SVD, both fitted on the memories, and not centred."""
    tfidf = require("sklearn.feature_extraction.text", "peers").TfidfVectorizer()
    counts = tfidf.fit_transform(memories)
    svd = require("sklearn.decomposition", "peers").TruncatedSVD(
        min(dimensions, *counts.shape), random_state=0
    )
    stored, asked = svd.fit_transform(counts), svd.transform(tfidf.transform(questions))
    return unit_rows(stored.astype(np.float32)), unit_rows(asked.astype(np.float32))
