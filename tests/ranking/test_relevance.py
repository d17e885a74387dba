"""What a user would call the plainly right answer, with the real model. None of it is in the fit."""

import copy

import pytest

from flymem.embedders import DEFAULT_MODEL, TUNED_INT8_MODEL, load_embedder, load_reranker
from flymem.ranking import rerank
from flymem.ranking.reranking import opinions_of
from tests.ranking.helpers import Said, Shelf, chores

FACTS = {
    "My passport expires in November": "when do I need to renew my travel documents?",
    "I can't stand horror films": "which movies should we skip?",
    "Our plumber is called Henrik": "who do I call about a leaking pipe?",
    "the wifi password is taped under the router": "how do I connect to the wireless network?",
    "I take 20 mg of Lisinopril every morning": "what medication am I on?",
    "vegetarian since college": "do I eat meat?",
}
NEVER_STORED = ["what is my blood type?", "who won the chess tournament?", "where did Ada go to school?"]


@pytest.fixture(scope="module", params=[TUNED_INT8_MODEL, DEFAULT_MODEL])
def empty(request):
    return Shelf(load_embedder(request.param))


@pytest.fixture
def shelf(empty):
    return copy.copy(empty).refill({})


@pytest.mark.parametrize("speakers", [[None], ["user"], ["Ada", "Bob"]])
@pytest.mark.parametrize("session", [None, "chat"])
@pytest.mark.parametrize("others", [0, 60])
def test_the_right_memory_beats_its_neighbours(shelf, speakers, session, others):
    texts = [*FACTS, *chores(others)]
    shelf.put({n: Said(text, speakers[n % len(speakers)], session) for n, text in enumerate(texts)})
    assert [shelf.first(query) for query in FACTS.values()] == list(range(len(FACTS)))


@pytest.mark.parametrize("code", ["compact-16", "flyhash-32", "simhash-256"])
def test_other_codes_find_a_keyword_match(minilm, code):
    assert Shelf(minilm, [*chores(30), *FACTS], code).first("who is our plumber?") == 32


@pytest.mark.parametrize("session", [None, "chat"])
def test_a_rare_keyword_is_found(shelf, session):
    texts = [*chores(100), "ref zq7731x", *(f"The order status of parcel {n} is late" for n in range(40))]
    shelf.put({n: Said(text, "AB"[n % 2], session) for n, text in enumerate(texts)})
    assert shelf.first("zq7731x") == 100
    assert 100 in shelf.ask("status of zq7731x").keys


@pytest.mark.parametrize(
    "query", ["where does the physician practise?", "Okafor", "which street is the clinic on?"]
)
def test_a_fact_at_the_end_of_a_long_memory_is_found(shelf, query):
    long = " ".join(chores(430)) + " My doctor, Okafor, has a clinic on Elm Street."
    shelf.put(dict(enumerate([*chores(40), long, *FACTS, "Our street is noisy"])))
    assert shelf.first(query) == 40


def test_a_named_speaker_is_a_boost_and_not_a_filter(shelf):
    shelf.put({0: Said("I love jazz", "Ada Byron"), 1: Said("I love jazz", "Bob"), 2: Said("Hello", "Bob")})
    first, *rest = shelf.ask("what music does BOB love?").keys.tolist()
    assert (first, sorted(rest)) == (1, [0, 2])
    assert shelf.first("what music does ada love?") == 0


def test_a_speaker_who_said_little_is_reached(shelf):
    shelf.put(
        {n: Said(text, "Ada") for n, text in enumerate(chores(120))}
        | {120: Said("Tulips open early here.", "Zed")}
    )
    assert 120 in shelf.ask("what did Zed say?").keys


@pytest.mark.parametrize(
    ("when", "key"), [("last week", 101), ("in May 2023", 100), ("on 2023-05-08", 100), ("yesterday", 102)]
)
def test_a_date_picks_among_many_that_are_alike(shelf, when, key):
    times = ["2022-01-10T12:00Z"] * 100 + ["2023-05-08T12:00Z", "2024-03-06T12:00Z", "2024-03-12T23:30-08:00"]
    shelf.put({n: Said("Had soup for lunch", at=at) for n, at in enumerate(times)})
    assert shelf.first(f"what did I have for lunch {when}?") == key


@pytest.mark.parametrize("query", ["which trips did I take in the past three months?", "three weeks ago"])
def test_the_words_of_a_span_do_not_draw_other_spans(shelf, query):
    texts = ["I have collected stamps for the past three months, three weeks more", "I drove to Yosemite"]
    shelf.put({n: Said(text, at="2024-02-21T12:00Z") for n, text in enumerate(texts)})
    ranking = shelf.ask(query)
    assert len(ranking.keys) == 2
    assert "keywords" not in ranking.signals()[0].named() | ranking.signals()[1].named()


@pytest.mark.parametrize("size", [0, 1, 5, 50])
@pytest.mark.parametrize("speaker", [None, "Ada"])
def test_confidence_is_low_for_what_was_never_stored(shelf, size, speaker):
    shelf.put({n: Said(text, speaker) for n, text in enumerate([*FACTS, *chores(50)][:size])})
    for query in NEVER_STORED:
        assert shelf.confidence(query, range(min(size, 10))) < 0.35


@pytest.mark.parametrize("size", [1, 5, 50])
def test_confidence_is_about_what_is_rendered(shelf, size):
    shelf.put(dict(enumerate([*FACTS, *chores(50)][:size])))
    assert shelf.confidence("when does my passport expire?", range(min(size, 10))) > 0.7
    assert shelf.confidence("when does my passport expire?", range(1, min(size, 10))) < 0.2


def test_the_cross_encoder_reads_the_right_part_of_a_long_memory(shelf):
    texts = [*chores(8), " ".join([*chores(200), "The boiler was installed in 2019.", *chores(200)])]
    shelf.put(dict(enumerate(texts)))
    query = "when was the boiler installed?"
    ranking = shelf.ask(query)
    model = load_reranker("cross-encoder/ms-marco-MiniLM-L6-v2")
    reranked = rerank(ranking, model, query, [texts[key] for key in ranking.keys])
    assert reranked.keys[0] == 8
    assert opinions_of(model, query, texts).argmax() == 8
