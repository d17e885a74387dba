import copy
import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.training.trigrams import trigrams
from flymem import Memory
from flymem.embedders import load_embedder
from flymem.errors import ModelError
from flymem.ranking import RERANK_DEPTH, rerank
from tests.ranking.helpers import Said, Shelf, chores

QUERIES = [
    "what did Ada paint in May 2023?",
    "the sofa in the attic",
    "bob ladder last week",
    "zzz",
    "what did we discuss last time?",
    "the laddre",
]


@pytest.fixture
def shelf():
    return Shelf(load_embedder(trigrams))


def random_memory(rng):
    return Said(
        " ".join(rng.sample(chores(60), rng.choice([1, 1, 1, 2, 20]))),
        rng.choice(["Ada", "Ada Byron", "Bob", "Cy", "Cy", "Cy", None]),
        rng.choice(["a", "b", "c", f"own {rng.random()}", None]),
        rng.choice(["2023-05-08T10:00Z", "2024-03-05T10:00Z", "2020-01-01T00:00Z", None]),
    )


@pytest.mark.parametrize(
    ("seed", "code"), [*enumerate([None, None, "compact-100", "flyhash-32", "simhash-128"])]
)
def test_results_depend_only_on_the_live_memories(seed, code):
    rng, live, shelf = random.Random(seed), {}, Shelf(load_embedder(trigrams), code=code)
    for step in range(40):
        keys = rng.sample(range(10 + 6 * step), rng.choice([1, 1, 3, 10]))
        if rng.random() < 0.3:
            keys += rng.sample(list(live), rng.choice([0, 0, len(live) * 2 // 3]))
            shelf.change(keys)
            live = {key: memory for key, memory in live.items() if key not in keys}
        else:
            batch = {key: random_memory(rng) for key in keys}
            shelf.put(batch)
            live |= batch
        if step % 5 == 4:
            fresh = copy.copy(shelf).refill(live, width=10**6)
            assert len(shelf.index) == len(live)
            for query in QUERIES:
                ours, theirs = shelf.ask(query), fresh.ask(query)
                assert ours.keys.tolist() == theirs.keys.tolist()
                assert ours.scores.tolist() == theirs.scores.tolist()


@pytest.mark.parametrize("count", [0, 1, 3, 40, 150])
@pytest.mark.parametrize("k", [1, 10, 200])
def test_returns_k_of_the_allowed_and_no_others(shelf, count, k):
    rng = random.Random(count)
    shelf.put({key: random_memory(rng) for key in range(150)})
    allowed = sorted(rng.sample(range(150), count))
    for query in QUERIES:
        keys = shelf.ask(query, k, allowed).keys.tolist()
        assert len(set(keys)) == len(keys) == min(k, count)
        assert set(keys) <= set(allowed)


def test_one_long_memory_does_not_crowd_out_the_rest(shelf):
    shelf.put(dict(enumerate(["The sofa is in the attic. " * 3000, *(f"note {n}" for n in range(30))])))
    assert len(shelf.ask("sofa attic").keys) == 10


def test_an_empty_index_finds_nothing(shelf):
    assert not len(shelf.ask("anything last week").keys)


def test_neighbours_are_adjacent_in_their_own_session(shelf):
    shelf.put(
        {
            0: Said("Which wine was it?", "Ada", "dinner"),
            1: Said("The build is green", "Cy", "work"),
            2: Said("Hmm", "Bob", "dinner"),
            3: Said("A Rioja", "Bob", "dinner"),
            4: Said("Loose note"),
        }
    )

    def answering():
        ranking = shelf.ask("which wine?")
        return [
            key for at, key in enumerate(ranking.keys) if "answers_question" in ranking.signals()[at].named()
        ]

    assert answering() == [2]
    shelf.change([2])
    assert answering() == [3]


@pytest.mark.parametrize("width", [3, 20, 1000])
def test_neighbours_are_found_across_segments(shelf, width):
    rng = random.Random(width)
    sessions = {key: rng.choice(["a", "b", None, f"c{key // 9}", f"own {key}"]) for key in range(0, 120, 2)}
    shelf.refill({key: Said(f"note {key}", None, session) for key, session in sessions.items()}, width)
    pool = shelf.ask("note", k=60).matches.pool
    for entry in pool[:-1]:
        key = entry["key"]
        mates = [other for other in sessions if sessions[key] and sessions[other] == sessions[key]]
        assert pool["key"][entry["before"]] == max((other for other in mates if other < key), default=-1)
        assert pool["key"][entry["after"]] == min((other for other in mates if other > key), default=-1)
    assert len(pool) == 61


def test_signals_add_up_to_the_score_even_after_later_writes(shelf):
    rng = random.Random(0)
    shelf.put({key: random_memory(rng) for key in range(60)})
    ranking = shelf.ask(QUERIES[0])
    shelf.change(range(60))
    assert [sum(ranking.signals()[at].named().values()) for at in range(10)] == pytest.approx(
        ranking.scores, abs=1e-4
    )


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_a_reranker_moves_hits_whatever_its_scale(shelf, scale):
    texts = chores(80)
    shelf.put(dict(enumerate(texts)))
    ranking = shelf.ask("the sofa", k=50)
    favourite = ranking.keys[5]

    def reranker(query, passages):
        return [scale * (passage == texts[favourite]) for passage in passages]

    reranked = rerank(ranking, reranker, "the sofa", [texts[key] for key in ranking.keys])
    assert reranked.keys[0] == favourite
    assert reranked.similarities[0] == ranking.similarities[5]
    assert sum(reranked.signals()[0].named().values()) == pytest.approx(reranked.scores[0], abs=1e-4)
    assert reranked.keys[RERANK_DEPTH:].tolist() == ranking.keys[RERANK_DEPTH:].tolist()


def test_only_the_order_of_a_rerankers_scores_counts(shelf):
    shelf.put(dict(enumerate(chores(20))))
    ranking, logits = shelf.ask("the sofa"), np.random.default_rng(0).normal(0, 4, 10)
    raw, squashed, flat = (
        rerank(ranking, lambda query, texts, own=own: own, "the sofa", ["text"] * 10)
        for own in (logits, 1 / (1 + np.exp(-logits)), np.ones(10))
    )
    assert raw.keys.tolist() == squashed.keys.tolist() != ranking.keys.tolist()
    assert flat.scores.tolist() == ranking.scores.tolist()


@pytest.mark.parametrize("output", [[1.0], [1.0, float("nan")], "no"])
def test_a_broken_reranker_is_named(shelf, output):
    shelf.put({0: "one", 1: "two"})
    with pytest.raises(ModelError, match="reranker"):
        rerank(shelf.ask("one"), lambda query, texts: output, "one", ["one", "two"])


def test_no_confidence_for_an_embedder_that_it_was_not_calibrated_for(shelf):
    with Memory(embedder=shelf.embedder) as memory:
        memory.remember("one")
        assert memory.context("one").confidence is None


def test_a_scorer_can_be_swapped(shelf):
    class Longest:
        names = ("terms",)

        def parts(self, matches):
            return matches.pool["length"][:-1, None].copy()

    shelf.put({0: "sofa", 1: "the red sofa stands in the attic", 2: "red sofa"})
    shelf.ranker = replace(shelf.ranker, scorer=Longest())
    ranking = shelf.ask("sofa")
    assert (ranking.keys.tolist(), ranking.signals()[0].named()) == ([1, 2, 0], {"terms": 4})
