from datetime import timedelta

import pytest

from flymem import Memory


def test_novelty_puts_paraphrases_below_changed_and_new_facts(minilm):
    with Memory(embedder=minilm) as memory:
        assert memory.novelty("I like tea").score == 1
        tea, _ = memory.remember_many(["I like tea", "The meeting is in room 12"])
        texts = ["I like tea", "I enjoy tea", "I don't like tea", "Comets have two tails"]
        scores = [memory.novelty(text).score for text in texts]
        assert scores == sorted(scores) and scores[0] == 0 and scores[2] > 0.5
        assert memory.novelty("The meeting is in room 13").score >= 0.5
        assert memory.novelty("I enjoy tea").nearest[0].id == tea.id


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ("I like tea", "i really like tea!", 1),
        ("I don't like tea.", "I do not like tea", 1),
        ("I like tea", "I don't like tea", 2),
        ("I like tea", "I liked tea", 2),
        ("It is 5 degrees", "It is -5 degrees", 2),
        ("It draws 5 mW", "It draws 5 MW", 2),
        ("Ada owes Bob", "Bob owes Ada", 2),
        ("Ada is late", "Ida is late", 2),
        ("No, dogs are allowed", "No dogs are allowed", 2),
        ("It is done", "It is done?", 2),
    ],
)
def test_only_a_repeat_is_skipped(memory, first, second, kept):
    memory.remember(first)
    assert memory.remember(second, skip_duplicates=True).text == (first if kept == 1 else second)
    assert len(memory) == kept


@pytest.mark.parametrize(
    "fields",
    [{"speaker": "Bob"}, {"at": "2020-01-01"}, {"metadata": {"a": 1}}, {"kind": "plan"}, {"id": "x"}],
)
def test_the_same_words_with_other_fields_are_kept(memory, fields):
    memory.remember("I like tea", speaker="Ada")
    memory.remember("I like tea", skip_duplicates=True, **{"speaker": "Ada", **fields})
    assert len(memory) == 2


def test_a_repeat_is_kept_after_a_change_of_mind_or_if_the_first_expires(memory):
    memory.remember("Rain is due", expires=timedelta(hours=1))
    for text in ("I like tea", "I don't like tea", "I like tea", "Rain is due"):
        memory.remember(text, skip_duplicates=True)
    assert len(memory) == 5
